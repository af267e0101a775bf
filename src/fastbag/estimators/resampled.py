"""What holds for any model whose members were fitted on bags, whether or not they are interchangeable."""

from typing import Any, cast

from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints

from ..docstrings import documented
from ..ensembles import prediction
from ..ensembles.out_of_bag import OutOfBagVotes, ScoreArgument, error_curve, mean_votes
from ..ensembles.stages import first_stage
from ..ensembles.state import EnsembleState, once_per_state
from ..inputs.parameters import RandomState
from ..inspection.feature_sets import Features
from ..inspection.permutation import PermutationImportance, permutation_importance
from ..inspection.structure import indicate_paths, number_nodes
from ..metrics.losses import LossArgument
from ..sampling.schemes import Scheme
from .attributes import Fitted
from .base import Estimator
from .distillation import Distillation, distill
from .glossary import ARGUMENTS


def _votes(state: EnsembleState) -> OutOfBagVotes:
    if state.out_of_bag is not None:
        return state.out_of_bag
    if state.origins is None and state.record["settings"].get("oob_score") is False:
        raise AttributeError("Out-of-bag results need a fit with oob_score=True")
    state.bags("An out-of-bag result")
    raise AttributeError(
        "A slice or a merged model has no out-of-bag results until its members have voted again. Call "
        "set_params(warm_start=True, oob_score=True).fit(X, y) on the training data, which fits no new member"
    )


@once_per_state
def oob_outputs(state: EnsembleState) -> Floats:
    return mean_votes(_votes(state).sums, _votes(state).n_votes, state.classes)


@once_per_state
def oob_curve(state: EnsembleState) -> Floats:
    return error_curve(_votes(state).total_losses, _votes(state).newly_covered)


class ResampledModel(Estimator):
    """Its `fit` takes `groups` and the other keywords of a design."""

    scheme: Scheme | None
    oob_score: ScoreArgument
    random_state: RandomState
    progress: bool | None

    _is_ensemble = True

    n_estimators_ = Fitted[int](lambda state: state.n_members)
    oob_votes_ = Fitted[Ints](once_per_state(lambda state: _votes(state).n_votes.copy()))
    oob_coverage_ = Fitted(lambda state: float((_votes(state).n_votes > 0).mean()))
    oob_score_ = Fitted(lambda state: _votes(state).score)
    oob_error_ = Fitted(lambda state: float(oob_curve(state)[-1]))

    def _fitted(self) -> EnsembleState:
        return cast(EnsembleState, super()._fitted())

    def _resolve_scheme(self) -> Scheme | None:
        return self.scheme

    def _progress(self) -> bool | None:
        return self.progress

    @documented(ARGUMENTS)
    def apply(self, X: Any) -> Ints:
        """Find the leaf at which each row ends in each tree.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_rows, n_members)
            The number of each leaf in its own tree.

        Raises
        ------
        {NotFittedError}
        ValueError
            If X has other columns, or the members have no leaves.
        """
        state = self._fitted()
        return prediction.find_leaves(state, self._read(state, X), self.n_jobs).T

    @documented(ARGUMENTS)
    def decision_path(self, X: Any) -> tuple[Any, Ints]:
        """Find the nodes that each row passes in every tree.

        Parameters
        ----------
        {X}

        Returns
        -------
        indicator : scipy.sparse.csr_matrix of shape (n_rows, n_nodes)
            Ones at the nodes on each row's ways to its leaves.
        n_nodes_ptr : ndarray of shape (n_members + 1,)
            Tree b has the columns from ``n_nodes_ptr[b]`` up to ``n_nodes_ptr[b + 1]``.

        Raises
        ------
        {NotFittedError}
        ValueError
            If X has other columns, or the model has none of fastbag's trees.
        ImportError
            If SciPy is not installed.
        """
        state = self._fitted()
        trees = state.trees("decision_path")
        return indicate_paths(trees, self._read(state, X), self.n_jobs), number_nodes(trees)

    @documented(ARGUMENTS)
    def inbag_counts(self) -> Array:
        """How often each member saw each training row. The counts are not kept, but drawn again from `seed_`.

        Returns
        -------
        ndarray of shape (n_members, n_rows)
            Integers, or under ``Bayesian()``, weights.

        Raises
        ------
        {NotFittedError}
        ValueError
            If the model was merged from fits with different data or settings.
        """
        state = self._fitted()
        return state.bags("inbag_counts").counts(0, state.n_members, self.n_jobs)

    @documented(ARGUMENTS)
    def oob_permutation_importance(
        self,
        X: Any,
        y: Any,
        *,
        loss: LossArgument = None,
        features: Features = None,
        response: str = "predict",
        random_state: RandomState = None,
    ) -> PermutationImportance:
        """How much each member's out-of-bag loss rises when one feature, or one set of them, is shuffled.

        X and y must be those of the fit, whose `sample_weight` is used again. A self-tuning forest is judged by
        its first stage. By default, a tree's rows are shuffled
        at one split at a time, so that useless columns gain nothing from being correlated. With a `loss`, they are
        shuffled all together, as in Breiman's method.

        Parameters
        ----------
        {X, y}
        loss : str or callable, optional
            Named as in `prediction_error`. The default is the squared error for a regressor. For a classifier it
            is the Brier score, with the classes weighted as `class_weight` or `Balanced` asks.
        features : list or dict, optional
            What to shuffle: by default, each column in turn. Each entry is the name or position of a column, or
            a list of columns that are shuffled together. A dict gives the entries names, as in
            ``{"place": ["latitude", "longitude"], "age": "age"}``. A column may be in several entries.
        response : {"predict", "predict_proba"}, default "predict"
            Which predictions your own function gets, if `loss` is one.
        random_state : int, SeedSequence, Generator or RandomState, optional
            The seed of the shuffles. By default, `seed_`. Those at splits are averaged exactly, and need none.

        Returns
        -------
        PermutationImportance
            The rise for each feature or set and each member, with its mean, its errors and whether it is significant.

        Raises
        ------
        {NotFittedError}
        ValueError
            If X or y differs from the fit's, `features` has a column that X lacks, or fewer than two members
            left rows out.
        """
        state = first_stage(self._fitted())
        table = self._read(state, X)
        return permutation_importance(
            state, X, table, y, loss, features, response, random_state, self.n_jobs, self.progress
        )

    @documented(ARGUMENTS)
    def distill(
        self,
        X: Any,
        *,
        max_depth: int | None = 5,
        holdout: float = 0.25,
        groups: ArrayLike | None = None,
        random_state: RandomState = None,
        **settings: Any,
    ) -> Distillation:
        """Fit one small tree to this ensemble's predictions or probabilities for X, which needs no targets.

        Parameters
        ----------
        {X}
        max_depth : int or None, default 5
            The depth of the tree.
        holdout : float, default 0.25
            The share of the rows that is kept from the tree, to measure how well it imitates the ensemble.
        groups : array-like of shape (n_rows,), optional
            A label for each row. Whole groups are then held out.
        random_state : int, SeedSequence, Generator or RandomState, optional
            The seed of the held-out rows and of the tree. By default, `seed_`.
        **settings
            Other parameters of the tree, such as `min_samples_leaf`. It has the members' `monotonic_cst` unless
            that is given here.

        Returns
        -------
        Distillation
            The tree, its size and its fidelity.

        Raises
        ------
        {NotFittedError, ValueError, TypeError}
        """
        state = self._fitted()
        seed = state.seed if random_state is None else random_state
        settings = {"max_depth": max_depth, "n_jobs": self.n_jobs, **settings}
        return distill(state, X, self._outputs(state, X), holdout, groups, seed, settings)
