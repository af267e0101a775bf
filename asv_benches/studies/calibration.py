"""How well `predict_std` and `predict_quantiles` are calibrated: `python -m asv_benches.studies.calibration`.

Rows are uniform in 5 dimensions, and y is Friedman's first function plus normal noise. Prints Markdown tables.
"""

import argparse
import warnings

import numpy as np

import fastbag as fb

N_POINTS, GROUP_SIZE = 100, 5


def sample(rng, n_rows, group_size=1):
    """The noise has a standard deviation from 0.5 to 3.5. Rows of a group are alike, and share their noise."""
    X = rng.uniform(size=(n_rows // group_size, 5)).repeat(group_size, axis=0)
    noise = rng.normal(size=n_rows // group_size).repeat(group_size) * (0.5 + 3 * X[:, 4])
    X += rng.normal(0, 0.02, X.shape) * (group_size > 1)
    return X, 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + X[:, 3:] @ [10, 5] + noise


def standard_errors(n_trials, n_trees, settings, group_size=1, is_told=True):
    """Against the spread of predictions at fixed points over new training sets: the ratio, and the coverage."""
    points, results = sample(np.random.default_rng(n_trials), N_POINTS)[0], []
    for seed in range(n_trials):
        X, y = sample(np.random.default_rng(seed), 500, group_size)
        model = fb.RandomForestRegressor(
            n_trees, max_features=2, min_samples_leaf=5, random_state=seed, n_jobs=1
        )
        model.set_params(**settings).fit(X, y, groups=np.arange(500) // group_size if is_told else None)
        with warnings.catch_warnings(action="ignore", category=fb.FewMembersWarning):
            results.append((model.predict(points), model.predict_std(points)))
    predictions, errors = np.transpose(results, (1, 0, 2))
    ratio = np.mean(errors.mean(axis=0) / predictions.std(axis=0, ddof=1))
    return f"{ratio:.2f}", f"{np.mean(np.abs(predictions - predictions.mean(axis=0)) <= 1.96 * errors):.3f}"


def quantiles(n_trials, n_rows, leaf):
    """The share of new responses inside each central interval, then inside the 90% one at low and high noise."""
    shares = []
    for seed in range(n_trials):
        rng = np.random.default_rng(seed)
        (X, y), (X_new, y_new) = sample(rng, n_rows), sample(rng, 2000)
        model = fb.RandomForestRegressor(
            200, min_samples_leaf=leaf, quantiles=True, random_state=seed, n_jobs=1
        )
        ends = model.fit(X, y).predict_quantiles(X_new, [0.25, 0.1, 0.05, 0.75, 0.9, 0.95])
        inside, is_noisy = (
            (ends[:, :3] <= y_new[:, None]) & (y_new[:, None] <= ends[:, 3:]),
            X_new[:, 4] > 0.5,
        )
        shares.append([*inside.mean(axis=0), inside[~is_noisy, 2].mean(), inside[is_noisy, 2].mean()])
    return [f"{share:.3f}" for share in np.mean(shares, axis=0)]


def show(header, rows):
    for row in header, ["---"] * len(header), *rows:
        print(f"| {' | '.join(map(str, row))} |")
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    n_trials = parser.parse_args().trials
    designs = [
        *(("bootstrap", n_trees, {}) for n_trees in (50, 100, 500, 2000)),
        ("`Subsample(0.5)`", 500, {"scheme": fb.Subsample(0.5)}),
        ("`Subsample(0.2)`", 500, {"scheme": fb.Subsample(0.2)}),
        ("groups of 5, with `groups=`", 500, {}, GROUP_SIZE),
        ("groups of 5, without", 500, {}, GROUP_SIZE, False),
    ]
    show(
        ["Design", "Trees", "`predict_std` / actual", "Within 1.96 errors"],
        [(name, rest[0], *standard_errors(n_trials, *rest)) for name, *rest in designs],
    )
    show(
        ["Rows", "`min_samples_leaf`", "50%", "80%", "90%", "90%, quiet half", "90%, noisy half"],
        [(n, leaf, *quantiles(max(n_trials // 10, 1), n, leaf)) for n in (500, 5000) for leaf in (1, 5, 20)],
    )


if __name__ == "__main__":
    main()
