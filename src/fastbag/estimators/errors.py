"""The error for a model that has not been fitted."""

import functools
import sys
from typing import Any


class NotFittedError(ValueError, AttributeError):
    """A model was used before `fit`.

    Once scikit-learn has been imported, the error is an instance of its `NotFittedError` as well.

    Examples
    --------
    >>> import fastbag as fb
    >>> try:
    ...     fb.StumpRegressor().predict([[0]])
    ... except fb.NotFittedError as error:
    ...     print(error)
    This StumpRegressor is not fitted yet: call fit first
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return not_fitted, self.args


def not_fitted(message: str) -> NotFittedError:
    exceptions = sys.modules.get("sklearn.exceptions")
    return (_also(exceptions.NotFittedError) if exceptions else NotFittedError)(message)


@functools.cache
def _also(other: type) -> type:
    return type("NotFittedError", (NotFittedError, other), {})
