"""The `features` argument of permutation importance: columns, or sets of them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Int32s, Ints

from ..inputs.features import Schema

Feature = Hashable
Features = Feature | Iterable[Feature | Iterable[Feature]] | Mapping[Any, Feature | Iterable[Feature]] | None


class FeatureSets(NamedTuple):
    names: tuple[str, ...]
    features: Ints  # Those of each set in turn.
    sizes: Ints

    def list_features(self) -> list[Ints]:
        return np.split(self.features, self.sizes.cumsum()[:-1])

    def with_parts(self, schema: Schema) -> "FeatureSets":
        """The same sets, of encoded columns."""
        if not schema.parts:
            return self
        sets = [np.flatnonzero(np.isin(schema.owners, own)) for own in self.list_features()]
        return FeatureSets(self.names, np.concatenate(sets), np.array(list(map(len, sets))))

    def separate(self, n_features: int) -> Sequence[Int32s | None]:
        """The sets in a few batches, in each of which none overlap.

        A batch gives the number of the set that each feature is in, or the number of sets if it is in none. It is
        None if set k is feature k, for all the features.
        """
        n_sets = len(self.names)
        if n_sets == n_features and np.array_equal(self.features, np.arange(n_features)):
            return [None]
        batches = [np.full(n_features, n_sets, np.int32)]
        if np.bincount(self.features).max() == 1:
            batches[0][self.features] = np.arange(n_sets).repeat(self.sizes)
            return batches
        for k, own in enumerate(self.list_features()):
            if (batch := next((each for each in batches if (each[own] == n_sets).all()), None)) is None:
                batches.append(batch := np.full(n_features, n_sets, np.int32))
            batch[own] = k
        return batches


def read_feature_sets(features: Features, schema: Schema) -> FeatureSets:
    columns = schema.list_names()
    if features is None:
        return FeatureSets(columns, np.arange(len(columns)), np.ones(len(columns), np.int64))
    find = partial(schema.find_feature, "features")
    entries = features.values() if isinstance(features, Mapping) else schema.list_references(features)
    sets = [list(dict.fromkeys(map(find, schema.list_references(entry)))) for entry in entries]
    if not (sets and all(sets)):
        raise ValueError("features must not be empty, or hold an empty set of columns")
    names = (
        map(str, features)
        if isinstance(features, Mapping)
        else (" + ".join(columns[k] for k in own) for own in sets)
    )
    return FeatureSets(tuple(names), np.concatenate(sets), np.array(list(map(len, sets))))
