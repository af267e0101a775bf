"""The .632 rules of Efron (1983) and of Efron and Tibshirani (1997)."""

from ..inputs.parameters import check_real

INCLUSION = 0.632


def point632(apparent: float, loo_bootstrap: float, *, inclusion: float = INCLUSION) -> float:
    """0.368 of the apparent error plus 0.632 of the leave-one-out bootstrap error.

    `inclusion` replaces 0.632 where resamples have another chance of including a row.

    >>> round(point632(0.1, 0.3), 4)
    0.2264
    """
    inclusion = check_real("inclusion", inclusion, low=0, high=1)
    return (1 - inclusion) * check_real("apparent", apparent) + inclusion * check_real(
        "loo_bootstrap", loo_bootstrap
    )


def overfitting_rate(apparent: float, loo_bootstrap: float, no_information: float) -> float:
    """How far the error out of bag has gone from the apparent error to that of no information: 0 to 1."""
    capped = min(loo_bootstrap, no_information)
    return (capped - apparent) / (no_information - apparent) if capped > apparent else 0.0


def point632plus(
    apparent: float, loo_bootstrap: float, no_information: float, *, inclusion: float = INCLUSION
) -> float:
    """`point632`, moved towards the leave-one-out bootstrap error as far as the learner overfits.

    >>> round(point632plus(0.1, 0.3, 0.5), 6)
    0.254902
    """
    plain = point632(apparent, loo_bootstrap, inclusion=inclusion)
    rate = overfitting_rate(apparent, loo_bootstrap, check_real("no_information", no_information))
    if rate == 0 or inclusion == 0:
        return plain
    exclusion = 1 - inclusion
    return plain + (min(loo_bootstrap, no_information) - apparent) * exclusion * inclusion * rate / (
        1 - exclusion * rate
    )


def size_corrected(score: float, no_information: float, excess: float) -> float:
    """A score of at most 1 from rows so few that chance is `excess` above `no_information`, on the scale of many."""
    room = 1 - no_information - excess
    return max(1 - (1 - score) * (1 - no_information) / room, 0.0) if room > 0 else score
