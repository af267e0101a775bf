"""Pictures of results. Each function draws on a Matplotlib `ax`, by default a new one, and returns it."""

from .curves import curve
from .dependence import partial_dependence
from .diagnostics import baselines, seed_stability, tuning, variance_law
from .ensembles import oob_curve, votes
from .errors import error_estimates
from .importance import permutation_importance
from .intervals import bootstrap_distribution
from .survival import survival_curves
from .trees import tree

__all__ = [
    "baselines",
    "bootstrap_distribution",
    "curve",
    "error_estimates",
    "oob_curve",
    "partial_dependence",
    "permutation_importance",
    "seed_stability",
    "survival_curves",
    "tree",
    "tuning",
    "variance_law",
    "votes",
]
