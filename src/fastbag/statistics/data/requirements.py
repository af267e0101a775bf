"""The designs from which no valid interval can come, and what to do instead."""

import numpy as np

from fastbag_kernels.compiler.dtypes import Array

from ...inputs.labels import list_labels
from ...sampling.design import Design
from ...sampling.schemes import Balanced, Blocks, Subsample

NO_DRAW_WEIGHT = (
    "draw_weight gives no valid interval: it shows how a sample drawn by those weights would vary, and yours was "
    "not. Pass survey weights as sample_weight=, and the numbers of observations that rows stand for as frequency="
)


def check_design(design: Design, is_excused: Array | bool = False) -> None:
    """A stratum `is_excused` from holding two units if nothing that has an interval depends on it."""
    units, scheme = design.units, design.scheme
    if units.n_copies < 2:
        raise ValueError("groups must hold at least 2 groups: every resample of one is the same")
    if (
        units.stratum_labels is not None
        and (is_single := (units.stratum_totals == 1) & ~np.array(is_excused)).any()
    ):
        if is_single.all():
            raise ValueError(
                f"strata leave nothing to resample: {_name_first(design, is_single)} and each other "
                f"holds a single {_unit(design)}"
            )
        raise ValueError(
            f"{_name_first(design, is_single)} holds a single {_unit(design)}, so its variance cannot be "
            "estimated. Merge it with a similar stratum"
        )
    if isinstance(scheme, Balanced):
        raise ValueError(
            "Balanced gives no valid interval: it changes the strata's shares, and so what is estimated. Pass "
            "strata alone, and sample_weight to make them count equally"
        )
    if isinstance(scheme, Subsample) and (is_whole := design.sizes == units.stratum_totals).any():
        part = "" if is_whole.all() else f" in {_name_first(design, is_whole)}"
        raise ValueError(
            f"{scheme} draws everything{part}, so every resample{' of it' * bool(part)} is the same"
        )
    if isinstance(scheme, Blocks) and 2 * scheme.length > (shortest := units.stratum_sizes.min()):
        series = "the series" if units.strata is None else "the shortest stratum"
        raise ValueError(
            f"Blocks' length must be at most half of the {shortest} {_unit(design)}s in {series}, got {scheme.length}: "
            "with longer blocks every resample is the same, or nearly"
        )


def _unit(design: Design) -> str:
    return "row" if design.groups is None else "group"


def _name_first(design: Design, of_strata: Array) -> str:
    assert design.units.stratum_labels is not None
    return f"the stratum {list_labels(design.units.stratum_labels[of_strata][:1])[0]!r}"
