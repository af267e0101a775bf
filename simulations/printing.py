"""The command line of a simulation, and its Markdown tables."""

import argparse
import itertools


def show(header, rows):
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


def run(tables, description, n_trials):
    """Print each of `tables`, or the one that the command line names."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--trials", type=int, default=n_trials)
    parser.add_argument("--only", choices=tables)
    options = parser.parse_args()
    for name in [options.only] if options.only else tables:
        tables[name](options.trials)
