"""How an ensemble's draws depend on its classes and weights."""

import math
from dataclasses import replace

import numpy as np

from fastbag_kernels.compiler.dtypes import Array

from ..foreign.table import ForeignTable
from ..inputs.class_weights import ClassWeight, weigh_rows
from ..inputs.targets import labels_at
from ..inputs.training import Training
from ..sampling.design import Design
from ..sampling.schemes import Balanced, Multinomial, Scheme
from ..sampling.units import Labels

HIGHEST_RATE = 2.0  # A row with this mean count is still out of 13.5% of the bags.


def choose_strata(strata: Labels, scheme: Scheme | None, training: Training) -> Labels:
    if strata is None and isinstance(scheme, Balanced) and isinstance(training.classes, np.ndarray):
        return labels_at(training.classes, training.targets)
    return strata


def refuse_idle_draw_weight(design: Design) -> None:
    is_varied = design.draw_weight is not None and np.ptp(design.draw_weight) > 0
    if is_varied and design.units.shares is None and design.given is None:
        raise ValueError(
            "draw_weight would do nothing, since it is constant in each stratum and strata keep their "
            "sizes. To draw some strata more often, use scheme=fastbag.Balanced()"
        )


def find_needed_rows(class_weight: ClassWeight, training: Training) -> Array | None:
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
