"""Tells scikit-learn's meta-estimators which arguments of `fit` and `score` a model wants routed to it."""

from typing import Any

from ..inputs.signatures import read_parameters
from ..storage.values import Request, Requests

# Groups are usually meant for the splitter, and would be refused if the model had not said either way.
DEFAULTS: dict[str, Request] = {"groups": False}
GLOSSARY = {
    "request_sections": """\
Parameters
----------
**requests : bool, str or None
    For each argument: True to receive it, False not to, None to refuse it, or the name to receive it under.

Returns
-------
self
    The model itself.

Raises
------
RuntimeError
    Unless scikit-learn's ``enable_metadata_routing`` is set.
TypeError
    If the method has no argument of one of the names.
ValueError
    If a request has another value.
"""
}


def describe_routing(model: Any) -> Any:
    from sklearn.utils.metadata_routing import MetadataRequest

    routing = MetadataRequest(owner=type(model).__name__)
    for method in "fit", "score":
        for argument, request in _requests(model, method).items():
            getattr(routing, method).add_request(param=argument, alias=request)
    return routing


def _requests(model: Any, method: str) -> dict[str, Request]:
    arguments = list(read_parameters(getattr(model, method)).values())[2:]  # After X and y.
    names = [each.name for each in arguments if each.kind != each.VAR_KEYWORD and each.name != "check_input"]
    defaults = {name: DEFAULTS.get(name) for name in names}
    return defaults | getattr(model, "_metadata_request", {}).get(method, {})


def change_requests(model: Any, method: str, changes: dict[str, Request]) -> None:
    from sklearn import get_config
    from sklearn.utils.metadata_routing import UNCHANGED

    if not get_config()["enable_metadata_routing"]:
        raise RuntimeError(f"set_{method}_request needs sklearn.set_config(enable_metadata_routing=True)")
    requests = _requests(model, method)
    for argument, request in changes.items():
        if argument not in requests:
            raise TypeError(f"{method} has no argument {argument!r}; it has {', '.join(requests)}")
        if request == UNCHANGED:
            continue
        is_name = isinstance(request, str) and request.isidentifier()
        if not (is_name or isinstance(request, bool | None)):
            raise ValueError(f"{argument}'s request must be True, False, None or a name, got {request!r}")
        requests[argument] = request
    model._metadata_request = Requests(getattr(model, "_metadata_request", {}), **{method: requests})
