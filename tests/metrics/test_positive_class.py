"""Which class is positive, and which class each column of scores belongs to."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import fastbag as fb

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 2))
RISK = 1 / (1 + np.exp(1 - 3 * X[:, 0]))
IS_HIGH = RNG.random(200) < RISK
TEXT = np.where(IS_HIGH, "high", "low")
LEVELS = ["none", "low", "high"]
ORDERED = pd.Series(pd.Categorical(TEXT, LEVELS, ordered=True))
DICTIONARY = pa.DictionaryArray.from_arrays(1 + IS_HIGH, LEVELS, ordered=True)

FORMS = {
    "pandas": ORDERED,
    "categorical": ORDERED.array,
    "polars": pl.Series(TEXT, dtype=pl.Enum(LEVELS)),
    "arrow": pa.chunked_array([DICTIONARY]),
    "arrow in pandas": pd.Series(pd.arrays.ArrowExtensionArray(DICTIONARY)),
    "falling numbers": pd.Categorical(2 - IS_HIGH, [2, 1], ordered=True),
    "falling flags": pd.Categorical(1 - IS_HIGH, [1, 0], ordered=True),
}


@pytest.fixture(params=FORMS.values(), ids=FORMS)
def y(request):
    return request.param


def estimate(data, statistic, **options):
    return fb.bootstrap(data, statistic, n_resamples=99, method="normal", random_state=0, **options).estimate


def forest(**settings):
    return fb.RandomForestClassifier(15, min_samples_leaf=5, random_state=0, **settings)


def test_the_higher_level_is_positive_in_statistics(y):
    statistics = ["auc", "average_precision", "brier", fb.metric("recall", threshold=0.5)]
    expected = [
        metrics.roc_auc_score(IS_HIGH, RISK),
        metrics.average_precision_score(IS_HIGH, RISK),
        metrics.brier_score_loss(IS_HIGH, RISK),
        metrics.recall_score(IS_HIGH, RISK >= 0.5),
    ]
    assert_allclose(estimate((y, RISK), statistics), expected)
    assert_allclose(estimate((X, y), "logistic"), estimate((X, IS_HIGH), "logistic"))
    assert_allclose(estimate((y, RISK), fb.roc_curve()), estimate((IS_HIGH, RISK), fb.roc_curve()))


def test_the_order_outlasts_segments_gaps_and_arms():
    gapped, by = np.where(np.arange(200) % 7, RISK, np.nan), np.arange(200) % 2
    for options in {"by": by}, {"frequency": np.arange(200) % 3}, {"groups": np.arange(200) // 4}:
        found, expected = (
            estimate((y, gapped), "auc", nan_policy="omit", **options) for y in (ORDERED, IS_HIGH)
        )
        assert_allclose(found, expected)
    guess = np.where(RISK > 0.5, "high", "low")
    assert estimate((ORDERED, guess), "recall") == metrics.recall_score(TEXT, guess, pos_label="high")
    found, expected = (
        fb.compare((y, RISK), (y, X[:, 1]), "auc", paired=True, n_resamples=999).estimate
        for y in (ORDERED, IS_HIGH)
    )
    assert found == expected > 0


def test_the_columns_of_one_frame_keep_their_types():
    assert estimate(pd.DataFrame({"y": ORDERED, "risk": RISK}), "auc") == estimate((IS_HIGH, RISK), "auc")
    frame = pd.DataFrame({"y": np.arange(20) % 2, "score": np.float32(0.7)})
    assert estimate(frame, fb.metric("recall", threshold=0.7)) == 1


def test_scores_of_an_ordered_type_are_ranked_by_it():
    rating = pd.cut(RISK, [0, 0.2, 0.6, 1], labels=["slight", "fair", "grave"])
    for scores in rating, pl.Series(list(rating), dtype=pl.Enum(list(rating.categories))):
        assert_allclose(estimate((ORDERED, scores), "auc"), metrics.roc_auc_score(IS_HIGH, rating.codes))


def test_a_constraint_holds_for_the_higher_level(y, tmp_path):
    model = forest(monotonic_cst=[1, 0]).fit(X, y)
    model.save(tmp_path / "model")
    high = np.asarray(y)[IS_HIGH][0]
    grid = np.c_[np.linspace(-2, 2, 30), np.zeros(30)]
    for own in model, fb.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        for fitted in own, own.distill(X, random_state=0).tree:
            shares = fitted.predict_proba(grid)[:, list(fitted.classes_).index(high)]
            assert np.diff(shares).min() >= 0
            assert shares[-1] > shares[0] + 0.5
        dependence = own.partial_dependence(X, 0)
        assert dependence.output_names == (str(high),)
        assert dependence.average[0, -1] > dependence.average[0, 0] + 0.5


def test_constraints_in_opposite_directions_are_not_mixed():
    model = forest(monotonic_cst=[1, 0], warm_start=True).fit(X, ORDERED)
    assert fb.merge([model, model]).monotonic_cst == [1, 0]
    assert fb.merge([model, forest(monotonic_cst=[1, 0]).fit(X, TEXT)]).monotonic_cst is None
    with pytest.raises(ValueError, match="the order of the classes has changed"):
        model.set_params(n_estimators=20).fit(X, TEXT)


def test_fits_on_resamples_and_folds_keep_the_order():
    model = fb.DecisionTreeClassifier(max_depth=2, monotonic_cst=[1, 0], random_state=0)
    for learner in model, make_pipeline(model):
        for loss in "auc", "recall":
            assert (
                fb.cross_validate_error(learner, X, ORDERED, loss=loss, folds=3, random_state=0).error > 0.6
            )


def test_columns_stay_sorted_for_scikit_learn():
    assert cross_val_score(forest(), X, ORDERED, scoring="roc_auc", cv=2).min() > 0.8
    for model in forest().fit(X, ORDERED), LogisticRegression().fit(X, ORDERED):
        assert model.classes_.tolist() == ["high", "low"]
        shares = model.predict_proba(X)
        expected = metrics.roc_auc_score(TEXT, shares[:, 1])
        assert_allclose(estimate((ORDERED, shares), "auc"), expected)
        assert_allclose(estimate((ORDERED, shares[:, 1]), metrics.roc_auc_score), expected)
        with pytest.raises(ValueError, match="the second is that of 'low'"):
            estimate((ORDERED, shares[:, 1]), "auc")


@pytest.mark.parametrize(
    ("statistic", "scores"),
    [
        ("auc", 0.3 + 0.01 * X[:, 1]),
        ("brier", 0.3 - 0.01 * X[:, 1]),
        ("auc", np.column_stack([RISK, RISK**2])),
        (fb.metric("recall", threshold=0.5), RISK),
    ],
    ids=["weak", "weak Brier", "two models", "confusion table"],
)
def test_probabilities_of_the_lower_level_are_refused(statistic, scores):
    y, is_high, scores = pd.concat([ORDERED] * 3), np.tile(IS_HIGH, 3), np.concatenate([scores] * 3)
    assert_allclose(estimate((y, scores), statistic), estimate((is_high, scores), statistic))
    with pytest.raises(ValueError, match="the second is that of 'low'"):
        estimate((y, 1 - scores), statistic)


def test_scores_that_clearly_favour_the_higher_level_need_no_calibration():
    assert estimate((ORDERED, 0.9 + RISK / 10), "auc") == estimate((IS_HIGH, RISK), "auc")


@pytest.mark.parametrize("name", ["precision", "recall", "specificity", "f1"])
def test_unordered_text_needs_a_positive_class(name):
    calls = (
        lambda loss, y: forest(oob_score=loss).fit(X, y).oob_score_,
        lambda loss, y: fb.cross_validate_error(forest(), X, y, loss=loss, folds=2, random_state=0).error,
        lambda loss, y: estimate((y, np.roll(TEXT, 1)), loss),
        lambda loss, y: estimate((y, np.roll(TEXT, 1)), loss, by=np.arange(200) % 2)[0],
    )
    for call in calls:
        with pytest.raises(ValueError, match=r"which of 'high', 'low' is the positive class.*pos_label"):
            call(name, pd.Categorical(TEXT))
        assert call(name, ORDERED) == call(fb.metric(name, pos_label="high"), TEXT)


@pytest.mark.parametrize("function", [metrics.f1_score, metrics.jaccard_score])
def test_scikit_learns_functions_need_it_too(function):
    with pytest.raises(ValueError, match="pos_label"):
        fb.cross_validate_error(forest(), X, TEXT, loss=function)


@pytest.mark.parametrize(
    ("y", "loss", "label"),
    [
        (ORDERED, "recall", "'high'"),
        (TEXT, "average_precision", "'low'"),
        (1 + IS_HIGH, metrics.f1_score, "1"),
    ],
)
def test_printed_losses_name_the_positive_class(y, loss, label):
    model = forest().fit(X, y)
    results = (
        fb.tune(model, {"max_depth": [1, 2]}, X, y, loss=loss, random_state=0),
        fb.prediction_error(fb.StumpClassifier(), X, y, loss=loss, n_resamples=30, random_state=0),
        fb.prediction_error(fb.StumpClassifier(), X, y, loss=[loss, "auc"], n_resamples=30, random_state=0),
        fb.cross_validate_error(model, X, y, loss=loss, folds=2, random_state=0),
        fb.seed_stability(model, X, y, [0, 1], loss=loss),
        model.oob_permutation_importance(X, y, loss=loss),
    )
    for result in results:
        assert f"pos_label={label}" in repr(result)
    plain_name = results[1].loss.partition("(")[0]
    assert results[2][loss] is results[2][plain_name] is results[2].results[0]


def test_printed_intervals_name_the_positive_class():
    def show(data, statistic):
        return repr(fb.bootstrap(data, statistic, n_resamples=99, method="normal", random_state=0))

    assert "positive class 'high'" in show((ORDERED, RISK), "auc")
    assert "positive class 'low'" in show((X, TEXT), "logistic")
    assert "positive class 2" in show((1 + IS_HIGH, 1 + (RISK > 0.5)), "f1")
    assert "positive class" not in show((IS_HIGH, RISK), "auc")


def test_a_notebook_names_the_score_and_its_class():
    page = forest(oob_score="recall").fit(X, ORDERED)._repr_html_()
    assert "Out-of-bag recall (pos_label='high')" in page.replace("&#x27;", "'")


def test_named_columns_may_include_a_class_that_y_lacks():
    y = ["a"] * 10 + ["c"] * 10
    shares = pd.DataFrame([[0.7, 0.1, 0.2]] * 10 + [[0.2, 0.2, 0.6]] * 10, columns=["a", "b", "c"])
    for frame in shares, shares[["c", "a", "b"]], pl.from_pandas(shares):
        assert_allclose(estimate((y, frame), "log_loss"), 0.43375, atol=1e-5)
        assert_allclose(estimate((y, frame), "brier"), (0.14 + 0.24) / 2)
        assert estimate((y, frame), "auc", strata=y) == 1
    with pytest.raises(ValueError, match="pass a frame with the classes as its columns"):
        estimate((y, shares.to_numpy()), "log_loss")
    with pytest.raises(ValueError, match="a column of y_score for each class"):
        estimate(([1] * 10 + [2] * 10, pd.DataFrame(shares.to_numpy())), "log_loss")


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_segment_may_lack_a_class(n_classes):
    y, shares = np.arange(60) % n_classes, RNG.dirichlet(np.ones(n_classes), 60)
    labels, by = np.array(["a", "b", "c"])[y], (y == 0) & (np.arange(60) < 30)
    losses = -np.log(shares[np.arange(60), y])
    assert_allclose(estimate((labels, shares), "log_loss", by=by), [losses[~by].mean(), losses[by].mean()])


def test_probabilities_may_be_rounded():
    y, shares = np.arange(200) % 7, RNG.dirichlet(np.ones(7), 200).round(5)
    assert_allclose(estimate((y, shares), "log_loss"), -np.log(shares[np.arange(200), y]).mean())
    short = np.c_[1 - RISK, RISK] * 0.995
    assert_array_equal(estimate((IS_HIGH, short), "auc"), estimate((IS_HIGH, RISK), "auc"), strict=True)
    assert estimate((IS_HIGH, np.c_[RISK, RISK**2]), "auc").shape == (2,)


@pytest.mark.parametrize("n_rows", [20, 2000])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_score_meets_a_threshold_as_in_numpy(n_rows, dtype):
    y, scores = np.arange(n_rows) % 2, np.resize([0.1, 0.7, 0.7, 0.69, 0.9], n_rows).astype(dtype)
    assert estimate((y, scores), fb.metric("recall", threshold=0.7)) == (scores >= 0.7)[y == 1].mean() == 0.6


def test_a_label_stays_text_in_plots():
    figures = pytest.importorskip("matplotlib.figure")
    label = "$5 to $10"
    y, loss = np.where(IS_HIGH, label, "other"), fb.metric("recall", pos_label=label)
    model = forest().fit(X, y)
    for plot, result in (
        (fb.plot.permutation_importance, model.oob_permutation_importance(X, y, loss=loss)),
        (fb.plot.error_estimates, fb.prediction_error(fb.StumpClassifier(), X, y, loss=loss, n_resamples=30)),
    ):
        ax = plot(result, ax=figures.Figure().subplots())
        assert r"\$5 to \$10" in ax.get_xlabel()
    for plot, statistic in (
        (fb.plot.curve, fb.roc_curve(pos_label=label)),
        (fb.plot.bootstrap_distribution, "auc"),
    ):
        ordered = pd.Categorical(y, ["other", label], ordered=True)
        ax = plot(fb.bootstrap((ordered, RISK), statistic, random_state=0), ax=figures.Figure().subplots())
        assert ax.get_legend().get_title().get_text() == r"positive class '\$5 to \$10'"
