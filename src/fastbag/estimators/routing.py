"""Tells scikit-learn's meta-estimators which arguments of `fit` and `score` a model wants routed to it."""

import inspect
from typing import Any, Self

Request = bool | str | None

# Groups are usually meant for the splitter, and would be refused if the model had not said either way.
DEFAULTS: dict[str, Request] = {"groups": False}


class Requests(dict[str, dict[str, Request]]):
    """By method and argument. scikit-learn's `clone` carries them over, under the name `_metadata_request`."""

    def __sklearn_clone__(self) -> "Requests":
        return Requests(self)


class Routing:
    def set_fit_request(self, **requests: Request) -> Self:
        """For each argument of `fit`: True to receive it, False not to, or the name to receive it under."""
        return self._request("fit", requests)

    def set_score_request(self, **requests: Request) -> Self:
        """As `set_fit_request`, for `score`."""
        return self._request("score", requests)

    def get_metadata_routing(self) -> Any:
        """The requests, as scikit-learn's `MetadataRequest`."""
        from sklearn.utils.metadata_routing import MetadataRequest

        routing = MetadataRequest(owner=type(self).__name__)
        for method in "fit", "score":
            for argument, request in self._requests(method).items():
                getattr(routing, method).add_request(param=argument, alias=request)
        return routing

    def _requests(self, method: str) -> dict[str, Request]:
        arguments = list(inspect.signature(getattr(self, method)).parameters.values())[2:]  # After X and y.
        defaults = {each.name: DEFAULTS.get(each.name) for each in arguments if each.kind != each.VAR_KEYWORD}
        return defaults | getattr(self, "_metadata_request", {}).get(method, {})

    def _request(self, method: str, changes: dict[str, Request]) -> Self:
        from sklearn import get_config
        from sklearn.utils.metadata_routing import UNCHANGED

        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError(f"set_{method}_request needs sklearn.set_config(enable_metadata_routing=True)")
        requests = self._requests(method)
        for argument, request in changes.items():
            if argument not in requests:
                raise TypeError(f"{method} has no argument {argument!r}; it has {', '.join(requests)}")
            if request == UNCHANGED:
                continue
            is_name = isinstance(request, str) and request.isidentifier()
            if not (is_name or isinstance(request, bool | None)):
                raise ValueError(f"{argument}'s request must be True, False, None or a name, got {request!r}")
            requests[argument] = request
        earlier = getattr(self, "_metadata_request", {})
        self._metadata_request: Requests = Requests(earlier, **{method: requests})
        return self
