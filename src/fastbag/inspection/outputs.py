"""What a model's outputs are called in explanations."""

from ..ensembles.state import ModelState


def name_outputs(state: ModelState) -> tuple[str, ...]:
    """One name for each predicted value, or for each class of each column of y."""
    if state.is_survival:
        return ("risk score",)
    if state.classes is None:
        return tuple(f"y{target}" for target in range(state.n_targets)) if state.n_targets > 1 else ("y",)
    if not isinstance(state.classes, list):
        return tuple(map(str, state.classes))
    return tuple(f"y{target} = {label!s}" for target, labels in enumerate(state.classes) for label in labels)
