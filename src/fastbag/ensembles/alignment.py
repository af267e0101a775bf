"""Brings the members of several fits to one list of columns, categories and classes, or says why it cannot."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Ints
from fastbag_kernels.trees.nodes import OUTPUTS

from ..foreign.fitted import FittedEstimators
from ..inputs.categories import locate_labels, sort_labels
from ..inputs.columns import Column
from ..inputs.features import NUMERIC, Schema
from ..inputs.labels import encode_classes, levels_of, list_labels, with_levels
from ..inputs.targets import Classes, list_classes
from ..trees.fitted import FittedTrees
from ..trees.recoding import recode_categories, recode_classes, recode_features, splits_on
from .members import Members
from .state import ModelState


def unite_schemas(states: Sequence[ModelState]) -> Schema:
    schemas = [state.schema for state in states]
    first = schemas[0]
    for k, schema in enumerate(schemas):
        if (schema.is_labelled, schema.list_names()) != (first.is_labelled, first.list_names()):
            raise ValueError(f"merge needs models with the same columns, but {_contrast(first, schema, k)}")
    features = sorted({feature for schema in schemas for feature in schema.columns})
    columns = {feature: _unite_columns(states, feature) for feature in features}
    are_sparse = [schema.is_sparse for schema in schemas]
    # An export cannot read a missing value both as a dense fit and as a sparse one does.
    has_gaps = any(schema.is_sparse_with_gaps for schema in schemas) or len(set(are_sparse)) > 1
    columns = {feature: column for feature, column in columns.items() if column != NUMERIC}
    parts = tuple(dict.fromkeys(part for schema in schemas for part in schema.parts))
    return replace(
        first, columns=columns, parts=parts, is_sparse=any(are_sparse), is_sparse_with_gaps=has_gaps
    )


def _contrast(first: Schema, other: Schema, position: int) -> str:
    if first.is_labelled != other.is_labelled and first.n_features == other.n_features:
        return f"only one of models 0 and {position} was fitted on columns with names"
    are_labelled = first.is_labelled and other.is_labelled
    names, others = (first.list_names(), other.list_names()) if are_labelled else ((), ())
    for k, (ours, theirs) in enumerate(zip(names, others, strict=False)):
        if ours != theirs:
            return f"column {k} is {ours!r} in model 0 and {theirs!r} in model {position}"
    extra = sorted({*names} ^ {*others})
    sizes = f"model 0 has {first.n_features} features and model {position} has {other.n_features}"
    return sizes + (f": only one has {extra[0]!r}" if extra else "")


def _describe(column: Column) -> str:
    """Columns with the same description can be united."""
    if column.categories is None:
        text = column.kind
    elif column.is_ordered:
        text = f"the ordered categories {list(column.categories)}"
    else:
        text = f"categories that are {column.kind}" + " and are not stripped" * (not column.is_normalised)
    return text + f" with nanoseconds, counted from second {column.origin}" * bool(column.origin)


def _is_in_use(state: ModelState, feature: int) -> bool:
    has_parts = any(part.feature == feature for part in state.schema.parts)
    return has_parts or splits_on(state.trees("merge"), feature)


def _unite_columns(states: Sequence[ModelState], feature: int) -> Column:
    columns = [state.schema.columns.get(feature, NUMERIC) for state in states]
    if len(set(map(_describe, columns))) > 1 or any(column.categories == () for column in columns):
        # A column that was empty in some rows can have any type there, and is never split.
        is_split = (_is_in_use(state, feature) for state in states)
        columns = [column for column, matters in zip(columns, is_split, strict=True) if matters] or columns[
            :1
        ]
    first, *others = dict.fromkeys(map(_describe, columns))
    if others:
        raise ValueError(
            f"merge cannot match column {states[0].schema.name_of(feature)!r}, which holds {first} in one model "
            f"and {others[0]} in another. Fit them all on the same type of column, with any times in microseconds"
        )
    is_exhaustive = all(column.is_exhaustive for column in columns)
    if all(column == columns[0] for column in columns):
        return replace(columns[0], is_exhaustive=is_exhaustive)
    categories = {category for column in columns for category in column.categories or ()}
    listed = tuple(sort_labels(categories))
    return replace(columns[0], categories=listed, is_exhaustive=is_exhaustive)


def unite_classes(states: Sequence[ModelState]) -> Classes | None:
    if len(sizes := list(dict.fromkeys(state.n_targets for state in states))) > 1:
        raise ValueError(
            f"merge needs models with the same outputs, but y had {sizes[0]} and {sizes[1]} columns"
        )
    given = [list_classes(state.classes) for state in states if state.classes is not None]
    united = [_unite_labels(labels) for labels in zip(*given, strict=True)]
    return united if len(united) > 1 else united[0] if united else None


def _unite_labels(given: Sequence[Array]) -> Array:
    listed = [list_labels(labels) for labels in given]
    if all(labels == listed[0] for labels in listed):
        return given[0]
    examples = {frozenset(isinstance(label, str) for label in labels): labels[0] for labels in listed}
    if {frozenset([True]), frozenset([False])} <= examples.keys():
        raise ValueError(
            f"merge cannot match the classes, which are text such as {examples[frozenset([True])]!r} in one model, "
            f"but values such as {examples[frozenset([False])]!r} in another"
        )
    kinds = {labels.dtype.kind for labels in given}
    joined = np.concatenate(given) if len(kinds) == 1 else [label for labels in listed for label in labels]
    return with_levels(encode_classes("classes", joined, len(joined))[0], levels_of(given[0]))


def _locate_classes(own: Classes, united: Classes) -> Ints:
    """The output that each of a model's outputs becomes."""
    codes, offset = [], 0
    for labels, everything in zip(list_classes(own), list_classes(united), strict=True):
        codes += [offset + k for k in locate_labels(list_labels(labels), list_labels(everything))]
        offset += len(everything)
    return np.array(codes)


def align_members(states: Sequence[ModelState], schema: Schema, classes: Classes | None) -> list[Members]:
    """Each state's members, for `schema` and `classes`. Those that suit them already are not copied."""
    members: list[Any] = [state.members for state in states]
    if classes is not None:
        n_outputs = sum(map(len, list_classes(classes)))
        codes = [_locate_classes(state.classes, classes) for state in states if state.classes is not None]
        are_same = [np.array_equal(own, np.arange(n_outputs)) for own in codes]
        kinds = {each.leaf_kind for each in members if isinstance(each, FittedTrees)}
        if not all(are_same) or len(kinds) > 1:
            for k, (own, is_same) in enumerate(zip(codes, are_same, strict=True)):
                if isinstance(members[k], FittedEstimators):
                    members[k] = members[k].with_classes(classes)
                elif not is_same or members[k].leaf_kind != OUTPUTS:
                    members[k] = recode_classes(members[k], own, n_outputs)
    return [
        _align_categories(_align_parts(own, state.schema, schema), state.schema, schema)
        for own, state in zip(members, states, strict=True)
    ]


def _align_parts(members: Members, own: Schema, united: Schema) -> Members:
    if not isinstance(members, FittedTrees) or own.parts == united.parts[: len(own.parts)]:
        return members
    places = [united.n_features + united.parts.index(part) for part in own.parts]
    return recode_features(members, np.append(np.arange(own.n_features), places))


def _align_categories(members: Members, own: Schema, united: Schema) -> Members:
    if not isinstance(members, FittedTrees) or (sizes := united.n_categories) is None or own == united:
        return members
    codes = {
        feature: np.array(
            [united.columns[feature].position_of[each] for each in own.columns[feature].categories or ()]
        )
        for feature in np.flatnonzero(sizes).tolist()
        if splits_on(members, feature)
    }
    return recode_categories(members, codes, sizes) if codes else members
