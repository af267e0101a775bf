"""fastbag's calls on a Dask cluster: `pip install 'fastbag[dask]'`."""

from typing import Any, TypeVar

try:
    from distributed import Client
except ImportError as error:
    raise ImportError("fastbag.dask needs Dask: pip install 'fastbag[dask]'") from error

from ..docstrings import documented, entries
from ..estimators.ensemble import Ensemble
from ..estimators.trees import is_own_tree
from ..evaluation import resampling
from ..evaluation.learners import is_own_ensemble
from ..evaluation.report import ValidationReport
from ..evaluation.result import PredictionError
from ..pickling.former_names import DASK_NAMES, restore_names
from ..statistics import calls
from ..statistics.builtin.lookup import Statistics
from ..statistics.result import BootstrapResult
from . import arrays
from .executor import check_client, on_cluster

__all__ = ["bootstrap", "compare", "fit", "prediction_error"]

restore_names(DASK_NAMES)

Model = TypeVar("Model", bound=Ensemble)

_SHARED = entries("""
    client : dask.distributed.Client
        A synchronous client. Its scheduler and workers need the same version of fastbag as this process.
    X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
        The features. Every worker gets a copy, so they cannot be a Dask collection.
    y : array-like of shape (n_rows,) or (n_rows, n_outputs)
        The targets or class labels.
    RuntimeError
        If a worker has another version of fastbag.
    """) | {
    "start_client": """\
>>> import fastbag as fb
>>> import fastbag.dask
>>> from dask.distributed import Client
>>> client = Client(  # A small cluster inside this process, on free ports.
...     processes=False, protocol="tcp", dashboard_address=None,
...     scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
... )
"""
}


@documented(_SHARED)
def fit(client: Client, model: Model, X: Any, y: Any, sample_weight: Any = None, **keywords: Any) -> Model:
    """Fit a forest or bagging ensemble on a Dask cluster.

    The workers fit the members, and the result equals that of ``model.fit(X, y, ...)`` bit for bit.

    Parameters
    ----------
    {client}
    model : forest or bagging ensemble
        One of fastbag's ensembles. It is fitted in place. If it grows fastbag's trees, a positive ``n_jobs``
        limits the threads that each worker uses.
    {X, y, sample_weight}
    **keywords
        The other arguments of ``model.fit``: ``groups``, ``strata``, ``draw_weight`` and ``counts``.

    Returns
    -------
    forest or bagging ensemble
        ``model`` itself, fitted.

    Raises
    ------
    TypeError
        If ``client`` is not a synchronous client, ``model`` is not one of fastbag's ensembles, or an argument
        is a Dask collection.
    ValueError
        If ``model.fit`` refuses the data or a parameter.
    {RuntimeError}

    Examples
    --------
    {start_client}
    >>> X, y = [[x] for x in range(20)], [0] * 10 + [1] * 10
    >>> forest = fastbag.dask.fit(client, fb.RandomForestClassifier(10, random_state=0), X, y)
    >>> forest.predict([[2], [17]])
    array([0, 1])
    >>> client.close()
    """
    if not isinstance(model, Ensemble):
        raise TypeError(f"model must be one of fastbag's forests or bagging ensembles, got {model!r}")
    _refuse_collections(X=X, y=y, sample_weight=sample_weight, **keywords)
    member = getattr(model, "estimator", None)
    with on_cluster(client, grows_trees=member is None or is_own_tree(member)):
        return model.fit(X, y, sample_weight, **keywords)


@documented(_SHARED)
def prediction_error(
    client: Client, estimator: Any, X: Any, y: Any, **keywords: Any
) -> PredictionError | ValidationReport:
    """Estimate on a Dask cluster how well an estimator will predict new rows.

    The workers fit and score the resamples. The fit on all rows runs in this process.

    Parameters
    ----------
    {client}
    estimator : object with ``fit`` and ``predict``
        The learner to assess. It is not changed, and cloudpickle must be able to pickle it.
    {X, y}
    **keywords
        The other arguments of :func:`fastbag.prediction_error`, such as ``loss`` and ``n_resamples``.

    Returns
    -------
    PredictionError or ValidationReport
        What :func:`fastbag.prediction_error` returns, bit for bit.

    Raises
    ------
    TypeError
        If ``client`` is not a synchronous client, or an argument is a Dask collection.
    ValueError
        If :func:`fastbag.prediction_error` refuses the data or an argument.
    {RuntimeError}

    Examples
    --------
    {start_client}
    >>> X, y = [[x] for x in range(20)], [0] * 10 + [1] * 10
    >>> error = fastbag.dask.prediction_error(client, fb.StumpClassifier(), X, y, random_state=0)
    >>> error.estimate == fb.prediction_error(fb.StumpClassifier(), X, y, random_state=0).estimate
    True
    >>> client.close()
    """
    _refuse_collections(X=X, y=y, **keywords)
    with on_cluster(client, grows_trees=is_own_tree(estimator) or is_own_ensemble(estimator)):
        return resampling.prediction_error(estimator, X, y, **keywords)


@documented(_SHARED)
def bootstrap(client: Client, data: Any, statistic: Statistics, **keywords: Any) -> BootstrapResult:
    """Find a statistic's standard error, bias and confidence interval on a Dask cluster.

    Parameters
    ----------
    {client}
    data : array-like, Dask array, or tuple of them
        Every worker gets a copy of data that is in memory. A Dask array is never gathered, so it may be
        larger than any one machine's memory. Its rows lie along axis 0.
    statistic : str, callable, or list of them
        Anything that :func:`fastbag.bootstrap` takes. For a Dask array it must be made of sums: "mean", "sum",
        "var", "std", "ratio", "pearson", "ols", "accuracy", "f1", "mse", "mae", "r2", "brier" or "log_loss".
    **keywords
        The other arguments of :func:`fastbag.bootstrap`. For a Dask array they are limited to
        ``n_resamples``, ``confidence_level``, ``method``, ``alternative``, ``sample_weight``, ``nan_policy``,
        ``random_state`` (or ``rng``) and ``progress``; ``paired`` and ``n_jobs`` have no effect.

    Returns
    -------
    BootstrapResult
        For data in memory, what :func:`fastbag.bootstrap` returns, bit for bit. For a Dask array, a result
        that agrees with it in distribution.

    Raises
    ------
    TypeError
        If ``client`` is not a synchronous client, ``data`` is a Dask collection but not an array, or a keyword
        cannot be used with a Dask array.
    ValueError
        If :func:`fastbag.bootstrap` refuses the data or an argument. For a Dask array, also if the statistic is
        not made of sums, ``method`` is "studentized" or "expanded", or the chunks' sizes are unknown.
    RuntimeError
        If a worker has another version of fastbag, or if the workers' versions of NumPy split the draws among
        a Dask array's chunks differently.

    Examples
    --------
    {start_client}
    >>> hours = [3, 5, 7, 18, 43, 85, 91, 98, 100, 130, 230, 487]
    >>> result = fastbag.dask.bootstrap(client, hours, "mean", random_state=0)
    >>> print(f"{result.estimate:.0f} ± {result.standard_error:.0f}")
    108 ± 38

    The rows of a Dask array stay on the workers.

    >>> import dask.array as da
    >>> result = fastbag.dask.bootstrap(client, da.arange(1000, chunks=250), "mean", random_state=0)
    >>> print(f"{result.estimate:.1f} ± {result.standard_error:.0f}")
    499.5 ± 9
    >>> client.close()
    """
    if arrays.is_collection(data):
        return arrays.bootstrap(check_client(client), data, statistic, **keywords)
    with on_cluster(client, grows_trees=False):
        return calls.bootstrap(data, statistic, **keywords)


@documented(_SHARED)
def compare(client: Client, a: Any, b: Any, statistic: Statistics, **keywords: Any) -> BootstrapResult:
    """Find the difference or ratio of a statistic between two samples, with its interval, on a Dask cluster.

    Parameters
    ----------
    {client}
    a, b : array-like, or tuple of array-like
        The two samples. Every worker gets a copy, so they cannot be Dask collections.
    statistic : str, callable, or list of them
        Anything that :func:`fastbag.compare` takes.
    **keywords
        The other arguments of :func:`fastbag.compare`, such as ``contrast`` and ``paired``.

    Returns
    -------
    BootstrapResult
        What :func:`fastbag.compare` returns, bit for bit.

    Raises
    ------
    TypeError
        If ``client`` is not a synchronous client, or an argument is a Dask collection.
    ValueError
        If :func:`fastbag.compare` refuses the data or an argument.
    {RuntimeError}

    Examples
    --------
    {start_client}
    >>> result = fastbag.dask.compare(client, [4, 6, 8, 10], [1, 2, 4, 5], "mean", paired=True, random_state=0)
    >>> float(result.estimate)
    4.0
    >>> client.close()
    """
    _refuse_collections(a=a, b=b, **keywords)
    with on_cluster(client, grows_trees=False):
        return calls.compare(a, b, statistic, **keywords)


def _refuse_collections(**arguments: Any) -> None:
    for name, value in arguments.items():
        if arrays.is_collection(value):
            raise TypeError(
                f"{name} is a Dask collection, but every worker needs all of it. If it fits in memory, pass "
                f"{name}.compute()"
            )
