"""What is needed to repeat a fit, as plain JSON, and the check that a warm start continues the same fit."""

import dataclasses
import datetime
import hashlib
import json
import math
import platform
import re
import sys
from collections.abc import Mapping
from typing import Any

import numba
import numpy as np

from fastbag_kernels.compiler.dtypes import Array
from fastbag_kernels.drivers.fingerprint import HashJob, hash_rows
from fastbag_kernels.sparse.table import SparseTable

from ..foreign.conventions import is_fastbags
from ..foreign.table import ForeignTable
from ..inputs.targets import list_classes
from ..inputs.training import Training
from ..parallel.launch import launch
from ..sampling.design import Design
from ..version import __version__

Record = dict[str, Any]

HASHED_ROWS = 4096

# A warm start may change these, since no member depends on them. The seed is compared in its own right.
FREE_SETTINGS = {
    "loss",
    "n_estimators",
    "n_jobs",
    "oob_score",
    "progress",
    "random_state",
    "verbose",
    "warm_start",
}


def describe_fit(
    model: str, parameters: dict[str, Any], training: Training, design: Design, n_jobs: int | None
) -> Record:
    settings = dict(parameters)
    notes = settings.pop("notes")
    versions = {"fastbag": __version__, "numba": numba.__version__, "numpy": np.__version__}
    library = type(settings.get("estimator")).__module__.partition(".")[0]
    if version := getattr(sys.modules.get(library), "__version__", None):
        versions[library] = str(version)
    return {
        "model": model,
        "seed": design.seed,
        "design": {
            "unit": "row" if design.groups is None else "group",
            "n_units": design.units.n_units,
            "scheme": plain(design.scheme),
            "groups": _fingerprint(design.groups),
            "strata": _fingerprint(design.strata),
            "draw_weight": _fingerprint(design.draw_weight),
            "counts": _fingerprint(design.given),
        },
        "data": describe_data(training, n_jobs),
        **({} if training.output_labels is None else {"outputs": plain(training.output_labels)}),
        "settings": plain(settings),
        "versions": {**versions, "python": platform.python_version()},
        "notes": plain(notes),
    }


def describe_data(training: Training, n_jobs: int | None) -> Record:
    table, names = training.table, training.schema.names
    return {
        "n_rows": table.n_rows,
        "n_features": training.schema.n_features,
        "features": None if names is None else list(names),
        "categorical": training.schema.categorical,
        "X": _fingerprint_table(table, n_jobs),
        "y": fingerprint_targets(training),
        "sample_weight": _fingerprint(training.weights),
    }


def require_same_rows(record: Record, table: Any, call: str) -> None:
    """Refuse a table that is not the fit's own, as far as its fingerprint can tell."""
    if (table.n_rows, _fingerprint_table(table)) != (record["data"]["n_rows"], record["data"]["X"]):
        raise ValueError(
            f"X differs from the one that the model was fitted on. {call} needs the training rows, in their order"
        )


def fingerprint_targets(training: Training) -> str | None:
    classes = [] if training.classes is None else list_classes(training.classes)
    return _fingerprint(training.targets, *(labels.astype(object) for labels in classes))


def _fingerprint_table(table: Any, n_jobs: int | None = 1) -> str | None:
    if isinstance(table, SparseTable):
        return _fingerprint(table.values, table.features, table.starts)
    if isinstance(table, ForeignTable):
        return _fingerprint(*table.parts())
    job = HashJob(table, np.zeros(1, np.int64))
    launch(hash_rows, lambda: job, table.n_rows, table.n_features, n_jobs=n_jobs, grain=HASHED_ROWS)
    return f"{int(job.total[0]) % 2**64:016x}"


def _fingerprint(*arrays: Array | None) -> str | None:
    digest = hashlib.sha256()
    for array in arrays:
        if array is None:
            return None
        if array.dtype.kind in "biuf":
            digest.update(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data)
        else:
            digest.update(ascii(array.tolist()).encode())
    return digest.hexdigest()[:16]


def plain(value: Any) -> Any:
    """`value` as strict JSON can hold it. What has no such form is given by its name or its `repr`."""
    if value is None or type(value) in (bool, int, str):
        return value
    if isinstance(value, np.datetime64 | np.timedelta64):
        return str(value)
    if isinstance(value, float | np.floating):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, set | frozenset):
        return plain(sorted(value, key=repr))
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if hasattr(value, "__qualname__"):
        return f"{getattr(value, '__module__', '')}.{value.__qualname__}"
    if hasattr(value, "get_params"):
        return {"class": type(value).__name__, **plain(value.get_params(deep=False))}
    if dataclasses.is_dataclass(value):
        return {"class": type(value).__name__, **plain(_fields(value))}
    return re.sub(r" at 0x\w+", "", repr(value))


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def resize_record(record: Record, n_members: int, design: Design | None) -> Record:
    """The record of a fit with that many members, and with the given counts of `design`."""
    counts = {} if design is None else {"counts": _fingerprint(design.given)}
    settings = record["settings"] | {"n_estimators": n_members}
    return record | {"design": record["design"] | counts, "settings": settings, "n_estimators": n_members}


def complete_record(record: Record, model: Any, design: Design | None) -> Record:
    """A loaded model's record, with the parameters that are newer than it. The model has those at their defaults."""
    settings = _completed(record["settings"], model)
    del settings["notes"]  # They have a place of their own.
    scheme = _completed(record["design"]["scheme"], None if design is None else design.scheme)
    return {**record, "settings": settings, "design": {**record["design"], "scheme": scheme}}


def _completed(recorded: Any, value: Any) -> Any:
    if not (is_fastbags(value) and dataclasses.is_dataclass(value) and type(recorded) is dict):
        return recorded
    if "class" in recorded and recorded["class"] != type(value).__name__:  # It was replaced after the fit.
        return recorded
    return recorded | {
        key: _completed(recorded[key], item) if key in recorded else plain(item)
        for key, item in _fields(value).items()
    }


def list_changes(old: Record, new: Record) -> list[str]:
    """The names of whatever differs that a member depends on, apart from the seed."""
    text = json.JSONEncoder(sort_keys=True).encode  # As a setting, 1 is not 1.0.
    return [
        key
        for part in ("data", "design", "settings")
        for key in new[part]
        if key not in FREE_SETTINGS and text(old[part].get(key)) != text(new[part][key])
    ]


def require_same_fit(old: Record, new: Record, design: Design) -> None:
    """Refuse a warm start that would not equal one larger fit. Given counts may have gained rows."""
    earlier_counts = None if design.given is None else design.given[: old["n_estimators"]]
    new = {**new, "design": {**new["design"], "counts": _fingerprint(earlier_counts)}}
    if changed := ["random_state"] * (old["seed"] != new["seed"]) + list_changes(old, new):
        raise ValueError(
            f"warm_start adds members to the same fit, but these have changed: {', '.join(dict.fromkeys(changed))}. "
            "Restore them, or set warm_start=False to fit afresh"
        )
