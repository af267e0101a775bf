"""A call runs whatever the host has done to `sys.stderr`."""

import io
import sys
from types import SimpleNamespace

import pytest
from sklearn.linear_model import Ridge

import fastbag as fb
from fastbag.parallel import progress
from tests.specimens import X, Y


def closed():
    stream = io.StringIO()
    stream.close()
    return stream


@pytest.mark.parametrize("wanted", [None, True])
@pytest.mark.parametrize(
    "stream", [None, SimpleNamespace(write=len), closed()], ids=["none", "bare", "closed"]
)
def test_a_call_runs_without_a_usable_stderr(monkeypatch, stream, wanted):
    monkeypatch.setattr(progress, "SECONDS_BEFORE_PROGRESS", 0)
    monkeypatch.setattr(sys, "stderr", stream)
    assert sum(batch.sum() for batch in fb.iter_counts(10, 6, batch_size=2, progress=wanted)) == 60
    model = fb.BaggingRegressor(Ridge(), 4, n_jobs=2, progress=wanted).fit(X, Y)
    assert len(model.estimators_) == 4


@pytest.mark.parametrize(
    ("wanted", "is_terminal"), [(None, False), (None, True), (True, False), (False, True)]
)
def test_a_bar_is_shown_on_request_or_on_a_terminal(monkeypatch, wanted, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(progress, "SECONDS_BEFORE_PROGRESS", 0)
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    list(fb.iter_counts(10, 6, batch_size=2, progress=wanted))
    assert ("resample" in stream.getvalue()) == (is_terminal if wanted is None else wanted)
