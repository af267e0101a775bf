"""Why a statistic can be undefined, found from the name that a result gives it."""

from collections.abc import Iterable

from ...metrics.losses import Metric
from ...metrics.registry import BY_NAME, BY_SKLEARN_NAME

_CAUSES = {
    "logistic": "the columns split the classes perfectly on some rows (separation), a column is a combination of the "
    "others, or a class has no rows",
    "ols": "a column is a combination of the others or of absorbed ones, as is a dummy that is never 1, or "
    "one of a full set beside the intercept",
}


def _bare_name(name: str) -> str:
    """Without the contrast before it, and the options after it."""
    return name.partition("(")[0].rpartition(" ")[2]


def _find_metric(name: str) -> Metric | None:
    return BY_NAME.get(_bare_name(name)) or BY_SKLEARN_NAME.get(_bare_name(name))


def explain_undefined(names: Iterable[str]) -> str:
    """A sentence for each of these statistics whose cause is known, each after a space."""
    sentences = {}
    for name in names:
        metric, bare = _find_metric(name), _bare_name(name)
        cause = _CAUSES.get(bare) if metric is None else metric.undefined
        if cause:
            sentences[bare] = f' "{bare}" is undefined when {cause}.'
    return "".join(sentences.values())


def advise_on_undefined(names: Iterable[str]) -> str:
    """What to do about statistics that are undefined on some resamples."""
    names = list(names)
    metrics = [
        metric for metric in map(_find_metric, names) if metric is not None and metric.ignores_prevalence
    ]
    weighs_classes = any(
        f"average={average!r}" in name for name in names for average in ("weighted", "micro")
    )
    if len(metrics) == len(names) and not weighs_classes:
        titles = " or the ".join(dict.fromkeys(metric.title for metric in metrics))
        reason = f"every resample then holds every class, and their shares do not affect the {titles}"
        return f"Pass the labels as strata=: {reason}"
    if {"calibration_slope"} == set(map(_bare_name, names)):
        return (
            "Separation makes the slope infinite, so its interval is too narrow without those. Use more rows"
        )
    if {"ols", "logistic"}.issuperset(map(_bare_name, names)):
        return "Those lack the few rows of a rare category or class. Merge rare categories, or use more rows"
    return (
        "It rests on a few rows that those lack, so its interval is rough until you have more such rows. "
        "Stratifying by class would make it too narrow, unless it ignores the classes' shares, as recall does"
    )
