import numpy as np

import fastbag as fb


def test_an_empty_poisson_bag_is_drawn_again():
    keywords = {"scheme": fb.Poisson(), "random_state": 0}
    model = fb.RandomForestRegressor(200, max_depth=0, **keywords).fit([[0.0], [1.0]], [0.0, 1.0])
    drawn, used = fb.counts(2, 200, **keywords), model.inbag_counts()
    is_empty = ~drawn.any(axis=1)
    assert is_empty.any()
    np.testing.assert_array_equal(used[~is_empty], drawn[~is_empty])
    np.testing.assert_allclose(model.predict_members([[0.0]])[:, 0], used[:, 1] / used.sum(axis=1))
