"""The .632 rules of Efron (1983) and of Efron and Tibshirani (1997)."""

from ..docstrings import documented, entries
from ..inputs.parameters import check_real

INCLUSION = 0.632

_ERRORS = entries("""
    apparent : float
        The error of the model on the rows that it was fitted on.
    loo_bootstrap : float
        The leave-one-out bootstrap error, which is measured on the rows that each resample leaves out.
    inclusion : float, default=0.632
        The chance that a resample includes a given row. Change it if resamples are not of full size.
    """)


@documented(_ERRORS)
def point632(apparent: float, loo_bootstrap: float, *, inclusion: float = INCLUSION) -> float:
    """Blend two estimates of prediction error by the .632 rule of Efron (1983).

    The apparent error is too small, and the leave-one-out bootstrap error is a little too large. The rule takes
    0.368 of the first and 0.632 of the second.

    Parameters
    ----------
    {apparent, loo_bootstrap, inclusion}

    Returns
    -------
    float
        The .632 estimate.

    Raises
    ------
    ValueError
        If an error is not finite, or ``inclusion`` is not between 0 and 1.
    TypeError
        If an argument is not a number.

    Examples
    --------
    >>> import fastbag as fb
    >>> round(fb.point632(0.1, 0.3), 4)
    0.2264
    """
    inclusion = check_real("inclusion", inclusion, low=0, high=1)
    apparent, loo_bootstrap = check_real("apparent", apparent), check_real("loo_bootstrap", loo_bootstrap)
    return (1 - inclusion) * apparent + inclusion * loo_bootstrap


def overfitting_rate(apparent: float, loo_bootstrap: float, no_information: float) -> float:
    """How far the error out of bag has gone from the apparent error to that of no information: 0 to 1."""
    capped = min(loo_bootstrap, no_information)
    return (capped - apparent) / (no_information - apparent) if capped > apparent else 0.0


@documented(_ERRORS)
def point632plus(
    apparent: float, loo_bootstrap: float, no_information: float, *, inclusion: float = INCLUSION
) -> float:
    """Blend estimates of prediction error by the .632+ rule of Efron and Tibshirani (1997).

    It is `point632`, moved towards the leave-one-out bootstrap error as far as the learner overfits. The arguments
    are errors, for which less is better.

    Parameters
    ----------
    {apparent, loo_bootstrap}
    no_information : float
        The error if predictions were paired with targets at random.
    {inclusion}

    Returns
    -------
    float
        The .632+ estimate.

    Raises
    ------
    ValueError
        If an error is not finite, or ``inclusion`` is not between 0 and 1.
    TypeError
        If an argument is not a number.

    Examples
    --------
    >>> import fastbag as fb
    >>> round(fb.point632plus(0.1, 0.3, 0.5), 6)
    0.254902
    """
    blend = point632(apparent, loo_bootstrap, inclusion=inclusion)
    rate = overfitting_rate(apparent, loo_bootstrap, check_real("no_information", no_information))
    if rate == 0 or inclusion == 0:
        return blend
    exclusion, gap = 1 - inclusion, min(loo_bootstrap, no_information) - apparent
    return blend + gap * exclusion * inclusion * rate / (1 - exclusion * rate)


def size_corrected(score: float, no_information: float, excess: float) -> float:
    """A score of at most 1 from rows so few that chance is `excess` above `no_information`, on the scale of many."""
    room = 1 - no_information - excess
    return max(1 - (1 - score) * (1 - no_information) / room, 0.0) if room > 0 else score
