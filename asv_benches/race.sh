#!/usr/bin/env bash
# Runs the race in an environment of its own, with the peers installed, and passes on its options.
set -euo pipefail
cd "$(dirname "$0")/.."
python3 -m venv .asv/peers
.asv/peers/bin/pip install --quiet --editable . --requirement asv_benches/peers.txt
exec .asv/peers/bin/python -m asv_benches.race "$@"
