"""Keeps every name importable that a pickle of an earlier release may hold."""

import importlib
import sys
from types import ModuleType

import numpy as np

from ..estimators.loading import MODELS
from ..evaluation.result import Caveat
from ..foreign.fitted import FittedEstimators, Member
from .format import KINDS

# What older pickles name, by module. A class that is still there must go on taking its old contents.
NAMES = {
    "fastbag.diagnostics.baselines": "BaselineComparison Contrast",
    "fastbag.diagnostics.seeds": "SeedStability",
    "fastbag.diagnostics.tuning": "Tuning",
    "fastbag.diagnostics.variance": "BiasVariance",
    "fastbag.ensembles.bagging": "BaggingClassifier BaggingRegressor",
    "fastbag.ensembles.distillation": "Distillation",
    "fastbag.ensembles.forests": "RandomForestClassifier RandomForestRegressor",
    "fastbag.ensembles.state": "ModelState",
    "fastbag.estimators.distillation": "Distillation",
    "fastbag.evaluation.folds": "CrossValidation",
    "fastbag.evaluation.report": "Finding PredictionError ValidationReport",
    "fastbag.evaluation.result": "Caveat PredictionError",
    "fastbag.foreign.committee": "Committee Member",
    "fastbag.inputs.columns": "Column",
    "fastbag.inputs.features": "Schema",
    "fastbag.inspection.categories": "LeftCategories Thresholds",
    "fastbag.inspection.partial_dependence": "PartialDependence",
    "fastbag.inspection.permutation": "PermutationImportance",
    "fastbag.inspection.pruning_path": "PruningPath",
    "fastbag.inspection.structure": "TreeStructure",
    "fastbag.metrics.confusion": (
        "ClassScore TableScore TableSums balanced_accuracy cohens_kappa f1 matthews_correlation precision "
        "recall specificity"
    ),
    "fastbag.metrics.formulas": "root_of_ratio",
    "fastbag.metrics.logistic": "LogisticModel",
    "fastbag.metrics.options": "MetricOptions",
    "fastbag.metrics.scores": "RankingScore",
    "fastbag.sampling.design": "Design",
    "fastbag.sampling.schemes": "Balanced Bayesian Blocks Multinomial Poisson Subsample Wild",
    "fastbag.sampling.units": "Units",
    "fastbag.statistics.cells": "_CellDesign",
    "fastbag.statistics.corrections": "Correction",
    "fastbag.statistics.curve_terms": "Calibration PrecisionRecall Roc",
    "fastbag.statistics.derived": "DerivedPlan",
    "fastbag.statistics.least_squares": "LeastSquares _coefficients",
    "fastbag.statistics.logistic": "LogisticTerm",
    "fastbag.statistics.metrics": "RankingTerm _AverageTerm _ScatteredSums _average _of_rows _of_table",
    "fastbag.statistics.moments": (
        "Moments _correlation _determination _deviation _ignoring_total _mean _ratio _sum _variance"
    ),
    "fastbag.statistics.names": "Axis",
    "fastbag.statistics.order": "OrderStatistic Window",
    "fastbag.statistics.plan": "BootstrapPlan Plan",
    "fastbag.statistics.rank_correlation": "Spearman",
    "fastbag.statistics.ranking": "Auc AveragePrecision",
    "fastbag.statistics.replicates": "Replicates",
    "fastbag.statistics.result": "BootstrapResult ConfidenceInterval Evidence",
    "fastbag.statistics.samples": "Column DataColumn Sample",
    "fastbag.statistics.sandwich": "Sandwich",
    "fastbag.statistics.segment_passes": "SegmentFits SegmentRankings SegmentSums SegmentWindows",
    "fastbag.statistics.segment_terms": "EachSegment Part _PartDesign",
    "fastbag.statistics.segments": "Cells",
    "fastbag.statistics.wild": "WildFits WildRegression WildTest",
    "fastbag.statistics.wild_replicates": "WildReplicates _AdmittedWild",
    "fastbag.trees.estimators": "DecisionTreeClassifier DecisionTreeRegressor StumpClassifier StumpRegressor",
    "fastbag.trees.fitted": "FittedTree FittedTrees",
    "fastbag_kernels.sampling.bayesian": "BayesianSampler",
    "fastbag_kernels.sampling.binomial_tables": "TableSampler",
    "fastbag_kernels.sampling.blocks": "BlocksSampler",
    "fastbag_kernels.sampling.frequencies": "BinomialSampler GammaSampler HypergeometricSampler PoissonSumSampler",
    "fastbag_kernels.sampling.multinomial": "MultinomialSampler PoissonSampler",
    "fastbag_kernels.sampling.sampler": "Given GivenSampler",
    "fastbag_kernels.sampling.subsample": "SubsampleSampler",
    "fastbag_kernels.sampling.weighted": "WeightedSampler",
    "fastbag_kernels.statistics.logistic": "LogisticRows LogisticSolver",
    "fastbag_kernels.statistics.order": "SortedRows",
    "fastbag_kernels.statistics.rank_correlation": "RankedPairs",
    "fastbag_kernels.statistics.ranking": "RankedClass Ranking",
    "fastbag_kernels.statistics.segments": "RankedSegments SortedSegments",
}
# These are restored only when `fastbag.dask` is imported, as such a pickle does.
DASK_NAMES = {"fastbag.dask.arrays": "_ChunkedReplicates", "fastbag.dask.chunked": "_ChunkedEvidence"}
SUCCESSORS: dict[str, type] = {
    **MODELS,
    **{name: kind.type for name, kind in KINDS.items()},
    "Committee": FittedEstimators,
    "Member": Member,
    "Finding": Caveat,
    "Thresholds": np.ndarray,
}


class Inert:
    """Stands for a class or a function that is gone. It holds what was pickled, and any other attribute is None."""

    items: tuple[object, ...]  # Those of a named tuple.

    def __new__(cls, *items: object) -> "Inert":
        self = super().__new__(cls)
        self.items = items
        return self

    def __getattr__(self, name: str) -> None:
        if name.startswith("__"):  # `pickle` looks for `__setstate__`.
            raise AttributeError(name)


def restore_names(by_module: dict[str, str]) -> None:
    for path, names in by_module.items():
        try:
            module = importlib.import_module(path)
        except ModuleNotFoundError:
            module = sys.modules[path] = ModuleType(path)
        for name in names.split():
            vars(module).setdefault(name, SUCCESSORS.get(name, Inert))
