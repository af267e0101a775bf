"""Replicates that another package has computed, from data that fastbag never sees."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Floats
from fastbag_kernels.statistics.summaries import write_influences

from ...inputs.rows import as_floats
from ...sampling.schemes import Multinomial
from ..data.layout import UNLIMITED, OutputLayout, label_last_axis
from ..plan.resampling import Resampling
from .corrections import MANY_DEGREES
from .jackknife import Influence, find_acceleration
from .replicates import Replicates


def _read_draws(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """With a row for each output."""
    values = as_floats(name, values)
    if values.ndim == 0 or values.shape[:-1] != shape or values.shape[-1] < 2:
        raise ValueError(
            f"{name} must have the estimate's shape {shape} and then an axis of at least 2, got {values.shape}"
        )
    return values.reshape(-1, values.shape[-1]).copy()


def _lay_out(shape: tuple[int, ...], names: Sequence[str] | str | None) -> OutputLayout:
    if names is None:
        return OutputLayout(tuple(label_last_axis(shape, None)), ("statistic",), (UNLIMITED,))
    labels = [names] if isinstance(names, str) else names
    n_needed = shape[-1] if shape else 1
    if not np.iterable(labels) or len(labels := list(map(str, labels))) != n_needed:
        raise ValueError(
            f"names must have {n_needed} entries, as the estimate's last axis has, got {names!r}"
        )
    statistic = "statistic" if shape else labels[0]
    return OutputLayout(tuple(label_last_axis(shape, labels)), (statistic,), (UNLIMITED,))


def _accelerate(estimate: Floats, left_out: Floats) -> Floats:
    ones, bounds = np.ones(left_out.shape[1]), np.array([0, left_out.shape[1]])
    moments, shares = np.empty((2, len(estimate))), np.empty((len(estimate), 1))
    write_influences(moments, shares, left_out, estimate, ones, ones, bounds, np.array([0, 1]))
    return find_acceleration([Influence(moments[0], moments[1], shares)])


def read_replicates(
    estimate: ArrayLike, values: ArrayLike, jackknife: ArrayLike | None, names: Sequence[str] | str | None
) -> tuple[Replicates, str]:
    """They are taken for an ordinary bootstrap of one sample. Also returns the default method."""
    estimate = as_floats("estimate", estimate)
    if not (estimate.size and np.isfinite(estimate).all()):
        raise ValueError(f"estimate must hold finite numbers, got {estimate}")
    shape, estimate = estimate.shape, estimate.flatten()
    resampling = Resampling(Multinomial(), "row", np.inf, is_by_segment=False, is_corrected=False)
    replicates = Replicates(
        _lay_out(shape, names), resampling, estimate, _read_draws("replicates", values, shape)
    )
    if jackknife is None:
        return replicates, "BC"
    left_out = _read_draws("jackknife", jackknife, shape)
    if not np.isfinite(left_out).all():
        raise ValueError("jackknife must hold finite numbers")
    degrees = left_out.shape[1] - 1
    replicates.resampling = resampling._replace(degrees=degrees)
    replicates.acceleration = _accelerate(estimate, left_out)
    replicates.corrections = np.tile([(degrees + 1) / degrees, degrees], (len(estimate), 1))
    return replicates, "widened BCa" if degrees < MANY_DEGREES else "BCa"
