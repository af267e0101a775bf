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


class _PassManager(compiler_machinery.PassManager):
    def _runPass(self, index: int, step: Any, state: Any) -> None:
        """Numba's own also describes, times and checks each pass, which takes longer than most passes do."""
        step.analysis = self._analysis
        step.run_pass(state)


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _KernelLowering(typed_passes.NativeLowering):
    _name = "fastbag_kernel_lowering"
    lowering_class = KernelLower


class KernelCompiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        state, manager = self.state, _PassManager("fastbag")
        if not state.flags.nrt:  # The remembered answers are for code that counts no references.
            memoise_contexts(state)
        for step, description in compiler.DefaultPassBuilder.define_nopython_pipeline(state).passes:
            if state.flags.nrt or step not in _FOR_ALLOCATION:
                manager.add_pass(
                    _KernelLowering if step is typed_passes.NativeLowering else step, description
                )
        manager.finalize()
        return [manager]
