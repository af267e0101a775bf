"""fastbag's calls on a Dask cluster: `pip install 'fastbag[dask]'`."""

from typing import Any, TypeVar

try:
    from distributed import Client
except ImportError as error:
    raise ImportError("fastbag.dask needs Dask: pip install 'fastbag[dask]'") from error

from ..estimators.ensemble import Ensemble
from ..estimators.trees import is_own_tree
from ..evaluation import resampling
from ..evaluation.report import PredictionError
from ..statistics import calls
from ..statistics.result import BootstrapResult
from . import chunked
from .cluster import check_client, on_cluster

__all__ = ["bootstrap", "compare", "fit", "prediction_error"]

Model = TypeVar("Model", bound=Ensemble)


def fit(client: Client, model: Model, X: Any, y: Any, sample_weight: Any = None, **keywords: Any) -> Model:
    """`model.fit(X, y, ...)`, with the members of a forest or bagging ensemble fitted by `client`'s workers.

    The model is fitted in place and returned. It equals a local fit bit for bit.
    """
    if not isinstance(model, Ensemble):
        raise TypeError(f"model must be one of fastbag's forests or bagging ensembles, got {model!r}")
    _refuse_collections(X=X, y=y, sample_weight=sample_weight, **keywords)
    member = getattr(model, "estimator", None)
    with on_cluster(client, grows_trees=member is None or is_own_tree(member)):
        return model.fit(X, y, sample_weight, **keywords)


def prediction_error(client: Client, estimator: Any, X: Any, y: Any, **keywords: Any) -> PredictionError:
    """`fastbag.prediction_error` on `client`'s workers, with the same result bit for bit."""
    _refuse_collections(X=X, y=y, **keywords)
    with on_cluster(client, grows_trees=is_own_tree(estimator)):
        return resampling.prediction_error(estimator, X, y, **keywords)


def bootstrap(client: Client, data: Any, statistic: calls.Statistics, **keywords: Any) -> BootstrapResult:
    """`fastbag.bootstrap` on `client`'s workers, with the same result bit for bit.

    `data` may also be a Dask array, or a tuple of them, which is never gathered. The statistic must then be
    made of sums, and the result agrees with the local one in distribution. Such a call takes `n_resamples`,
    `confidence_level`, `method`, `alternative`, `sample_weight`, `nan_policy`, `random_state` and `progress`.
    """
    if chunked.is_collection(data):
        return chunked.bootstrap(check_client(client), data, statistic, **keywords)
    with on_cluster(client, grows_trees=False):
        return calls.bootstrap(data, statistic, **keywords)


def compare(client: Client, a: Any, b: Any, statistic: calls.Statistics, **keywords: Any) -> BootstrapResult:
    """`fastbag.compare` on `client`'s workers, with the same result bit for bit."""
    _refuse_collections(a=a, b=b, **keywords)
    with on_cluster(client, grows_trees=False):
        return calls.compare(a, b, statistic, **keywords)


def _refuse_collections(**arguments: Any) -> None:
    for name, value in arguments.items():
        if chunked.is_collection(value):
            raise TypeError(
                f"{name} is a Dask collection, but every worker needs all of it. If it fits in memory, pass "
                f"{name}.compute()"
            )
