"""Fast, exact bootstrap, bagging and random forests. Only the names exported here are public."""

from . import jit, plot
from .diagnostics.baselines import BaselineComparison, compare_baselines
from .diagnostics.seeds import SeedStability, seed_stability
from .diagnostics.selection import FeatureSelection, select_features
from .diagnostics.tuning import Tuning, tune
from .diagnostics.variance import BiasVariance, bias_variance, variance_of_average
from .ensembles.out_of_bag import CoverageWarning
from .estimators.bagging import BaggingClassifier, BaggingRegressor
from .estimators.distillation import Distillation
from .estimators.errors import NotFittedError
from .estimators.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from .estimators.graphviz import export_graphviz
from .estimators.loading import load
from .estimators.merging import merge
from .estimators.self_tuning import AutoForestClassifier, AutoForestRegressor
from .estimators.survival import RandomSurvivalForest, SurvivalTree
from .estimators.trees import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
    StumpClassifier,
    StumpRegressor,
    export_text,
)
from .evaluation.folds import CrossValidation, cross_validate_error
from .evaluation.formulas import point632, point632plus
from .evaluation.report import ValidationReport
from .evaluation.resampling import prediction_error
from .evaluation.result import PredictionError
from .foreign.fitted import MemberError
from .inspection.partial_dependence import PartialDependence
from .inspection.permutation import PermutationImportance
from .inspection.pruning_path import PruningPath
from .inspection.structure import TreeStructure
from .metrics.choosing import metric
from .pickling import _unpickle  # noqa: F401  # Pickles of results name it here.
from .sampling.block_length import block_length
from .sampling.draws import counts, indices, iter_counts, oob_probability
from .sampling.schemes import Balanced, Bayesian, Blocks, Multinomial, Poisson, Subsample, Wild
from .statistics.builtin.curves import calibration_curve, precision_recall_curve, roc_curve
from .statistics.builtin.order import quantile, trimmed_mean
from .statistics.builtin.regression import ols
from .statistics.calls import bootstrap, compare
from .statistics.functions.compiled import weighted
from .statistics.permutation.call import permutation_test
from .statistics.permutation.result import PermutationTestResult
from .statistics.result import BootstrapResult, ConfidenceInterval, UndefinedReplicatesWarning
from .storage.file import ModelFileError
from .uncertainty.jackknife import FewMembersWarning
from .version import __version__

__all__ = [
    "AutoForestClassifier",
    "AutoForestRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "Balanced",
    "BaselineComparison",
    "Bayesian",
    "BiasVariance",
    "Blocks",
    "BootstrapResult",
    "ConfidenceInterval",
    "CoverageWarning",
    "CrossValidation",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "Distillation",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "FeatureSelection",
    "FewMembersWarning",
    "MemberError",
    "ModelFileError",
    "Multinomial",
    "NotFittedError",
    "PartialDependence",
    "PermutationImportance",
    "PermutationTestResult",
    "Poisson",
    "PredictionError",
    "PruningPath",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RandomSurvivalForest",
    "SeedStability",
    "StumpClassifier",
    "StumpRegressor",
    "Subsample",
    "SurvivalTree",
    "TreeStructure",
    "Tuning",
    "UndefinedReplicatesWarning",
    "ValidationReport",
    "Wild",
    "__version__",
    "bias_variance",
    "block_length",
    "bootstrap",
    "calibration_curve",
    "compare",
    "compare_baselines",
    "counts",
    "cross_validate_error",
    "export_graphviz",
    "export_text",
    "indices",
    "iter_counts",
    "jit",
    "load",
    "merge",
    "metric",
    "ols",
    "oob_probability",
    "permutation_test",
    "plot",
    "point632",
    "point632plus",
    "precision_recall_curve",
    "prediction_error",
    "quantile",
    "roc_curve",
    "seed_stability",
    "select_features",
    "trimmed_mean",
    "tune",
    "variance_of_average",
    "weighted",
]
