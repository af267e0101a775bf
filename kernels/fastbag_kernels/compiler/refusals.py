"""Errors from kernels that run inside users' `prange` loops."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic


def _call_python(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _warn(context: Any, builder: Any, message: str) -> None:
    python = context.get_python_api(builder)
    text = context.insert_const_string(builder.module, message)
    gil = python.gil_ensure()
    category = python.get_c_object("PyExc_RuntimeWarning")
    status = _call_python(builder, "PyErr_WarnEx", cgutils.int32_t, category, text, cgutils.intp_t(1))
    with builder.if_then(cgutils.is_not_null(builder, status)):  # A filter has made the warning an error.
        python.err_write_unraisable(python.get_null_object())
    python.gil_release(gil)


@intrinsic(prefer_literal=True)
def require(typing: Any, condition: Any, error: Any, message: Any) -> Any:
    """Raise `error(message)` unless `condition` holds. The message is a constant.

    Numba's own threads drop an exception and skip the rest of their range, so there it is also a warning.
    """

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        text = message.literal_value
        with builder.if_then(builder.not_(operands[0]), likely=False):
            thread = _call_python(builder, "PyGILState_GetThisThreadState", cgutils.voidptr_t)
            with builder.if_then(cgutils.is_null(builder, thread)):
                _warn(
                    context, builder, f"fastbag.jit failed in a prange loop, whose results are wrong: {text}"
                )
            context.call_conv.return_user_exc(builder, error.exc_class, (text,))

    return types.none(types.boolean, error, message), emit
