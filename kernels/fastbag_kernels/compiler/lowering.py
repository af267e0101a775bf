"""How kernels and subroutines become LLVM code."""

from collections import Counter
from typing import Any

from llvmlite import ir
from numba.core import analysis, callconv, cgutils, lowering
from numba.core.callwrapper import PyCallWrapper
from numba.core.ir import Assign

from .frames import define_entry, is_task


class KernelLower(lowering.Lower):
    def _find_singly_assigned_variable(self) -> None:
        """Numba puts a variable on the stack if two blocks use it, and LLVM is slow to take a large tuple off."""
        super()._find_singly_assigned_variable()
        if self.context.enable_nrt:  # Reference counting needs the stack slots.
            return
        blocks = self.func_ir.blocks
        assignments = [(each.target.name, label) for label in blocks for each in blocks[label].find_insts(Assign)]
        n_assignments = Counter(name for name, _ in assignments)
        homes = {name: label for name, label in assignments if n_assignments[name] == 1}
        dominators = analysis.compute_cfg_from_blocks(blocks).dominators()
        for label, names in analysis.compute_use_defs(blocks).usemap.items():
            for name in names & homes.keys():
                if homes[name] >= label or homes[name] not in dominators[label]:  # Blocks are lowered in order.
                    del homes[name]
        self._singly_assigned_vars |= homes.keys() - analysis.must_use_alloca(blocks)

    def create_cpython_wrapper(self, release_gil: bool = False) -> None:
        if not is_task(self.fndesc):
            return super().create_cpython_wrapper(release_gil)
        context = self.context.subtarget(enable_nrt=False)  # A frame outlives the call that writes it.
        module = context.create_module("wrapper")
        entry = define_entry(context, ir.Function(module, self.function.function_type, self.function.name))
        PyCallWrapper(context, module, entry, self.fndesc, self.env, self.call_helper, release_gil).build()
        self.library.add_ir_module(module)


class _WholeArguments:
    """In place of Numba's `ArgPacker`, which takes a tuple apart into hundreds of arguments at every call."""

    def __init__(self, context: Any, argument_types: Any) -> None:
        self.argument_types = [context.get_value_type(each) for each in argument_types]

    def as_arguments(self, builder: Any, values: Any) -> Any:
        return values

    from_arguments = as_arguments


class SubroutineConvention(callconv.CPUCallConv):
    def _get_arg_packer(self, argument_types: Any) -> Any:
        return _WholeArguments(self.context, argument_types)

    def declare(self, module: Any, descriptor: Any) -> Any:
        kind = self.get_function_type(descriptor.restype, descriptor.argtypes)
        function = cgutils.get_or_insert_function(module, kind, descriptor.mangled_name)
        function.attributes.add("alwaysinline")
        return function


class SubroutineLower(KernelLower):
    @property
    def call_conv(self) -> Any:
        return SubroutineConvention(self.context)

    def setup_function(self, descriptor: Any) -> None:
        self.function = self.call_conv.declare(self.module, descriptor)
        self.entry_block = self.function.append_basic_block("entry")
        self.builder = ir.IRBuilder(self.entry_block)
        self.call_helper = self.call_conv.init_call_helper(self.builder)
