"""Numba's compiler, without the passes that kernels have no use for."""

from typing import Any

from numba.core import compiler, compiler_machinery, typed_passes, untyped_passes

from .contexts import memoise_contexts
from .lowering import KernelLower

# These serve `with` blocks, comprehensions, array expressions and reference counts: all need code that allocates.
_FOR_ALLOCATION = {
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    typed_passes.NopythonRewrites,
    typed_passes.IRLegalization,
}


class _KernelLowering(typed_passes.NativeLowering):
    lowering_class = KernelLower


class _PassManager(compiler_machinery.PassManager):
    def run(self, state: Any) -> None:
        """Numba's own also describes, times and checks each pass, which takes longer than most passes do."""
        default = compiler.DefaultPassBuilder.define_nopython_pipeline(state)
        for kind, _ in default.passes:
            if state.flags.nrt or kind not in _FOR_ALLOCATION:
                step = _KernelLowering() if kind is typed_passes.NativeLowering else kind()
                step.analysis = default._analysis
                step.run_pass(state)


class QuickCompiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        if not self.state.flags.nrt:  # The remembered answers are for code that counts no references.
            memoise_contexts(self.state)
        return [_PassManager("fastbag")]
