import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import fastbag as fb

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 3))
Y = X[:, 0] + RNG.normal(size=80)
NOT_MATHS = r"$\nonsense{ to $5"


@pytest.fixture
def ax():
    """It is drawn afterwards, which fails if any text is read as mathematics."""
    canvas = FigureCanvasAgg(Figure(figsize=(2, 2), dpi=30))
    yield canvas.figure.add_subplot()
    canvas.draw()


def dots(ax):
    return ax.collections[-1].get_offsets()[:, 0]


def test_oob_curve(ax):
    forest = fb.RandomForestRegressor(20, oob_score=True, random_state=0).fit(X, Y)
    tree = fb.StumpRegressor().fit(X, Y)
    fb.plot.oob_curve(forest, -X, -Y, single=tree, ax=ax)
    oob, test, level = (line.get_ydata() for line in ax.lines)
    running = forest.predict_members(-X).cumsum(axis=0) / np.arange(1, 21)[:, None]
    assert_allclose(oob, forest.oob_curve_)
    assert_allclose(test, ((running + Y) ** 2).mean(axis=1))
    assert_allclose(level, ((tree.predict(-X) + Y) ** 2).mean())
    with pytest.raises(ValueError, match="oob_score=True"):
        fb.plot.oob_curve(tree, ax=ax)
    with pytest.raises(TypeError, match="forest or bagging"):
        fb.plot.oob_curve(tree, X, Y, ax=ax)


def test_variance_law(ax):
    curve, floor = (line.get_ydata() for line in fb.plot.variance_law(0.45, ax=ax).lines)
    assert_allclose([curve[0], curve[-1], floor[0]], [1, 0.451375, 0.45])
    with pytest.raises(TypeError, match="variance must be a number"):
        fb.plot.variance_law(0.45, [1, 2], ax=ax)


def test_votes_count_every_row(ax):
    fb.plot.votes(fb.prediction_error(fb.StumpRegressor(), X, Y, n_resamples=1000), ax=ax)
    assert sum(bar.get_height() for bar in ax.patches) == 80


def test_error_estimates(ax):
    e, cv = (call(fb.StumpRegressor(), X, Y) for call in (fb.prediction_error, fb.cross_validate_error))
    fb.plot.error_estimates(e, {NOT_MATHS: cv, "truth": 1.5}, ax=ax)
    expected = e.apparent, e.optimism_corrected, e.point632, e.point632plus, e.loo_bootstrap, cv.error, 1.5
    assert_allclose(dots(ax), expected)
    for others in -1, {"truth": "high"}:
        with pytest.raises(TypeError, match="others"):
            fb.plot.error_estimates(e, others, ax=ax)


@pytest.mark.parametrize("data", [Y, np.full(9, 1e20)])
def test_bootstrap_distribution(ax, data):
    r = fb.bootstrap(data, ["mean", "median"], n_resamples=200, random_state=0)
    *bars, band = fb.plot.bootstrap_distribution(r, 1, ax=ax).patches
    assert sum(bar.get_height() for bar in bars) == 200
    assert_allclose([band.get_x(), band.get_x() + band.get_width()], np.array(r.confidence_interval)[:, 1])
    assert ax.get_xlabel() == "median"
    for index in (), 2:
        with pytest.raises(ValueError, match="index must"):
            fb.plot.bootstrap_distribution(r, index, ax=ax)


def test_baselines(ax):
    slices = ["lone"] + [NOT_MATHS] * 79
    r = fb.compare_baselines(fb.BaggingRegressor(), X, Y, -X, -Y, slices=slices, n_resamples=99)
    assert_allclose(dots(fb.plot.baselines(r, ax=ax)), [each.difference for each in r.contrasts])


def test_tuning(ax):
    grid = {"max_depth": [0, 2], "notes": [NOT_MATHS]}
    r = fb.tune(fb.RandomForestRegressor(30), grid, X, Y, random_state=0)
    assert_allclose(dots(fb.plot.tuning(r, ax=ax)), np.sort(r.errors))


def test_seed_stability(ax):
    r = fb.seed_stability(fb.RandomForestRegressor(30), X, Y, 3)
    assert_allclose(dots(fb.plot.seed_stability(r, ax=ax)), r.errors)


def test_permutation_importance(ax):
    frame = pd.DataFrame(X, columns=[NOT_MATHS, "b", "c"])
    r = fb.RandomForestRegressor(20, random_state=0).fit(frame, Y).oob_permutation_importance(frame, Y)
    assert_allclose(dots(fb.plot.permutation_importance(r, 2, ax=ax)), np.sort(r.importances_mean)[:0:-1])
    assert ax.get_yticklabels()[0].get_text() == NOT_MATHS.replace("$", r"\$")
    assert NOT_MATHS in repr(r).splitlines()[2]
