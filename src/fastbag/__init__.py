"""Fast, exact bootstrap, bagging and random forests. Only the names exported here are public."""

from . import jit
from .ensembles.bagging import BaggingClassifier, BaggingRegressor
from .ensembles.forests import RandomForestClassifier, RandomForestRegressor
from .ensembles.out_of_bag import CoverageWarning
from .estimator import NotFittedError
from .foreign.committee import MemberError
from .sampling.draws import counts, indices, iter_counts, oob_probability
from .sampling.schemes import Bayesian, Blocks, Multinomial, Poisson, Subsample
from .statistics.calls import bootstrap, compare
from .statistics.catalogue import quantile, trimmed_mean, weighted
from .statistics.result import BootstrapResult, ConfidenceInterval, UndefinedReplicatesWarning
from .trees.estimators import DecisionTreeClassifier, DecisionTreeRegressor, StumpClassifier, StumpRegressor
from .version import __version__

__all__ = [
    "BaggingClassifier",
    "BaggingRegressor",
    "Bayesian",
    "Blocks",
    "BootstrapResult",
    "ConfidenceInterval",
    "CoverageWarning",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "MemberError",
    "Multinomial",
    "NotFittedError",
    "Poisson",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "StumpClassifier",
    "StumpRegressor",
    "Subsample",
    "UndefinedReplicatesWarning",
    "__version__",
    "bootstrap",
    "compare",
    "counts",
    "indices",
    "iter_counts",
    "jit",
    "oob_probability",
    "quantile",
    "trimmed_mean",
    "weighted",
]
