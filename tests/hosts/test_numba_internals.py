"""Only `fastbag_kernels.compiler` uses the private parts of Numba, or llvmlite."""

import ast
from pathlib import Path

import pytest

import fastbag
import fastbag_kernels

PUBLIC = {
    "numba",
    "numba.__version__",
    "numba.config",
    "numba.config.NUMBA_DEFAULT_NUM_THREADS",
    "numba.config.NUMBA_NUM_THREADS",
    "numba.extending",
    "numba.extending.is_jitted",
    "numba.njit",
    "numba.prange",
}
DISPATCHER_INTERNALS = {"overloads", "fndesc", "_cache", "_compile_for_args"}


def private_names(source):
    names, attributes = set(), set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names.update(f"{each.name} as {each.asname}" if each.asname else each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names.update(f"{node.module}.{each.name}" for each in node.names)
        elif isinstance(node, ast.Attribute):
            names.add(ast.unparse(node))
            attributes.add(node.attr)
    used = {name for name in names if name.startswith(("numba", "llvmlite"))}
    return (used - PUBLIC) | (attributes & DISPATCHER_INTERNALS)


@pytest.mark.parametrize(
    "source",
    [
        "from numba.core import types",
        "import llvmlite.ir",
        "numba.np.ufunc",
        "import numba as nb",
        "f.overloads",
    ],
)
def test_a_private_name_is_noticed(source):
    assert private_names(source)


@pytest.mark.parametrize("package", [fastbag, fastbag_kernels])
def test_private_names_stay_in_one_folder(package):
    compiler = Path(fastbag_kernels.__file__).with_name("compiler")
    paths = [path for path in Path(package.__file__).parent.rglob("*.py") if compiler not in path.parents]
    assert paths
    assert {path: names for path in paths if (names := private_names(path.read_text("utf-8")))} == {}
