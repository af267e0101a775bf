import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, PredefinedSplit, cross_val_predict, cross_val_score

import fastbag as fb
from tests.learners import Disguised

RNG = np.random.default_rng(0)
X = RNG.normal(size=(53, 3))
Y = X[:, 0] + RNG.normal(0, 0.7, 53)
STUMP = fb.StumpRegressor()


def test_leave_one_out_of_least_squares_is_the_press_statistic():
    design = np.column_stack([X, np.ones(53)])
    hat = design @ np.linalg.pinv(design)
    losses = ((Y - hat @ Y) / (1 - hat.diagonal())) ** 2
    cv = fb.cross_validate_error(LinearRegression(), X, Y, folds="loo")
    assert_allclose(cv.fold_errors, losses)
    assert (cv.error, cv.standard_error) == pytest.approx((losses.mean(), losses.std() / np.sqrt(53)))


@pytest.mark.parametrize("model", [STUMP, Disguised(STUMP)])
def test_against_scikit_learn_with_weights(model):
    weights = RNG.uniform(0.5, 2, 53)
    cv = fb.cross_validate_error(model, X, Y, folds=5, loss="absolute", sample_weight=weights, random_state=0)
    predicted = cross_val_predict(
        STUMP, X, Y, cv=PredefinedSplit(cv.folds), params={"sample_weight": weights}
    )
    assert cv.error == pytest.approx(np.average(abs(predicted - Y), weights=weights))
    for same in {"folds": cv.folds}, {"counts": cv.folds != np.arange(5)[:, None]}:
        again = fb.cross_validate_error(model, X, Y, loss="absolute", sample_weight=weights, **same)
        assert again.error == pytest.approx(cv.error)


def test_a_score_is_the_mean_over_folds():
    cv = fb.cross_validate_error(LogisticRegression(), X, Y > 0, folds=4, loss="auc", shuffle=False)
    expected = cross_val_score(LogisticRegression(), X, Y > 0, cv=KFold(4), scoring="roc_auc")
    assert_allclose(cv.fold_errors, expected)
    assert cv.error == pytest.approx(expected.mean())


@pytest.mark.parametrize("shuffle", [True, False])
def test_groups_stay_whole_and_strata_are_spread(shuffle):
    groups = RNG.permutation(53) // 2
    options = {"groups": groups, "strata": groups % 3 == 0, "shuffle": shuffle}
    folds = fb.cross_validate_error(STUMP, X, Y, folds=3, random_state=1, **options).folds
    triples = np.unique(np.column_stack([groups, groups % 3 == 0, folds]), axis=0)
    assert len(triples) == 27
    assert_array_equal(np.unique(triples[:, 1:], axis=0, return_counts=True)[1], [6, 6, 6, 3, 3, 3])
    assert len(fb.cross_validate_error(STUMP, X, Y, folds="loo", **options).fold_errors) == 27


def test_the_seed_decides_the_folds():
    first = fb.cross_validate_error(STUMP, X, Y, random_state=0)
    assert repr(fb.cross_validate_error(STUMP, X, Y, random_state=first.seed)) == repr(first)
    assert (fb.cross_validate_error(STUMP, X, Y, random_state=1).folds != first.folds).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "folds must be at least 2"),
        ({"folds": 54}, "folds must be at most 53"),
        ({"folds": "all"}, "folds must be one of"),
        ({"folds": [0] * 53}, "at least 2 parts"),
        ({"folds": np.arange(53), "groups": np.arange(53) // 2}, "held out whole"),
        ({"folds": "loo", "loss": "r2"}, "undefined in every fold"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        fb.cross_validate_error(STUMP, X, Y, **options)


def test_a_score_from_one_fold_has_no_standard_error():
    stump, X, y = fb.StumpRegressor(), np.arange(4.0)[:, None], [1, 1, 0, 2]
    with pytest.warns(fb.UndefinedReplicatesWarning, match="only one fold"):
        result = fb.cross_validate_error(stump, X, y, folds=[0, 0, 1, 1], loss="r2")
    assert result.error == 0
    assert np.isnan(result.standard_error)


@pytest.mark.parametrize(("large", "expected"), [(1e100, 2e200), (1e160, np.inf)])
def test_the_standard_error_of_enormous_scores(large, expected):
    """One fold's R² is about -4 large², and the other's is small."""
    X, y = np.zeros((4, 1)), [0, 1e-10, 0, 2e-10 * large]
    result = fb.cross_validate_error(fb.StumpRegressor(), X, y, folds=[0, 0, 1, 1], loss="r2")
    assert result.standard_error == pytest.approx(expected)


@pytest.mark.parametrize("call", [fb.prediction_error, fb.cross_validate_error])
def test_groups_in_another_order_are_refused(call):
    frame = pd.DataFrame(np.eye(20))
    with pytest.raises(ValueError, match="groups has the index labels of X in another order"):
        call(fb.StumpRegressor(), frame, np.arange(20), groups=pd.Series(np.arange(20) // 2)[::-1])


def test_repeats_add_to_the_standard_error_and_change_nothing_else():
    tree = fb.DecisionTreeRegressor(random_state=0)
    one, two = (fb.cross_validate_error(tree, X, Y, n_repeats=n, random_state=0) for n in (1, 2))
    assert (one.error, one.folds.tolist()) == (two.error, two.folds.tolist())
    folds = np.empty(53, int)
    folds[fb.indices(53, 2, scheme=fb.Subsample(1.0), random_state=0)[1]] = np.arange(53) % 10
    line = [fb.cross_validate_error(STUMP, X, Y, folds=each) for each in (one.folds, folds)]
    variance = np.mean([each.standard_error**2 for each in line]) + (line[0].error - line[1].error) ** 2
    repeated = fb.cross_validate_error(STUMP, X, Y, n_repeats=2, random_state=0)
    assert repeated.standard_error == pytest.approx(np.sqrt(variance))
