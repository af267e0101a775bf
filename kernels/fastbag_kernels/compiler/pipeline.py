"""The compiler for kernels. It takes shortcuts through Numba's internals only on releases that we have tested."""

from typing import Any

import numba
from numba.core import compiler, compiler_machinery, typed_passes

from .frames import TaskLower

TESTED_RELEASES = tuple(f"0.{minor}." for minor in range(61, 69))
IS_TESTED = numba.__version__.startswith(TESTED_RELEASES)


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _TaskLowering(typed_passes.NativeLowering):
    _name = "fastbag_lowering"
    lowering_class = TaskLower


class _StockCompiler(compiler.CompilerBase):
    """Numba's own passes, with an entry for tasks."""

    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_TaskLowering if kind is typed_passes.NativeLowering else kind, description)
            for kind, description in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]


KernelCompiler: Any = _StockCompiler
if IS_TESTED:  # On another release, the import itself could fail.
    from .shortcuts import QuickCompiler

    KernelCompiler = QuickCompiler
