"""The rows and features that an ensemble draws, and how they depend on its classes and weights."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Ints

from ..foreign.table import ForeignTable
from ..inputs.class_weights import ClassWeight, weigh_rows
from ..inputs.parameters import check_flag
from ..inputs.targets import labels_at
from ..inputs.training import Training
from ..sampling.design import Design
from ..sampling.schemes import Balanced, Multinomial, Scheme, Subsample
from ..sampling.units import Labels

HIGHEST_RATE = 2.0  # A row with this mean count is still out of 13.5% of the bags.
REDRAW_STRIDE = 2**48  # Beyond the number of any member.
MOST_REDRAWS = 1000


def resolve_scheme(
    scheme: Scheme | None, bootstrap: bool, max_samples: int | float | None, by_default: bool
) -> Scheme | None:
    """`by_default` is the model's default for `bootstrap`."""
    replaces = check_flag("bootstrap", bootstrap)
    if max_samples is None and (replaces or (scheme is not None and not by_default)):
        return scheme
    if scheme is not None:
        raise ValueError("scheme already says how to draw: leave bootstrap and max_samples at their defaults")
    size = 1.0 if max_samples is None else max_samples
    try:
        return Multinomial(size) if replaces else Subsample(size)
    except (TypeError, ValueError) as error:
        raise type(error)(f"max_samples: {error}") from None


def design_bags(
    scheme: Scheme | None,
    class_weight: ClassWeight,
    training: Training,
    strata: Labels = None,
    **keywords: Any,
) -> tuple[Training, Design]:
    """The design of an ensemble's bags, and the data with any rates at which `class_weight` draws its rows."""
    strata, needed = choose_strata(strata, scheme, training), _find_needed_rows(class_weight, training)
    design = Design(
        training.table.n_rows, scheme=scheme, strata=strata, needed=needed, training=training, **keywords
    )
    _refuse_idle_draw_weight(design)
    return draw_by_class_weight(class_weight, training, design)


def draws_all_rows(design: Design) -> bool:
    """Whether every bag is the whole data, as under ``bootstrap=False``."""
    return design.given is None and design.scheme == Subsample(1.0)


def require_out_of_bag(design: Design, what: str) -> None:
    """Refuse `what` in the words of an ensemble's parameters."""
    if draws_all_rows(design):
        raise ValueError(
            f"{what} needs rows that are out of bag, but every member gets all. Pass bootstrap=True"
        )
    design.require_out_of_bag(what)


def design_features(scheme: Scheme | None, training: Training, seed: int) -> Design | None:
    return None if scheme is None else design_columns(scheme, training.schema.n_features, seed)


def design_columns(scheme: Scheme, n_features: int, seed: int) -> Design:
    """A design whose rows are the columns of X."""
    return Design(n_features, scheme=scheme, random_state=np.random.SeedSequence(seed))


def design_arguments(design: Design) -> dict[str, Any]:
    """The arguments that make the same design again."""
    arguments = {
        name: getattr(design, name) for name in ("n_rows", "scheme", "groups", "strata", "draw_weight")
    }
    return arguments | {"counts": design.given, "random_state": design.seed, "needed": design.needed}


def change_design(design: Design, **changes: Any) -> Design:
    return Design(**design_arguments(design) | changes)


def draw_counts(design: Design, start: int, stop: int, n_jobs: int | None) -> Array:
    counts = np.empty((stop - start, design.n_rows), design.dtype)
    design.fill(counts, start, n_jobs)
    if design.given is None and (design.needed is not None or not design.keeps_size):
        # No tree can be fitted on Poisson counts that are all zero, or on rows that all have no weight.
        rows = slice(None) if design.needed is None else np.flatnonzero(design.needed)
        for bag in np.flatnonzero(~counts[:, rows].any(axis=1)).tolist():
            for attempt in range(1, MOST_REDRAWS):
                design.fill(counts[bag : bag + 1], start + bag + attempt * REDRAW_STRIDE, 1)
                if counts[bag, rows].any():
                    break
    return counts


def draw_features(design: Design | None, start: int, stop: int) -> Ints | None:
    """The features of each member, in rising order, or None if each has them all."""
    if design is None:
        return None
    counts = draw_counts(design, start, stop, 1)
    return np.indices(counts.shape)[1].repeat(counts.ravel()).reshape(len(counts), -1)


def choose_strata(strata: Labels, scheme: Scheme | None, training: Training) -> Labels:
    if strata is None and isinstance(scheme, Balanced) and isinstance(training.classes, np.ndarray):
        return labels_at(training.classes, training.targets)
    return strata


def _refuse_idle_draw_weight(design: Design) -> None:
    is_varied = design.draw_weight is not None and np.ptp(design.draw_weight) > 0
    if is_varied and design.units.shares is None and design.given is None:
        raise ValueError(
            "draw_weight would do nothing, since it is constant in each stratum and strata keep their "
            "sizes. To draw some strata more often, use scheme=fastbag.Balanced()"
        )


def _find_needed_rows(class_weight: ClassWeight, training: Training) -> Array | None:
    """The rows with any weight, if some have none. Other libraries' learners abstain on a bag without them."""
    weights = None if isinstance(training.table, ForeignTable) else weigh_rows(class_weight, training)
    return None if weights is None or weights.all() else weights > 0


def draw_by_class_weight(
    class_weight: ClassWeight, training: Training, design: Design
) -> tuple[Training, Design]:
    """Move as much of `class_weight` into the draws as leaves every row out-of-bag votes.

    As a weight alone it changes little, since a leaf of a deep tree seldom mixes classes. Only the ordinary
    bootstrap is changed: any other design is the user's own word on what to draw.
    """
    is_ordinary = type(design.scheme) is Multinomial and all(
        each is None for each in (design.strata, design.draw_weight, design.given)
    )
    weights = weigh_rows(class_weight, replace(training, weights=None)) if is_ordinary else None
    if weights is None:
        return training, design
    units = design.units
    means = units.total(weights / weights.max()) / units.n_members
    if np.ptp(means) == 0:
        return training, design
    rates = means * (design.size / math.fsum(means))
    # Lower all the rates, the high ones most, so that classes keep about their shares of a bag's distinct rows.
    highest = max(HIGHEST_RATE, design.size / units.n_units)
    rates /= 1 + rates * max(1 / highest - 1 / rates.max(), 0)
    scheme, rates = Multinomial(max(round(math.fsum(rates)), 1)), units.of_rows(rates)
    design = Design(
        design.n_rows,
        scheme=scheme,
        groups=design.groups,
        draw_weight=rates,
        random_state=design.seed,
        needed=design.needed,
    )
    return replace(training, draw_rates=rates), design
