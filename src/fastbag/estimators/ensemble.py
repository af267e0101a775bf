"""The one ensemble behind forests and bagging."""

from collections.abc import Iterator
from dataclasses import KW_ONLY
from typing import Any, Self, SupportsIndex, cast

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints

from ..docstrings import documented
from ..ensembles import prediction
from ..ensembles.bags import design_bags, resolve_scheme
from ..ensembles.builder import fit_ensemble
from ..ensembles.combining import select_members
from ..ensembles.out_of_bag import ScoreArgument, read_oob_score
from ..ensembles.record import Record, describe_fit
from ..ensembles.settings import EnsembleSettings, add_shrinkage, count_members
from ..ensembles.state import EnsembleState, ModelState, once_per_state
from ..foreign.conventions import clone
from ..foreign.fitted import FittedEstimators
from ..inputs.parameters import GENERATORS, RandomState, check_choice, check_flag, check_integer, is_integer
from ..inputs.rows import check_alignment
from ..inputs.training import Training
from ..metrics.losses import LossArgument
from ..parallel.executor import pop_executor
from ..sampling.schemes import Scheme
from ..trees.settings import TreeSettings
from ..uncertainty.jackknife import standard_errors
from ..uncertainty.leaf_rows import require_trees_for_quantiles, with_leaf_rows
from ..uncertainty.quantiles import oob_quantiles, predict_quantiles, with_calibration
from .attributes import Fitted, MemberList, ReadOnly
from .glossary import ARGUMENTS
from .parameters import declared_parameters, parameters
from .resampled import ResampledModel, oob_curve, oob_outputs
from .tasks import Classifier, Regressor


@once_per_state
def _list_members(state: EnsembleState) -> list[Any]:
    if isinstance(state.members, FittedEstimators):
        return MemberList(member.model for member in state.members.members)
    origins = state.list_origins()
    trees = MemberList(object.__new__(type(origins.estimators[fit])) for fit in origins.fits.tolist())
    for b, (tree, fit) in enumerate(zip(trees, origins.fits.tolist(), strict=True)):
        seed = origins.records[fit]["seed"]
        own = ModelState(state.schema, state.classes, state.members[b : b + 1], seed, state.is_weighted)
        vars(tree).update(vars(origins.estimators[fit]), _state=own, _is_member=True)
    return trees


def _find_members(key: Any, n_members: int) -> int | Ints:
    """The position of one member, or those of several."""
    if is_integer(key):
        if not -n_members <= key < n_members:
            raise IndexError(f"there is no member {key}, since the model has {n_members}")
        return int(key)
    if not isinstance(key, slice):
        chosen = np.asarray(key)
        if isinstance(key, tuple) or chosen.ndim != 1 or (len(chosen) and chosen.dtype.kind not in "biu"):
            raise TypeError(
                f"members are chosen by an integer, a slice, or a list of positions or booleans, got {key!r}"
            )
        key = chosen if len(chosen) else slice(0)
    if not len(positions := np.arange(n_members)[key]):
        raise ValueError("an ensemble needs at least one member, but none was chosen")
    return positions


def _seed(state: EnsembleState) -> int:
    if state.origins is not None:
        raise AttributeError(
            "No one seed repeats this slice or merged model. record_['fits'] has that of each fit"
        )
    return state.seed


def _record(state: EnsembleState) -> Record:
    if (origins := state.origins) is None:
        return state.record
    members = np.column_stack([origins.fits, origins.replicates]).tolist()
    return {
        "model": state.record["model"],
        "n_estimators": len(members),
        "fits": origins.records,
        "members": members,
    }


def _shrinkage(state: EnsembleState) -> float:
    records = state.list_origins().records
    strengths = {float(each.get("shrinkage", each["settings"].get("shrinkage", 0))) for each in records}
    if len(strengths) > 1:
        raise AttributeError("The fits in this merged model had different strengths of shrinkage")
    return strengths.pop()


@parameters
class Ensemble(ResampledModel):
    """Subclasses add `n_estimators`, since its place among their parameters differs."""

    _: KW_ONLY
    bootstrap: bool = True
    max_samples: int | float | None = None
    scheme: Scheme | None = None
    oob_score: ScoreArgument = False
    loss: LossArgument = None
    keep_members: bool = True
    warm_start: bool = False
    notes: Any = None
    random_state: RandomState = None
    n_jobs: int | None = None
    progress: bool | None = None
    verbose: int = 0

    estimator_ = Fitted[Any](lambda state: state.estimator)
    estimators_ = ReadOnly[list[Any]](_list_members)
    estimators_samples_ = ReadOnly[list[Ints]](lambda state: state.bags("estimators_samples_").samples())
    seed_ = Fitted[int](_seed)
    record_ = Fitted[Record](_record)
    oob_curve_ = Fitted[Floats](oob_curve)

    def __len__(self) -> int:
        return self._fitted().n_members

    def __bool__(self) -> bool:
        """Or Python would ask for the length, which an unfitted model lacks."""
        return True

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """To NumPy a model is one object, and not a row of members."""
        return np.fromiter([self], object).reshape(())

    def __iter__(self) -> Iterator[Any]:
        state = self._fitted()
        state.kept_members()
        yield from _list_members(state)

    def __getitem__(self, members: SupportsIndex | slice | ArrayLike) -> Any:
        """One member; or for a slice, a list of positions or a mask, an ensemble that shares those members."""
        state = self._fitted()
        positions = _find_members(members, len(state.kept_members()))
        if isinstance(positions, int):
            return _list_members(state)[positions]
        return self._with_state(select_members(state, positions))

    def _with_state(self, state: EnsembleState) -> Self:
        """A copy with other members. Of the fitted attributes that a subclass has set, only its labels hold."""
        model = object.__new__(type(self))
        vars(model).update(vars(self), n_estimators=state.n_members)
        if "estimator" in vars(self):  # Or `set_params` on one model would change the other's learner.
            vars(model)["estimator"] = clone(vars(self)["estimator"])
        vars(model._set_state(state)).update(
            {name: vars(self)[name] for name in vars(self).keys() & {"classes_"}}
        )
        return model

    def _resolve_scheme(self) -> Scheme | None:
        return resolve_scheme(self.scheme, self.bootstrap, self.max_samples, type(self).bootstrap)

    def _resolve_members(self, training: Training) -> tuple[Any, TreeSettings | None, Scheme | None]:
        """The `estimator`, `tree` and `feature_scheme` of the settings."""
        raise NotImplementedError

    def _resolve(self, training: Training) -> EnsembleSettings:
        given = declared_parameters(self)
        estimator, tree, feature_scheme = self._resolve_members(training)
        shrinkage = given.get("shrinkage", 0.0)
        return EnsembleSettings(
            estimator=estimator,
            tree=add_shrinkage(tree, shrinkage),
            n_members=count_members(given["n_estimators"]),
            scheme=self._resolve_scheme(),
            feature_scheme=feature_scheme,
            class_weight=given.get("class_weight"),
            hard=self._votes_hard(),
            oob_score=read_oob_score(self.oob_score, training),
            loss=self.loss,
            keeps_members=check_flag("keep_members", self.keep_members),
            chooses_shrinkage=isinstance(shrinkage, str),
        )

    def _progress(self) -> bool | None:
        is_flag = isinstance(self.verbose, bool | np.bool_)
        verbose = self.verbose if is_flag else check_integer("verbose", self.verbose)
        return True if verbose and self.progress is None else self.progress

    @documented(ARGUMENTS)
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        strata: ArrayLike | None = None,
        draw_weight: ArrayLike | None = None,
        counts: ArrayLike | None = None,
    ) -> Self:
        """Fit each member on its own resample of the rows, which is called its bag.

        Member b is fitted on row b of `fastbag.counts` with the same design and seed. A fit that fails or is
        interrupted leaves the model as it was.

        Parameters
        ----------
        {X, y, sample_weight, groups, strata, draw_weight, counts}

        Returns
        -------
        self
            The fitted model.

        Raises
        ------
        {ValueError, TypeError}
        MemberError
            If another library's learner fails on a bag.

        Warns
        -----
        CoverageWarning
            If out-of-bag results are wanted, and many rows were in every bag.
        """
        executor = pop_executor()
        check_alignment(X, groups=groups, strata=strata, draw_weight=draw_weight)
        training, given = self._read_training(X, y, sample_weight), declared_parameters(self)
        earlier = cast(
            EnsembleState | None, self._state if check_flag("warm_start", self.warm_start) else None
        )
        if earlier is not None and not earlier.schema.parts:  # It may be from before dates had any.
            training = training.with_parts(())
        settings = self._resolve(training)
        if has_quantiles := check_flag("quantiles", given.get("quantiles", False)):
            require_trees_for_quantiles(settings)
        is_seed_drawn = self.random_state is None or isinstance(self.random_state, GENERATORS)
        seed = earlier.seed if earlier is not None and is_seed_drawn else self.random_state
        training, design = design_bags(
            settings.scheme,
            settings.class_weight,
            training,
            strata,
            groups=groups,
            draw_weight=draw_weight,
            counts=counts,
            random_state=seed,
        )
        parameters = given | self.get_params(deep=False)
        record = describe_fit(type(self).__name__, parameters, training, design, self.n_jobs)
        state = fit_ensemble(
            settings, training, design, record, earlier, executor, self.n_jobs, self._progress()
        )
        if has_quantiles:
            state = with_leaf_rows(state, training, earlier, self.n_jobs)
            is_monotone = settings.tree is not None and settings.tree.directions is not None
            state = with_calibration(state, training.table, is_monotone, self.n_jobs)
        return self._set_state(state)

    @documented(ARGUMENTS)
    def predict_members(self, X: Any) -> Array:
        """Each member's own prediction.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_members, n_rows) or (n_members, n_rows, n_outputs)
            Values for a regressor, and labels for a classifier.

        Raises
        ------
        {NotFittedError, ValueError, TypeError}
        """
        state = self._fitted()
        return prediction.predict_members(state, self._read(state, X), self.n_jobs)

    @documented(ARGUMENTS)
    def predict_std(self, X: Any) -> Any:
        """The standard error of `predict`, or of `predict_proba`: how much it varies between training sets.

        It comes from the bias-corrected jackknife-after-bootstrap over the rows or groups that were drawn. It
        covers neither the model's bias nor the noise of a new response.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray, or a list with one for each output of a classifier
            The standard errors, in the shape of the predictions or probabilities.

        Raises
        ------
        {NotFittedError}
        ValueError
            If X has other columns, there are under four members, or the scheme is ``Blocks``. For trees, also
            if the bags leave hardly any rows out.

        Warns
        -----
        FewMembersWarning
            If the members are too few for the number of training rows.
        """
        state = self._fitted()
        errors = standard_errors(state, self._read(state, X), self._votes_hard(), self.n_jobs)
        return prediction.by_target(state.classes, errors)


@parameters
class EnsembleRegressor(Regressor, Ensemble):
    _: KW_ONLY
    quantiles: bool = False
    shrinkage: float | str = 0.0

    shrinkage_ = Fitted[float](_shrinkage)
    oob_prediction_ = Fitted[Floats](oob_outputs)

    @documented(ARGUMENTS)
    def predict_quantiles(self, X: Any, q: ArrayLike, *, calibrate: bool = True) -> Floats:
        """Predict quantiles of the response at each row, as a quantile regression forest does.

        They never cross. By default they are calibrated on the out-of-bag rows of the fit, which widens
        intervals that would hold too few new targets, and they obey ``monotonic_cst``. Each is a training target,
        or is infinite if the rows were too few for its level.

        Parameters
        ----------
        {X}
        q : float or sequence of floats
            The levels, from 0 to 1.
        {calibrate}

        Returns
        -------
        ndarray
            In the shape of `predict`, with one more axis at the end if `q` is a sequence.

        Raises
        ------
        {NotFittedError}
        ValueError
            If the model was not fitted with ``quantiles=True``, X has other columns, or `q` is out of range. With
            `calibrate`, also if no row was out of bag, as in extra trees by default.
        """
        state = self._fitted()
        return predict_quantiles(
            state, self._read(state, X), q, check_flag("calibrate", calibrate), self.n_jobs
        )

    @documented(ARGUMENTS)
    def oob_quantiles(self, X: Any, q: ArrayLike, *, calibrate: bool = True) -> Floats:
        """Predict quantiles of the response at each training row, from the trees whose bags left it out.

        These show which rows are unusual, and how well intervals will cover each kind of new row. X must be
        that of the fit.

        Parameters
        ----------
        {X}
        q : float or sequence of floats
            The levels, from 0 to 1.
        {calibrate}

        Returns
        -------
        ndarray
            In the shape that `predict_quantiles` gives, with NaN for a row that was in every bag.

        Raises
        ------
        {NotFittedError}
        ValueError
            If the model was not fitted with ``quantiles=True``, its bags leave no row out, X differs from the
            fit's, or `q` is out of range.
        """
        state = self._fitted()
        return oob_quantiles(state, self._read(state, X), q, check_flag("calibrate", calibrate), self.n_jobs)


@parameters
class EnsembleClassifier(Classifier, Ensemble):
    _: KW_ONLY
    voting: str = "soft"
    shrinkage: float | str = 0.0

    shrinkage_ = Fitted[float](_shrinkage)
    oob_decision_function_ = Fitted[Floats](oob_outputs)

    def _votes_hard(self) -> bool:
        return check_choice("voting", self.voting, ("soft", "hard")) == "hard"
