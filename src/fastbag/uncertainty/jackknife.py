"""Standard errors of an ensemble's predictions, by the jackknife-after-bootstrap (Wager, Hastie and Efron 2014)."""

import math
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastbag_kernels.compiler import scratch
from fastbag_kernels.compiler.dtypes import Floats
from fastbag_kernels.uncertainty.jackknife import WIDTH, InBagMatrix, JackknifeJob, estimate_ratios

from ..ensembles.chunks import chunks
from ..ensembles.members import Members
from ..ensembles.state import EnsembleState, once_per_state
from ..parallel.launch import launch
from ..trees.fitted import FittedTrees
from . import shrinkage
from .bags import RARELY_OUT, BagSummary, summarise_bags
from .reference import reference_rows, screened_rows
from .shrinkage import Pooled

TOLERABLE_DOUBT = 0.8
POOLED_NOISE = 0.015  # That enough reference rows leave, as a share of the ceiling.
FEWEST_POOLED, MOST_POOLED = 64, 4096
# Made-up rows keep only part of the ties between features. On real tables that lowers their ratio to as little
# as 0.02, where new rows have 0.03 to 0.06.
LEAST_RATIO = 0.04
# The likeness of real rows is about one over a tree's number of leaves, and is lost in noise below a thousandth.
MOST_LIKENESS_RATIO, MOST_LEAVES = 3, 1000
MOST_COMPARED = 512  # Rows from which `likeness` is taken.


class FewMembersWarning(UserWarning):
    """The ensemble has too few members for its rows, so the standard errors of `predict_std` are rough.

    The message says how many members would do.

    Examples
    --------
    >>> import warnings
    >>> import numpy as np
    >>> import fastbag as fb
    >>> X = np.random.default_rng(0).random((2000, 2))
    >>> forest = fb.RandomForestRegressor(5, random_state=0).fit(X, X[:, 0])
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     errors = forest.predict_std(X[:3])
    >>> caught[0].category is fb.FewMembersWarning
    True
    """


@once_per_state
def _summarise(state: EnsembleState, n_jobs: int | None) -> BagSummary:
    return summarise_bags(state.bags("predict_std"), n_jobs)


def standard_errors(state: EnsembleState, table: Any, hard: bool, n_jobs: int | None) -> Floats:
    """For each row and output. They include the Monte Carlo error of so many members."""
    members, summary = state.kept_members(), _summarise(state, n_jobs)
    if (
        isinstance(members, FittedTrees)
        and summary.counted_share > 0.5
        and any(tree.depth for tree in members.trees)
    ):
        raise ValueError(
            f"predict_std of trees needs resamples that each leave out {RARELY_OUT:.0%} of the rows or more, so it "
            "cannot use Bayesian() or resamples of over twice the rows: a split depends on which rows are there"
        )
    ratios, spreads, first = _jackknife(members, summary.bags, [table], hard, n_jobs)
    if isinstance(members, FittedTrees):
        pooled = _pool_reference_rows(members, summary, table, hard, n_jobs)
        spreads = shrinkage.raise_spreads(spreads, pooled, members.criterion in ("gini", "entropy"))
    else:  # Nothing is known of where a foreign learner's training rows lie.
        pooled = _pool(summary, ratios, spreads, first)
    doubt = min(pooled.doubt, summary.noise / min(summary.ceiling, 1.0))
    if (excess := doubt / TOLERABLE_DOUBT) > 1:
        warnings.warn(
            f"{len(members)} members are too few for this many rows, so predict_std is only a rough guide. "
            f"Raise n_estimators to {math.ceil(len(members) * excess):,} or more.",
            FewMembersWarning,
            stacklevel=3,
        )
    ratios = shrinkage.shrink(ratios, pooled.ratio, summary.noise, summary.ceiling)
    return spreads * np.sqrt(ratios + 1 / len(members))


def _jackknife(
    members: Members, bags: InBagMatrix, tables: Iterable[Any], hard: bool, n_jobs: int | None
) -> tuple[Floats, Floats, Floats]:
    """Ratios and spreads by row and output; and for the first of those, the outputs of each member."""
    parts, first = [], None
    for table in tables:
        for _, part in chunks(table, len(members) * members.n_outputs):
            if isinstance(members, FittedTrees) and not hard:
                outputs = members.member_outputs(part, n_jobs)
            else:
                outputs = np.stack(
                    [members[b : b + 1].sum_outputs(part, hard, 1) for b in range(len(members))]
                )
            outputs = outputs.reshape(len(members), -1)
            first = outputs if first is None else first
            parts.append(_estimate(bags, outputs, n_jobs))
    assert first is not None
    ratios, spreads = np.hstack(parts).reshape(2, -1, members.n_outputs)
    return ratios, spreads, first


def _pool_reference_rows(
    forest: FittedTrees, summary: BagSummary, like: Any, hard: bool, n_jobs: int | None
) -> Pooled:
    """It depends on the model alone, so a row's error does not depend on the others in X.

    The rows are screened only if the trees err alike at too many of them, since screening lowers the errors of
    other forests by about a tenth.
    """
    if hard not in summary.pooled:
        wanted = int((summary.noise / summary.ceiling / POOLED_NOISE) ** 2)
        n_rows = min(max(wanted, FEWEST_POOLED), MOST_POOLED)
        for tables in reference_rows(forest, like, n_rows), screened_rows(forest, like, n_rows, n_jobs):
            pooled = _pool(summary, *_jackknife(forest, summary.bags, tables, hard, n_jobs))
            if pooled.likeness * min(forest.n_leaves / len(forest), MOST_LEAVES) <= MOST_LIKENESS_RATIO:
                break
        summary.pooled[hard] = pooled._replace(
            ratio=max(pooled.ratio, LEAST_RATIO * min(summary.ceiling, 1.0))
        )
    return summary.pooled[hard]


def _pool(summary: BagSummary, ratios: Floats, spreads: Floats, first: Floats) -> Pooled:
    """Rows are compared by one output each, on which the members differ most."""
    n_outputs = spreads.shape[1]
    rows = np.flatnonzero(spreads[: first.shape[1] // n_outputs].any(axis=1))
    rows = rows[:: len(rows) // MOST_COMPARED + 1]
    columns = rows * n_outputs + spreads[rows].argmax(axis=1)
    deviations = (first[:, columns] - first[0, columns]) / spreads.ravel()[columns]
    alike = shrinkage.likeness(deviations - deviations.mean(axis=0))
    return shrinkage.pool(ratios, spreads, alike, summary.noise, summary.ceiling)


def _estimate(bags: InBagMatrix, outputs: Floats, n_jobs: int | None) -> Floats:
    """For each column: the jackknife's variance over the members', and the members' standard deviation."""
    ratios, spreads = results = np.empty((2, outputs.shape[1]))

    def make_job() -> JackknifeJob:
        return JackknifeJob(bags, outputs, scratch((len(outputs) + 1) * WIDTH), ratios, spreads)

    launch(estimate_ratios, make_job, -(-len(ratios) // WIDTH), 2 * bags.matrix.size + 3000, n_jobs=n_jobs)
    return results
