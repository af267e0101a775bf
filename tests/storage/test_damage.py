"""The loader, on files that are damaged, and on wrong ones whose checksums are right."""

import copy
import json
import struct
import warnings

import numpy as np
import pytest

import fastbag as fb
from fastbag.storage import file
from tests import specimens

ODD_NUMBERS = -1, 0, 4, 2**31 - 1, 2**62, np.nan
ODD_VALUES = None, -1, 0, 1, 2, 3, 10**30, 0.5, "", [], {}, {"array": 0}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fastbag"


def sealed(body):
    """With the checksum that the documentation gives."""
    x = np.frombuffer(body, "<u8") + np.arange(1, len(body) // 8 + 1, dtype="u8") * 0x9E3779B97F4A7C15
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9
    x = (x ^ x >> 27) * 0x94D049BB133111EB
    return body + struct.pack("<Q", (x ^ x >> 31).sum())


def parts_of(name, path):
    specimens.fitted(name).save(path)
    with path.open("rb") as opened:
        return file.read(opened)[1:]


def load_parts(document, arrays, path):
    path.write_bytes(sealed(b"".join(piece.tobytes() for piece in file._pieces(document, arrays))))
    return fb.load(path)


def test_the_file_is_as_documented(path, monkeypatch):
    specimens.fitted("forest_quantiles").save(path)
    data = path.read_bytes()
    magic, number, n_text, size = struct.unpack_from("<8s3Q", data)
    assert (magic, number, size, data) == (b"\x89FASTBAG", 6, len(data), sealed(data[:-8]))
    assert json.loads(data[32 : 32 + n_text])["model"]["parameters"]["max_depth"] == 4
    monkeypatch.setattr(file, "PIECE", 1000)
    assert fb.load(path).max_depth == 4


def test_any_change_to_the_bytes_is_noticed(path):
    specimens.fitted("forest_categories").save(path)
    data, rng = path.read_bytes(), np.random.default_rng(0)
    for place in [*range(40), *range(len(data) - 9, len(data)), *rng.integers(len(data), size=150).tolist()]:
        flipped = bytes([data[place] ^ 1 << int(rng.integers(8))])
        for damaged in data[:place], data[:place] + flipped + data[place + 1 :], data + data[place:]:
            path.write_bytes(damaged)
            with pytest.raises(fb.ModelFileError, match=r"Cannot load .*model\.fastbag"):
                fb.load(path)


def test_errors_say_what_is_wrong(path):
    model = copy.copy(specimens.fitted("stump"))
    model.any_remark = None
    model.save(path)
    data = path.read_bytes()
    for contents, message in [
        (b"", "not a file that"),
        (b"\x80\x04cos\nsystem\n", "not a file that"),
        (data[:-100], "truncated"),
        (data[:8] + b"\7" + data[9:], "format 7, and this release stops at 6: upgrade"),
        (data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        (sealed(data[:-8].replace(b"StumpRegressor", b"NotFittedError")), "no model called"),
        (sealed(data[:-8].replace(b'"threshold"', b'"thresh_v2"')), "no parameter 'thresh_v2'"),
        (sealed(data[:-8].replace(b'"any_remark"', b'"get_params"')), "would hide"),
        (sealed(data[:-8].replace(b'"is_weighted"', b'"is_weighty?"')), "lacks 'is_weighted'"),
        (sealed(data[:-8].replace(b'{"schema":{"dict"', b'{"spawn!":{"dict"')), "kind 'spawn!'"),
        (sealed(data[:-8].replace(b'"<i8"', b'"|O8"')), "the type '.O8'"),
    ]:
        path.write_bytes(contents)
        with pytest.raises(fb.ModelFileError, match=message):
            fb.load(path)


def test_pickles_are_versioned_and_checked():
    state = specimens.fitted("tree").__getstate__()
    with pytest.raises(fb.ModelFileError, match="format 7"):
        fb.DecisionTreeRegressor().__setstate__(state | {"format": 7})
    next(array for array in state["arrays"] if array.dtype == file.NODE)["feature"][0] = 4
    with pytest.raises(fb.ModelFileError, match="tree 0 has a split on a feature"):
        fb.DecisionTreeRegressor().__setstate__(state)


def require_sound(model):
    """Follow every index in Python, which checks them."""
    forest = model._state.trees("test")
    sizes = model._state.schema.n_categories
    sizes = [0] * model.n_features_in_ if sizes is None else sizes.tolist()
    for nodes, items, ranks, _, depth, *_ in forest.trees:
        nodes, items, depths = nodes.tolist(), items.tolist(), {0: 0}
        for position, (value, feature, child) in enumerate(nodes):
            size, level = sizes[feature], depths[position]
            if child >= 0:
                assert depths.keys().isdisjoint([child | 1])
                depths[child | 1] = depths[(child | 1) + 1] = level + 1
            limit = -(-size // 64) if child >= 0 else forest.n_outputs
            start = struct.unpack("<2i", struct.pack("<d", value))[1]
            if child >= 0 and size > 64 and start >= 0:
                assert start + size <= len(ranks)
            elif size > 64 if child >= 0 else forest.leaf_kind == 2 and value < 0:
                first = -1 - int(value)
                assert min(first, items[first][2]) >= 0
                assert all(items[first + k][1] < limit for k in range(items[first][2] + 1))
            elif child < 0 and forest.leaf_kind == 2:
                assert int(value) < limit
        assert (len(depths), max(depths.values())) == (len(nodes), depth)


def exercise(model, name):
    """Whether each call that suits the sound model worked. On a wrong one it may refuse, with a clear error."""
    sound, (_, arguments, keywords) = specimens.fitted(name), specimens.RECIPES[name]
    calls = {
        "predict": lambda: specimens.outputs(model, arguments[0]),
        "importances": lambda: model.feature_importances_,
        "paths": lambda: model.decision_path(arguments[0]),
    }
    if getattr(sound, "quantiles", False):
        calls["quantiles"] = lambda: model.predict_quantiles(arguments[0], 0.5)
    if hasattr(sound, "oob_score_"):
        calls["permutation"] = lambda: model.oob_permutation_importance(*arguments[:2])
    if hasattr(sound, "warm_start"):
        calls["warm"] = lambda: model.set_params(warm_start=True, n_estimators=13).fit(*arguments, **keywords)
    worked = {}
    for key, call in calls.items():
        with warnings.catch_warnings(action="ignore"):
            try:
                worked[key] = call() is not None
            except (TypeError, ValueError):
                worked[key] = False
    return worked


def require_each_call_worked(outcomes):
    assert outcomes
    assert [key for key in outcomes[0] if not any(worked[key] for worked in outcomes)] == []


@pytest.mark.parametrize("name", specimens.RECIPES)
def test_every_call_works_on_a_file_that_is_not_wrong(name, path):
    assert all(exercise(load_parts(*parts_of(name, path), path), name).values())


@pytest.mark.slow
@pytest.mark.parametrize("name", specimens.RECIPES)
def test_wrong_numbers_in_arrays_are_refused_or_harmless(name, path):
    (document, arrays), rng, n_refused = parts_of(name, path), np.random.default_rng(0), 0
    outcomes = []
    fields = [(k, field) for k, array in enumerate(arrays) for field in array.dtype.names or [...]]
    fields = [(k, field) for k, field in fields if arrays[k].size and arrays[k][field].dtype.kind in "iuf"]
    for trial in range(120):
        (k, field), changed = fields[trial % len(fields)], [array.copy() for array in arrays]
        values = changed[k][field].reshape(-1)
        place = rng.integers(len(values))
        near = [rng.choice(values), float(values[place]) + rng.integers(-2, 3), len(values), -len(values) - 1]
        with np.errstate(all="ignore"):
            values[place] = np.array(rng.choice([*near, *ODD_NUMBERS])).astype(values.dtype)
        try:
            model = load_parts(document, changed, path)
        except fb.ModelFileError:
            n_refused += 1
            continue
        require_sound(model)
        if trial % 4 == 0:
            outcomes.append(exercise(model, name))
    assert 0 < n_refused < 120
    require_each_call_worked(outcomes)


def places(node):
    for key in range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else ():
        yield node, key
        yield from places(node[key])


@pytest.mark.slow
@pytest.mark.parametrize("name", specimens.RECIPES)
def test_wrong_json_is_refused_or_harmless(name, path):
    (document, arrays), rng, n_refused = parts_of(name, path), np.random.default_rng(0), 0
    outcomes = []
    for _ in range(80):
        changed = copy.deepcopy(document)
        options = list(places(changed["model"]))
        (node, key), (other, other_key) = (options[k] for k in rng.integers(len(options), size=2))
        values = [*ODD_VALUES, copy.deepcopy(other[other_key])]
        node[key] = values[rng.integers(len(values))]
        if rng.random() < 0.2:
            del node[key]
        try:
            model = load_parts(changed, arrays, path)
        except fb.ModelFileError:
            n_refused += 1
            continue
        if model.__sklearn_is_fitted__():
            require_sound(model)
        outcomes.append(exercise(model, name))
    assert 0 < n_refused < 80
    require_each_call_worked(outcomes)


def test_wrong_origins_are_refused(path):
    specimens.fitted("forest_quantiles")[::3].save(path)
    with path.open("rb") as opened:
        _, document, arrays = file.read(opened)
    origins = document["model"]["state"]["origins"]["dict"]
    assert load_parts(document, arrays, path).record_["members"][1] == [0, 3]
    wrong = [[*arrays, each] for each in (np.full(4, -1), np.full(4, 2**40), np.zeros(3, int), np.zeros(4))]
    changes = [({key: {"array": len(arrays)}}, own) for key in ("fits", "replicates") for own in wrong]
    changes += [({key: value}, arrays) for key in ("records", "estimators") for value in (None, [], [1])]
    for change, own in changes:
        document["model"]["state"]["origins"] = {"dict": origins | change}
        with pytest.raises(fb.ModelFileError):
            load_parts(document, own, path)
    document["model"]["state"].update(origins=None, design=None)
    with pytest.raises(fb.ModelFileError, match="draws"):
        load_parts(document, arrays, path)


def test_a_warm_start_goes_on_from_a_file_that_predates_some_parameters(path):
    stump, scheme = fb.StumpRegressor(), fb.Blocks(4)
    model = fb.BaggingRegressor(stump, 3, scheme=scheme, warm_start=True, random_state=0)
    model.fit(specimens.X, specimens.Y).save(path)
    with path.open("rb") as opened:
        _, document, arrays = file.read(opened)
    for node, key in list(places(document["model"])):
        if key in ("bootstrap_features", "feature", "kind"):  # Of the model, its learner and its scheme.
            del node[key]

    loaded = load_parts(document, arrays, path).set_params(n_estimators=6).fit(specimens.X, specimens.Y)
    whole = model.set_params(n_estimators=6, warm_start=False).fit(specimens.X, specimens.Y)
    assert (loaded.predict(specimens.X) == whole.predict(specimens.X)).all()
    for change in (
        {"bootstrap_features": True},
        {"estimator__feature": 0},
        {"scheme": fb.Blocks(4, "moving")},
    ):
        with pytest.raises(ValueError, match=f"have changed: {min(change).partition('__')[0]}"):
            load_parts(document, arrays, path).set_params(**change).fit(specimens.X, specimens.Y)


def test_a_warm_start_cannot_carry_trees_over_to_other_columns(path):
    document, arrays = parts_of("forest_categories", path)
    document["model"]["state"]["schema"]["schema"]["dict"]["columns"][0]["dict"]["categories"].pop()
    with pytest.raises(ValueError, match="categories or classes have changed"):
        load_parts(document, arrays, path).set_params(warm_start=True).fit(specimens.FRAME, specimens.SALES)
