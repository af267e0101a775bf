"""A model as a short table of HTML, for notebooks."""

from collections.abc import Iterator
from dataclasses import replace
from html import escape

import numpy as np

from ..ensembles.out_of_bag import ScoreArgument
from ..ensembles.state import EnsembleState, ModelState
from ..metrics.choosing import name_of, named_metric
from ..tables import format_table
from ..trees.fitted import FittedTrees
from .leading import share_gains_beyond_chance
from .outputs import name_outputs

MOST_LISTED, LEAST_SHARE = 5, 0.0025
LONGEST_NAME, LONGEST_TITLE = 60, 400
BAR_EMS = 10
# Notebooks hand text between dollar signs to MathJax, unless one of these classes forbids it.
NO_MATHEMATICS = "tex2jax_ignore mathjax_ignore"
CHOICES = "stage", "n_trees", "splitter", "max_features", "min_samples_leaf", "shrinkage", "step"
LEFT = 'style="text-align:left"'


def summarise(title: str, state: ModelState | None, oob_score: ScoreArgument) -> str:
    facts = [("State", "not fitted")] if state is None else list(_list_facts(state, oob_score))
    rows = [f"<tr><th {LEFT}>{name}</th><td {LEFT} colspan=2>{text}</td></tr>" for name, text in facts]
    if state is not None and isinstance(state.members, FittedTrees) and len(state.members):
        rows += _list_leading_features(state)
    heading = f"<code>{_as_text(title, LONGEST_TITLE)}</code>"
    return f'<div class="{NO_MATHEMATICS}">{heading}<table>{"".join(rows)}</table></div>'


def describe_choices(state: EnsembleState, oob_score: ScoreArgument) -> str:
    """The lines that follow the name of a self-tuning forest."""
    score = state.out_of_bag.score if state.out_of_bag is not None else np.nan
    return f": out-of-bag {_name_score(state, oob_score)} {score:.4g}\n" + format_table(
        [CHOICES, *_list_choices(state)]
    )


def _list_choices(state: EnsembleState) -> list[tuple[object, ...]]:
    records = (record for record in state.list_origins().records if "stage" in record)
    return [tuple(record[name] for name in CHOICES) for record in records]


def _as_text(text: str, longest: int = LONGEST_NAME) -> str:
    return escape(text if len(text) <= longest else text[: longest - 1] + "…")


def _count(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def _list_facts(state: ModelState, oob_score: ScoreArgument) -> Iterator[tuple[str, str]]:
    """Pairs of HTML."""
    ensemble = state if isinstance(state, EnsembleState) else None
    sizes = [_count(state.schema.n_features, "feature")]
    if ensemble is not None and ensemble.design is not None:
        sizes.insert(0, _count(ensemble.design.n_rows, "row"))
    if state.n_targets > 1:
        sizes.append(_count(state.n_targets, "output"))
    yield "Fitted on", ", ".join(sizes)
    if isinstance(state.classes, np.ndarray):
        names, n_more = name_outputs(state)[:MOST_LISTED], len(state.classes) - MOST_LISTED
        yield "Classes", ", ".join(map(_as_text, names)) + f" and {n_more:,} more" * (n_more > 0)
    if isinstance(forest := state.members, FittedTrees) and len(forest):
        depth = forest.depth
        leaves = _count(forest.n_leaves, "leaf", "leaves")
        yield "Size", f"{_count(len(forest), 'tree')}, {leaves}, depth {depth:,}"
    elif ensemble is not None:
        members = f"{ensemble.n_members:,} × {_as_text(type(ensemble.estimator).__name__)}"
        yield "Size", members + ", not kept" * (not len(state.members))
    for choice in [] if ensemble is None else _list_choices(ensemble):
        pairs = zip(CHOICES[1:], choice[1:], strict=True)
        yield f"Stage {escape(str(choice[0]))}", escape(", ".join(f"{name} {value}" for name, value in pairs))
    if ensemble is not None and ensemble.out_of_bag is not None:
        yield f"Out-of-bag {_as_text(_name_score(state, oob_score))}", f"{ensemble.out_of_bag.score:.4g}"


def _name_score(state: ModelState, oob_score: ScoreArgument) -> str:
    if isinstance(oob_score, bool | np.bool_):
        return "Harrell's C" if state.is_survival else "R²" if state.classes is None else "accuracy"
    metric = None if callable(oob_score) or name_of(oob_score) is None else named_metric(oob_score)
    if metric is None:
        return "score"
    if not isinstance(state.classes, np.ndarray):
        return metric.title
    # An older release let the alphabet choose the positive class for any metric.
    return replace(metric, needs_order=False).naming_positive(state.classes).title


def _list_leading_features(state: ModelState) -> list[str]:
    shares, names = share_gains_beyond_chance(state), state.schema.list_names()
    leading = [
        feature
        for feature in np.argsort(-shares, kind="stable")[:MOST_LISTED]
        if shares[feature] >= LEAST_SHARE
    ]
    rows = [
        f"<tr><th {LEFT} colspan=3>Leading features, by the impurity that they remove beyond chance</th></tr>"
    ]
    for feature in leading:
        width = BAR_EMS * shares[feature] / shares[leading[0]]
        bar = f'<div style="width:{width:.2f}em;height:0.8em;background:#1f77b4"></div>'
        name = _as_text(names[feature])
        rows.append(f"<tr><td {LEFT}>{name}</td><td {LEFT}>{shares[feature]:.1%}</td><td>{bar}</td></tr>")
    return rows if leading else []
