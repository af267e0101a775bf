"""Makes each call, and records whether it succeeded, was refused, or showed a fault."""

import collections
import inspect
import reprlib
import traceback
import warnings
from pathlib import Path

import numpy as np

import fastbag as fb
import fastbag.dask
from fastbag.estimators.attributes import Fitted

WARNINGS = fb.CoverageWarning, fb.UndefinedReplicatesWarning, fb.FewMembersWarning
# Where the manual says what NaN stands for.
MAY_BE_NAN = {"encode", "threshold", "fold_errors", "oob_curve_", "oob_prediction_", "oob_decision_function_"}
MAY_BE_NAN |= {"oob_quantiles", "prediction_std", "Contrast.low", "Contrast.high", "BootstrapResult.bias"}
MAY_BE_NAN |= {"oob_survival_function"}
WARNED_OF_BY_FIT = {"oob_error_", "oob_score_"}

MIN_SUCCESS_RATE = 0.2  # Even valid arguments are often refused, and one call in five has a corrupted one.

# The current driver's calls and successes, by the last part of the call's name.
N_CALLS, N_SUCCESSES = collections.Counter(), collections.Counter()
SUCCEEDED, FAULTS = set(), {}


def public_names(owner):
    return [name for name in dir(owner) if name[0] != "_" and not hasattr((), name)]


def public_calls():
    """Every function, class, method and property that a user can reach, but for exceptions."""
    for module in fb, fb.jit, fb.plot, fb.dask:
        for name in module.__all__:
            value = getattr(module, name)
            if callable(value) and not (inspect.isclass(value) and issubclass(value, Exception)):
                yield _name_of(value)
                if inspect.isclass(value):
                    members = public_names(value)
                    yield from (f"{name}.{each}" for each in members if _is_code(value, each))


def _is_code(owner, name):
    """A fitted attribute is only a field of the state. `use` reads those that a model has."""
    member = inspect.getattr_static(owner, name)
    return hasattr(member, "__get__") and type(member) is not Fitted


def _name_of(function):
    if inspect.ismethod(function):
        return f"{type(function.__self__).__name__}.{function.__name__}"
    return function.__name__ if inspect.isclass(function) else f"{function.__module__}.{function.__name__}"


def _is_refusal(name, error):
    """Whether fastbag raised it on purpose, with a message of its own."""
    if isinstance(error, OSError) or "os.PathLike" in str(error):  # As `open` does.
        return name.endswith((".save", ".load", ".export_graphviz"))
    last = traceback.extract_tb(error.__traceback__)[-1]
    is_own = Path(last.filename).is_relative_to(Path(fb.__file__).parent) and last.line.startswith("raise")
    hides_fault = isinstance(error.__cause__, IndexError)
    if isinstance(
        error, fb.ModelFileError
    ):  # A damaged file may have a bad index, but no kernel may follow it.
        hides_fault = "index is out of bounds" in str(error.__cause__)
    expected = ValueError | TypeError | AttributeError if name.endswith("_") else ValueError | TypeError
    return isinstance(error, expected) and is_own and not hides_fault


def _find_nan(name, value):
    """The names of the figures in `value` that are NaN. Reads every attribute of a result."""
    if {name, name.rpartition(".")[2]} & (MAY_BE_NAN | WARNED_OF_BY_FIT):
        return []
    if name.endswith(".fit"):
        return [each for each in WARNED_OF_BY_FIT if np.isnan(getattr(value, each, 0))]
    if isinstance(value, float | np.floating | np.ndarray):
        return [name] if np.asarray(value).dtype.kind == "f" and np.isnan(value).any() else []
    kind = type(value).__name__
    if (kind in fb.__all__ and not hasattr(value, "fit")) or hasattr(value, "_fields"):
        repr(value)
        names = [each for each in public_names(value) if not callable(getattr(type(value), each, None))]
        SUCCEEDED.update([kind, *(f"{kind}.{each}" for each in names if hasattr(value, each))])
        return [found for each in names for found in _find_nan(f"{kind}.{each}", getattr(value, each, None))]
    if isinstance(value, list | tuple):
        return [found for each in value for found in _find_nan(name, each)]
    return []


def _record_fault(fault, call, details=""):
    shorten = reprlib.Repr()
    shorten.maxother, shorten.maxdict, shorten.maxtuple = 400, 20, 20
    FAULTS.setdefault(fault, f"{shorten.repr(call)}\n{details}")


def check_success_rates(driver, names):
    """Record a fault for each of these calls that seldom succeeded, since refusals alone would test little."""
    for name in names:
        if N_SUCCESSES[name] < max(MIN_SUCCESS_RATE * N_CALLS[name], 1):
            _record_fault(
                f"{name} seldom succeeds in {driver}", f"{N_SUCCESSES[name]} of {N_CALLS[name]} calls"
            )


def attempt(name, action, *context):
    """The result of `action()`, or None if it raised. `context` is printed with a fault."""
    short_name = name if ".plot." in name else name.rpartition(".")[2]
    N_CALLS[short_name] += 1
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = action()
            result = list(result) if inspect.isgenerator(result) else result
            undefined = _find_nan(name, result)
    except Exception as error:
        if not _is_refusal(name, error):
            frames = traceback.extract_tb(error.__traceback__)
            last = [frame for frame in frames if "fastbag" in frame.filename or frame is frames[0]][-1]
            place = f"{type(error).__name__} at {last.filename}:{last.lineno}"
            _record_fault(place, (name, *context), "".join(traceback.format_exception(error, limit=-2)))
        return None
    N_SUCCESSES[short_name] += 1
    SUCCEEDED.add(name)
    if undefined and not any(each.category in WARNINGS for each in caught):
        _record_fault(f"silent NaN in {undefined[0]}", (name, *context))
    return result


def call(draw, function, /, **arguments):
    """`function(**arguments)`, now and then with one of them corrupted."""
    arguments = draw.corrupt(function, arguments)
    return attempt(
        _name_of(function), lambda: function(**arguments), getattr(function, "__self__", ""), arguments
    )


def read(owner, name):
    return attempt(f"{type(owner).__name__}.{name}", lambda: getattr(owner, name), owner)
