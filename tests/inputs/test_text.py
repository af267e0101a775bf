"""Tables as people load them give the clean table's result, or an error that says what to do."""

import decimal
import pickle
import uuid

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import fastbag as fb

RNG = np.random.default_rng(0)
AMOUNTS = RNG.integers(1, 300_000, 200) / 100
DAYS = pd.Series(pd.Timestamp("2023-01-01") + pd.to_timedelta(RNG.integers(900 * 24, size=200), "h"))
COLOURS = RNG.choice(["red", "green", "blue"], 200)
Y = AMOUNTS / 1000 + DAYS.dt.year.to_numpy() + (COLOURS == "green") + RNG.normal(size=200)
FORMS = {
    "pandas": lambda cells: pd.DataFrame({"x": cells}),
    "Polars": lambda cells: pl.DataFrame({"x": cells}),
    "Arrow": lambda cells: pa.table({"x": cells}),
    "lists": lambda cells: [[cell] for cell in cells],
}
in_every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def fit(X, y=Y, **settings):
    return fb.RandomForestRegressor(5, random_state=0, **settings).fit(X, y)


def assert_same_model(X, clean):
    model, expected = fit(X), fit(clean).predict(clean)
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(model.predict(clean), expected)


@in_every_form
@pytest.mark.parametrize("style", ["{}", " {:.2f} ", "{:.8e}"])
def test_plain_decimals_are_numbers(form, style):
    texts = [None, "", " ", *map(style.format, AMOUNTS[3:])]
    assert_same_model(form(texts), form([None] * 3 + AMOUNTS[3:].tolist()))


@in_every_form
@pytest.mark.parametrize(
    "style", ["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S.%f", "%Y-%m-%dT%H:%M:%S%z"]
)
def test_iso_dates_are_dates(form, style):
    texts = DAYS.dt.tz_localize("Asia/Tokyo").dt.strftime(style)
    texts[5] = ""
    assert_same_model(form(texts.tolist()), pd.DataFrame({"x": pd.to_datetime(texts, format=style)}))


@in_every_form
def test_blanks_around_labels_do_not_count(form):
    padded = [f" {colour}" if row % 3 else f"{colour}\t" for row, colour in enumerate(COLOURS)]
    assert_same_model(form([" ", "", *padded[2:]]), form([None, None, *COLOURS[2:].tolist()]))


@in_every_form
@pytest.mark.parametrize(
    "spell",
    [
        "{:,.2f}".format,
        "${:.2f}".format,
        "{:.1f}%".format,
        "{:.1f} kg".format,
        lambda amount: f"{amount:.2f}".replace(".", ","),
        lambda amount: f"{amount:,.0f}".replace(",", "\u00a0"),
        lambda amount: f"{amount:_.2f}".replace(".", ",").replace("_", "."),
    ],
)
def test_other_spellings_of_numbers_name_the_column_a_cell_and_the_conversion(form, spell):
    with pytest.raises(
        ValueError, match=r"Column ('x'|0) .* numbers as text, such as '.+' in row \d+.*to_numeric"
    ):
        fit(form([spell(amount) for amount in AMOUNTS]))


@in_every_form
@pytest.mark.parametrize("stray", ["-", "?", "NA", "n/a"])
@pytest.mark.parametrize("clean", [AMOUNTS, AMOUNTS.astype(int) % 5, DAYS], ids=["amounts", "scores", "days"])
def test_a_stray_mark_is_named(form, stray, clean):
    cells = [stray if row == 7 else str(cell) for row, cell in enumerate(clean)]
    with pytest.raises(ValueError, match=r"in row 7\. Make such cells missing") as caught:
        fit(form(cells))
    assert repr(stray) in str(caught.value)


def test_an_accent_is_the_same_however_it_is_composed():
    composed = np.where(COLOURS == "green", "caf\u00e9", "tea")
    mixed = np.where((COLOURS == "green") & (AMOUNTS > 1500), "cafe\u0301", composed)
    assert_same_model(pd.DataFrame({"x": mixed}), pd.DataFrame({"x": composed}))


@pytest.mark.parametrize("kind", [pd.Series, pl.Series])
def test_a_target_held_as_text(kind):
    X, texts = AMOUNTS[:, None], list(map(str, Y))
    assert_array_equal(fit(X, kind(texts)).predict(X), fit(X).predict(X))
    with pytest.raises(ValueError, match=r"y must hold numbers.*'3,5'"):
        fit(X, kind(["3,5", *texts[1:]]))


def test_a_word_among_numbers_is_named():
    with pytest.raises(ValueError, match="'Total' in row 199"):
        fit(pd.DataFrame({"x": [*AMOUNTS[:-1], "Total"]}))


@pytest.mark.parametrize(
    "style", ["%d/%m/%Y", "%m/%d/%y %H:%M", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y-%m", "%H:%M"]
)
def test_other_spellings_of_times_are_refused(style):
    with pytest.raises(ValueError, match=r"dates or times as text.*to_datetime"):
        fit(pd.DataFrame({"x": DAYS.dt.strftime(style)}))


def test_many_whole_numbers_may_be_codes_or_counts_so_the_user_must_say():
    frame = pd.DataFrame({"x": AMOUNTS.astype(int).astype(str)})
    with pytest.raises(ValueError, match="categorical type or name it in categorical_features"):
        fit(frame)
    assert_array_equal(
        fit(frame, categorical_features=["x"]).predict(frame), fit(frame.astype("category")).predict(frame)
    )


@in_every_form
@pytest.mark.parametrize(
    "labels",
    [
        ["01", "1", "2"],
        ["0", "1", "2", "3+"],
        ["36 months", "60 months"],
        ["08:00", "16:00"],
        ["1 year", "2 years", "none"],
    ],
)
def test_labels_with_digits_stay_apart(form, labels):
    X, y = form(labels * 10), np.tile(np.arange(len(labels)) % 2, 10)
    assert_array_equal(fb.StumpRegressor().fit(X, y).predict(X), y)


def test_versions_are_not_merged_as_numbers():
    with pytest.raises(ValueError, match="If they are labels"):
        fit(pd.DataFrame({"x": ["3.1", "3.10"] * 100}))


def test_a_column_without_one_known_category_is_refused():
    model = pickle.loads(pickle.dumps(fit(pd.DataFrame({"x": COLOURS}))))
    for cells in np.char.upper(COLOURS), ["RED", "BLUE"], ["RED"] * 10:
        with pytest.raises(ValueError, match="Column 'x' of X: none of its values"):
            model.predict(pd.DataFrame({"x": cells}))
    gap = model.predict([[None]])[0]
    assert_array_equal(model.predict([["pink"]] * 3), gap)
    assert_array_equal(model.predict([["pink"], ["cyan"], ["red"]])[:2], gap)
    with pytest.raises(ValueError, match="holds numbers, but in fit it held text"):
        fit(pd.DataFrame({"x": ["1", "2"] * 100})).predict(pd.DataFrame({"x": [1, 2]}))


@pytest.mark.parametrize("name", ["y", "sample_weight", "groups", "strata", "draw_weight"])
def test_labels_in_another_order_are_refused(name):
    frame, values = (
        pd.DataFrame({"x": AMOUNTS}).sample(frac=1, random_state=0),
        pd.Series(1 + np.arange(200) % 9),
    )
    model = fb.RandomForestRegressor(2, random_state=0)
    with pytest.raises(ValueError, match=f"{name} has the index labels of X in another order"):
        model.fit(frame, **{"y": Y, name: values})
    expected = model.fit(frame, **{"y": Y, name: values.to_numpy()}).predict(frame)
    for index in frame.index, values.index + 1000:
        assert_array_equal(
            model.fit(frame, **{"y": Y, name: values.set_axis(index)}).predict(frame), expected
        )
    with pytest.raises(ValueError, match="another order"):
        model.score(frame, values)


def test_a_score_needs_the_labels_of_the_fit():
    X, is_large = AMOUNTS[:, None], AMOUNTS > 1500
    model = fb.StumpClassifier().fit(X, np.where(is_large, "yes", "no"))
    for y in 1 * is_large, np.where(is_large, "Yes", "No"), np.ones(200, int):
        with pytest.raises(ValueError, match="none of the classes of the fit"):
            model.score(X, y)
    assert model.score(X, np.where(is_large, "yes", "new")) == is_large.mean()


WHOLE = AMOUNTS.astype(int)
DECIMALS = [decimal.Decimal(f"{amount:.2f}") for amount in AMOUNTS]
KEYS = [uuid.UUID(int=int(k)) for k in WHOLE % 7]
RARE_TYPES = {
    "decimal32": (pa.array(DECIMALS, pa.decimal32(8, 2)), AMOUNTS),
    "decimal64": (pa.array(DECIMALS, pa.decimal64(12, 2)), AMOUNTS),
    "decimal256": (pa.array(DECIMALS, pa.decimal256(40, 2)), AMOUNTS),
    "uuid": (pa.array([key.bytes for key in KEYS], pa.uuid()), [f"key {key}" for key in KEYS]),
}


@pytest.mark.parametrize("name", RARE_TYPES)
def test_rarer_arrow_types(name):
    column, plain = RARE_TYPES[name]
    clean, table = pd.DataFrame({"x": plain}), pa.table({"x": column})
    for X in table, table.to_pandas(types_mapper=pd.ArrowDtype):
        assert_array_equal(fit(X).predict(X), fit(clean).predict(clean))
        assert_array_equal(fit(X).predict(X[:3]), fit(clean).predict(clean[:3]))


def test_wide_integers_and_narwhals_frames():
    clean = pl.DataFrame({"x": WHOLE, "colour": COLOURS})
    wide = clean.cast({"x": pl.Int128})
    for X in wide, nw.from_native(clean), nw.from_native(clean.to_pandas()):
        assert_same_model(X, clean)
    assert_same_model(wide[["x"]], clean[["x"]])
    for y in wide["x"], wide[["x"]], nw.from_native(clean)["x"]:
        assert_array_equal(fit(clean, y).predict(clean), fit(clean, WHOLE).predict(clean))


def test_groups_that_are_held_out_may_be_new_categories():
    frame, forest = (
        pd.DataFrame({"x": AMOUNTS, "colour": COLOURS}),
        fb.RandomForestRegressor(5, random_state=0),
    )
    is_held = COLOURS[0] == COLOURS
    # Each fold has a seed of its own, which changes the forest but not the tree.
    for model, tolerance in (fb.DecisionTreeRegressor(max_depth=3, min_samples_leaf=9), 1e-9), (forest, 0.5):
        folds = fb.cross_validate_error(model, frame, Y, folds=COLOURS, random_state=0)
        predicted = model.fit(frame[~is_held], Y[~is_held]).predict(frame[is_held].assign(colour=None))
        expected = np.mean((predicted - Y[is_held]) ** 2)
        assert folds.fold_errors[folds.folds[0]] == pytest.approx(expected, rel=tolerance)
    assert forest.fit(frame, Y).distill(frame, groups=COLOURS).n_held_out > 50


def test_paired_samples_with_labels_in_another_order_are_refused():
    a, b = pd.Series(AMOUNTS), pd.Series(Y).sample(frac=1, random_state=0)
    for call in (
        lambda: fb.bootstrap((a, b), "pearson"),
        lambda: fb.bootstrap(a, "mean", sample_weight=b),
        lambda: fb.compare(a, b, "mean", paired=True),
        lambda: fb.compare(a, a, "mean", groups=(a // 100, b // 1)),
    ):
        with pytest.raises(ValueError, match="in another order"):
            call()
    assert fb.compare(a, b, "mean", n_resamples=99).estimate == pytest.approx(a.mean() - b.mean())
