"""Forests that choose their own kinds of tree, shrinkage, size and stages."""

from dataclasses import KW_ONLY
from functools import partial
from typing import ClassVar, Self

from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Floats

from ..docstrings import documented, entries
from ..ensembles.bags import design_bags
from ..ensembles.builder import require_safe_sums
from ..ensembles.out_of_bag import ScoreArgument, read_oob_score
from ..ensembles.record import Record, describe_fit
from ..ensembles.self_tuning import SelfTuningFit
from ..ensembles.settings import EnsembleSettings
from ..ensembles.state import EnsembleState
from ..inputs.class_weights import ClassWeight
from ..inputs.features import CategoricalFeatures
from ..inputs.parameters import RandomState
from ..inputs.rows import check_alignment
from ..inputs.training import Training
from ..inspection.summary import describe_choices, summarise
from ..sampling.schemes import Scheme
from ..trees.monotonic import MonotonicConstraints
from .attributes import Fitted
from .forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    Forest,
    RandomForestClassifier,
    RandomForestRegressor,
)
from .glossary import ARGUMENTS, ATTRIBUTES, CLASSIFICATION, ENSEMBLE, TREE
from .parameters import declared_parameters, parameters
from .resampled import ResampledModel, oob_outputs
from .tasks import Classifier, Regressor

SELF_TUNING = entries("""
    oob_score : bool, str, metric or callable, default True
        What `oob_score_` measures: a metric such as "auc", or a function of ``(y_true, y_pred)``. Out-of-bag
        results are always there, and no choice depends on this.
    n_estimators_ : int
        The number of trees in all.
    """)


def _record(state: EnsembleState) -> Record:
    return {**state.record, "choices": state.list_origins().records}


@parameters
class AutoForest(ResampledModel):
    _: KW_ONLY
    categorical_features: CategoricalFeatures = "from_dtype"
    monotonic_cst: MonotonicConstraints = None
    date_parts: bool | None = None
    scheme: Scheme | None = None
    oob_score: ScoreArgument = True
    notes: object = None
    random_state: RandomState = None
    n_jobs: int | None = None
    progress: bool | None = None

    _forests: ClassVar[dict[str, type[Forest]]]  # By splitter.
    _tunes_itself = True

    record_ = Fitted[Record](_record)

    def _resolve_kind(
        self, training: Training, splitter: str, max_features: int, leaf: int
    ) -> EnsembleSettings:
        forest = self._forests[splitter](bootstrap=True, max_features=max_features, min_samples_leaf=leaf)
        return forest.set_params(**declared_parameters(self))._resolve(training)

    @documented(ARGUMENTS)
    def fit(
        self,
        X: object,
        y: object,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        strata: ArrayLike | None = None,
        draw_weight: ArrayLike | None = None,
        counts: ArrayLike | None = None,
    ) -> Self:
        """Grow the trees, and make every choice by the rows that their bags leave out.

        Pass `groups` if there are several rows for each subject and you will predict for new subjects, or the
        choices will suit subjects that the model has seen. A fit that fails leaves the model as it was.

        Parameters
        ----------
        {X, y, sample_weight, groups, strata, draw_weight, counts}

        Returns
        -------
        self
            The fitted model.

        Raises
        ------
        ValueError
            If the data or a parameter has a value that cannot be used, or the bags leave no row out.
        {TypeError}

        Warns
        -----
        CoverageWarning
            If many rows were in every bag.
        """
        check_alignment(X, groups=groups, strata=strata, draw_weight=draw_weight)
        training, given = self._read_training(X, y, sample_weight), declared_parameters(self)
        if training.table.n_rows == 1:
            raise ValueError("X has one sample, but a self-tuning forest needs rows to leave out of bag")
        require_safe_sums(training)
        oob_score = read_oob_score(self.oob_score, training)
        training, design = design_bags(
            self.scheme,
            given.get("class_weight"),
            training,
            strata,
            groups=groups,
            draw_weight=draw_weight,
            counts=counts,
            random_state=self.random_state,
        )
        design.require_out_of_bag(type(self).__name__)
        settings = given | self.get_params(deep=False)
        record = describe_fit(type(self).__name__, settings, training, design, self.n_jobs)
        fit = SelfTuningFit(
            partial(self._resolve_kind, training), training, design, self.n_jobs, self.progress
        )
        return self._set_state(fit.run(record, oob_score))

    def __repr__(self) -> str:
        if not isinstance(state := self._state, EnsembleState):
            return super().__repr__()
        return super().__repr__() + describe_choices(state, self.oob_score)

    def _repr_html_(self) -> str:
        return summarise(super().__repr__(), self._state, self.oob_score)


@documented(ENSEMBLE, TREE, ATTRIBUTES, SELF_TUNING)
@parameters
class AutoForestRegressor(Regressor, AutoForest):
    """A forest that tunes itself, to predict numbers. No parameter needs setting.

    By their out-of-bag error it chooses a mixture of kinds of tree, their shrinkage and their number. It then
    adds stages that are fitted to the residuals, if they help. Printing it shows what it chose, and so does
    ``record_["choices"]``.

    Parameters
    ----------
    {categorical_features, monotonic_cst, date_parts, scheme, oob_score, notes, random_state, n_jobs, progress}

    Attributes
    ----------
    {oob_prediction_, oob_score_, oob_error_, oob_votes_, oob_coverage_, feature_importances_, n_estimators_}
    {expected_value_, n_features_in_, feature_names_in_, encoded_names_, categories_, n_outputs_, seed_, record_}

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> X = np.random.default_rng(0).random((500, 3))
    >>> model = fb.AutoForestRegressor(random_state=0).fit(X, 10 * X[:, 0] + 4 * X[:, 1])
    >>> model.predict([[0.3, 0.5, 0.5]]).round(), model.oob_score_ > 0.99
    (array([5.]), True)
    """

    _forests: ClassVar[dict[str, type[Forest]]] = {
        "best": RandomForestRegressor,
        "random": ExtraTreesRegressor,
    }

    oob_prediction_ = Fitted[Floats](oob_outputs)


@documented(ENSEMBLE, TREE, CLASSIFICATION, ATTRIBUTES, SELF_TUNING)
@parameters
class AutoForestClassifier(Classifier, AutoForest):
    """A forest that tunes itself, to predict classes and their probabilities. No parameter needs setting.

    By their out-of-bag Brier score it chooses a mixture of kinds of tree, their shrinkage and their number. There
    is always some shrinkage, so no class is given a probability of 0 or 1. Printing it shows what it chose, and so
    does ``record_["choices"]``.

    Parameters
    ----------
    {categorical_features, monotonic_cst, date_parts, scheme, oob_score, notes, random_state, n_jobs, progress}
    {class_weight}

    Attributes
    ----------
    {classes_, n_classes_, oob_decision_function_}
    {oob_score_, oob_error_, oob_votes_, oob_coverage_, feature_importances_, n_estimators_}
    {expected_value_, n_features_in_, feature_names_in_, encoded_names_, categories_, n_outputs_, seed_, record_}

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> X = np.random.default_rng(0).random((500, 3))
    >>> y = np.where(X[:, 0] > X[:, 1], "won", "lost")
    >>> model = fb.AutoForestClassifier(random_state=0).fit(X, y)
    >>> model.predict([[0.9, 0.2, 0.5]]).tolist(), model.oob_score_ > 0.9
    (['won'], True)
    """

    _: KW_ONLY
    class_weight: ClassWeight = None

    _forests: ClassVar[dict[str, type[Forest]]] = {
        "best": RandomForestClassifier,
        "random": ExtraTreesClassifier,
    }

    oob_decision_function_ = Fitted[Floats](oob_outputs)
