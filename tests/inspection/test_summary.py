"""What a notebook shows of a model."""

from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import fastbag as fb
from tests import specimens
from tests.specimens import X, Y


class Page(HTMLParser):
    def __init__(self, model):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(model._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.append(text)

    def after(self, text):
        return self.texts[self.texts.index(text) + 1]


def test_a_forest_shows_its_size_score_and_leading_features():
    model = specimens.fitted("forest_categories")
    page = Page(model)
    assert page.after("Fitted on") == "240 rows, 4 features"
    assert (
        page.after("Size") == f"12 trees, {sum(t.get_n_leaves() for t in model.estimators_)} leaves, depth 4"
    )
    assert float(page.after("Out-of-bag R²")) == pytest.approx(model.oob_score_, abs=1e-4)
    assert page.texts[-2] == "size"


@pytest.mark.parametrize("weights", [None, np.full(1500, 1e-3)])
@pytest.mark.parametrize("kind", [fb.RandomForestRegressor, fb.RandomForestClassifier])
def test_only_features_that_beat_chance_lead(kind, weights):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1500, 3)), columns=["weak", "strong", "noise"])
    table["label"] = rng.integers(500, size=1500).astype(str).astype(object) + "a"
    y = 0.6 * table["weak"] + table["strong"] + rng.logistic(size=1500) > 0
    for targets, leading in (y, ["strong", "weak"]), (rng.permutation(y), []):
        model = kind(20, random_state=0).fit(table, targets, weights)
        assert [text for text in Page(model).texts if text in table] == leading


def test_a_split_that_explains_all_is_charged_for_its_search():
    stump = fb.StumpRegressor().fit(np.arange(1000)[:, None], np.arange(1000) < 500)
    assert Page(stump).after("x0") == f"{1 - 2 * 2 * np.log(1000) / 1000:.1%}"


@pytest.mark.parametrize("name", specimens.RECIPES)
def test_every_kind_of_model_is_short(name):
    page = Page(model := specimens.fitted(name))
    assert page.texts[0] == repr(model)
    assert len(page.texts) < 25


def test_users_text_stays_text():
    name, label = "<script>a</script> & b", '<img src="x">'
    model = fb.RandomForestClassifier(2, notes="</code><b>")
    page = Page(model.fit(pd.DataFrame({name: Y}), [label if y > 0 else "z" * 9999 for y in Y]))
    assert page.tags == {"div", "code", "table", "tr", "th", "td"}
    assert name in page.texts
    assert page.after("Classes") == f"{label}, {'z' * 59}…"


def test_models_without_trees():
    assert Page(fb.RandomForestRegressor(5)).texts == [
        "RandomForestRegressor(n_estimators=5)",
        "State",
        "not fitted",
    ]
    assert Page(fb.BaggingRegressor(Ridge(), 2).fit(X, Y)).after("Size") == "2 × Ridge"
    page = Page(specimens.fit("forest_outputs", keep_members=False, oob_score=lambda y, predicted: 0.25))
    assert page.after("Size") == "12 × DecisionTreeRegressor, not kept"
    assert page.after("Out-of-bag score") == "0.25"
    assert Page(fb.DecisionTreeRegressor(max_depth=0).fit(X, Y)).texts[-1] == "1 tree, 1 leaf, depth 0"


def test_a_model_merged_from_other_rows_has_a_summary():
    halves = [fb.RandomForestRegressor(2).fit(specimens.X[k::2], specimens.Y[k::2]) for k in (0, 1)]
    assert "4 trees" in fb.merge(halves)._repr_html_()
