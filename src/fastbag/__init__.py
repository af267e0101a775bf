"""Fast, exact bootstrap, bagging and random forests. Only the names exported here are public."""

from . import jit
from .sampling.draws import counts, indices, iter_counts, oob_probability
from .sampling.schemes import Bayesian, Blocks, Multinomial, Poisson, Subsample
from .version import __version__

__all__ = [
    "Bayesian",
    "Blocks",
    "Multinomial",
    "Poisson",
    "Subsample",
    "__version__",
    "counts",
    "indices",
    "iter_counts",
    "jit",
    "oob_probability",
]
