import pickle

import numpy as np
import pytest

import fastbag as fb


def test_an_empty_poisson_bag_is_drawn_again():
    keywords = {"scheme": fb.Poisson(), "random_state": 0}
    model = fb.RandomForestRegressor(200, max_depth=0, **keywords).fit([[0.0], [1.0]], [0.0, 1.0])
    drawn, used = fb.counts(2, 200, **keywords), model.inbag_counts()
    is_empty = ~drawn.any(axis=1)
    assert is_empty.any()
    np.testing.assert_array_equal(used[~is_empty], drawn[~is_empty])
    np.testing.assert_allclose(model.predict_members([[0.0]])[:, 0], used[:, 1] / used.sum(axis=1))


@pytest.mark.parametrize("kind", [fb.RandomForestClassifier, fb.BaggingClassifier])
def test_a_bag_without_weight_is_drawn_again(kind):
    X, y, weights = np.arange(30.0)[:, None], np.arange(30) % 3, np.arange(30) < 2
    model = pickle.loads(pickle.dumps(kind(n_estimators=200, random_state=0).fit(X, y, weights)))
    drawn, used = fb.counts(30, 200, random_state=0), model.inbag_counts()
    has_weight = drawn[:, :2].any(axis=1)
    assert not has_weight.all()
    np.testing.assert_array_equal(used[has_weight], drawn[has_weight])
    share = (used[:, 1] > 0).mean()
    np.testing.assert_allclose(model.predict_proba([[9.0]]), [[1 - share, share, 0]])


def test_weight_that_no_bag_can_hold_is_an_error():
    with pytest.raises(ValueError, match="bag 0 has no rows with a positive count and sample_weight"):
        fb.RandomForestRegressor(1).fit([[0], [1]], [0, 1], [1, 0], draw_weight=[0, 1])
