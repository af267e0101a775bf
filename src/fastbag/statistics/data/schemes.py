"""What each scheme allows an interval, and the designs from which no valid interval can come."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from fastbag_kernels.compiler.dtypes import Array, Floats

from ...inputs.labels import list_labels
from ...sampling.design import Design
from ...sampling.schemes import Balanced, Bayesian, Blocks, Multinomial, Poisson, Scheme, Subsample, Wild


def _shown_by_draws(n_units: Floats) -> Floats:
    return (n_units - 1) / n_units


def _shown_by_weights(n_units: Floats) -> Floats:
    return (n_units - 1) / (n_units + 1)


def _shown_in_varying_size(n_units: Floats) -> Floats:
    """Nearly all, since the small resamples of a segment make up for the rest."""
    return 1 - 1 / n_units**2


class SchemeRules(NamedTuple):
    refused: Mapping[str, str]  # The methods that it does not allow, each with the reason.
    # The share of their variance that resampling so many units shows: in a stratum, and at most in a segment.
    shown: Callable[[Floats], Floats] = _shown_by_draws
    shown_in_segment: Callable[[Floats], Floats] = _shown_in_varying_size
    replaces: bool = True  # Whether a unit may be drawn again.
    draws_blocks: bool = False  # Its unit is then a block of rows or groups, and their order matters.
    is_tapered: bool = False  # Whether rows near the ends of a series are drawn less often.
    # Whether results allow for few units. If None: with groups, strata or by.
    is_corrected: bool | None = None


_MULTINOMIAL = {"restricted": "only Wild() can impose a null"}
_OTHERS = _MULTINOMIAL | {
    "studentized": "the standard error of each resample is that of independent draws with replacement. "
    "Use Multinomial()"
}
_BLOCKS = _OTHERS | dict.fromkeys(
    ("BCa", "widened BCa"), 'its jackknife treats the rows as independent. Use "expanded"'
)
_WILD = dict.fromkeys(
    ("BC", "BCa", "widened BCa", "studentized"),
    'it takes "restricted", "percentile", "expanded", "basic" or "normal"',
)
_CIRCULAR = SchemeRules(_BLOCKS, draws_blocks=True, is_corrected=False)

# By the class of a scheme, and the kind of its blocks.
_RULES: dict[tuple[type, str | None], SchemeRules] = {
    (Multinomial, None): SchemeRules(_MULTINOMIAL),
    (Poisson, None): SchemeRules(_OTHERS),
    (Subsample, None): SchemeRules(_OTHERS, replaces=False),
    (Bayesian, None): SchemeRules(_OTHERS, _shown_by_weights, _shown_by_weights),
    (Blocks, "circular"): _CIRCULAR,
    (Blocks, "moving"): _CIRCULAR._replace(is_tapered=True),
    (Blocks, "stationary"): _CIRCULAR._replace(shown=_shown_by_weights),
    (Wild, None): SchemeRules(_WILD, is_corrected=True),
}


def rules_for(scheme: Scheme) -> SchemeRules:
    kind = scheme.kind if isinstance(scheme, Blocks) else None
    for base in type(scheme).__mro__:
        if (base, kind) in _RULES:
            return _RULES[base, kind]
    raise TypeError(f"scheme must be a scheme such as fastbag.Multinomial(), got {scheme!r}")


def unit_length(scheme: Scheme) -> float:
    """The rows or groups that are drawn as one."""
    return scheme.length if isinstance(scheme, Blocks) else 1


def name_unit(design: Design) -> str:
    return "row" if design.groups is None else "group"


def check_design(design: Design, is_excused: Array | None = None) -> None:
    """A stratum `is_excused` from holding two units if nothing that has an interval depends on it."""
    units, scheme, unit = design.units, design.scheme, name_unit(design)
    if units.n_copies < 2:
        raise ValueError("groups must hold at least 2 groups: every resample of one is the same")
    if units.strata is not None and units.stratum_totals.min() == 1:
        is_single = units.stratum_totals == 1
        if is_excused is not None:
            is_single &= ~is_excused
        if is_single.all():
            raise ValueError(
                f"strata leave nothing to resample: {_name_first(design, is_single)} and each other "
                f"holds a single {unit}"
            )
        if is_single.any():
            raise ValueError(
                f"{_name_first(design, is_single)} holds a single {unit}, so its variance cannot be "
                "estimated. Merge it with a similar stratum"
            )
    if isinstance(scheme, Balanced):
        raise ValueError(
            "Balanced gives no valid interval: it changes the strata's shares, and so what is estimated. Pass "
            "strata alone, and sample_weight to make them count equally"
        )
    if isinstance(scheme, Subsample):
        is_whole = design.sizes == units.stratum_totals
        if is_whole.all():
            raise ValueError(f"{scheme} draws everything, so every resample is the same")
        if is_whole.any():
            stratum = _name_first(design, is_whole)
            raise ValueError(f"{scheme} draws everything in {stratum}, so every resample of it is the same")
    if isinstance(scheme, Blocks) and 2 * scheme.length > units.stratum_sizes.min():
        series = "the series" if units.strata is None else "the shortest stratum"
        raise ValueError(
            f"Blocks' length must be at most half of the {units.stratum_sizes.min()} {unit}s in {series}, got "
            f"{scheme.length}: with longer blocks every resample is the same, or nearly"
        )


def _name_first(design: Design, of_strata: Array) -> str:
    assert design.units.stratum_labels is not None
    return f"the stratum {list_labels(design.units.stratum_labels[of_strata][:1])[0]!r}"
