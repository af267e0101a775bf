"""The textbook's log-rank statistic, curves and concordance, and tables to try them on."""

import numpy as np


def make_table(seed, n_rows=120, n_times=None):
    """The hazard rises with the first column. The second has four values, and the third has gaps."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 3))
    X[:, 1], X[rng.random(n_rows) < 0.2, 2] = rng.integers(4, size=n_rows), np.nan
    lifetime, end = rng.exponential(np.exp(-3 * X[:, 0])), rng.exponential(0.6, n_rows)
    time = np.minimum(lifetime, end)
    if n_times:
        time = time.argsort().argsort() * n_times // n_rows  # The first of them is 0.
    return X, np.column_stack([lifetime <= end, time]).astype(float)


def risk_table(y, weights, times):
    """The weight of the events at each time, and the weight at risk."""
    event, time = y.T
    return (time == times[:, None]) @ (weights * event), (time >= times[:, None]) @ weights


def log_rank(y, weights, left):
    """For whole weights, which are numbers of copies."""
    times = np.unique(y[y[:, 0] == 1, 1])
    events, at_risk = risk_table(y, weights, times)
    left_events, left_at_risk = risk_table(y, weights * left, times)
    share = left_at_risk / at_risk
    variance = events * share * (1 - share) @ ((at_risk - events) / np.maximum(at_risk - 1, 1))
    return (left_events - events * share).sum() ** 2 / variance if variance > 0 else 0.0


def curves(y, weights, times):
    """Those of Kaplan and Meier, and of Nelson and Aalen. `times` has those of all the events."""
    events, at_risk = risk_table(y, weights, times)
    hazards = events / np.where(events > 0, at_risk, 1)
    return np.cumprod(1 - hazards), np.cumsum(hazards)


def concordance(y, risk, weights=None):
    event, time = y[:, :1] == 1, y[:, 1:]
    pairs = event & ((time < time.T) | ((time == time.T) & ~event.T))
    pairs = pairs if weights is None else pairs * np.outer(weights, weights)
    return (pairs * (np.sign(risk[:, None] - risk) + 1) / 2).sum() / pairs.sum()
