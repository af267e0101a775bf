"""Turns Numba's IR into LLVM's with fewer instructions, which LLVM then optimises to the same machine code.

Jobs are tuples of a hundred fields or more, and the text of each instruction on a tuple spells out its type.
"""

from collections import Counter
from typing import Any

from llvmlite import ir
from numba.core import analysis
from numba.core.ir import Assign

from .frames import TaskLower


class _FoldingBuilder(ir.IRBuilder):
    def extract_value(self, aggregate: Any, index: Any, name: str = "") -> Any:
        """The value that was inserted there, if that is known."""
        source = aggregate
        while isinstance(index, int) and isinstance(source, ir.InsertValue) and len(source.indices) == 1:
            if source.indices[0] == index:
                return source.value
            source = source.aggregate
        return super().extract_value(aggregate, index, name)


def _remove_unused_tuples(function: Any) -> None:
    instructions = [each for block in function.blocks for each in block.instructions]
    pending = [each for each in instructions if not isinstance(each, ir.InsertValue)]
    used = set(map(id, pending))
    while pending:
        user = pending.pop()
        for operand in (
            [value for value, _ in user.incomings] if isinstance(user, ir.PhiInstr) else user.operands
        ):
            if isinstance(operand, ir.InsertValue) and id(operand) not in used:
                used.add(id(operand))
                pending.append(operand)
    for block in function.blocks:
        block.instructions[:] = [each for each in block.instructions if id(each) in used]


class KernelLower(TaskLower):
    def setup_function(self, descriptor: Any) -> None:
        super().setup_function(descriptor)
        self.builder.__class__ = _FoldingBuilder

    def lower_normal_function(self, descriptor: Any) -> None:
        super().lower_normal_function(descriptor)
        _remove_unused_tuples(self.function)

    def _find_singly_assigned_variable(self) -> None:
        """The variables that need no place on the stack. Numba gives one to any that two blocks use."""
        if self.context.enable_nrt:  # Reference counting needs those places.
            return super()._find_singly_assigned_variable()
        blocks = self.func_ir.blocks
        assignments = [
            (each.target.name, label) for label in blocks for each in blocks[label].find_insts(Assign)
        ]
        n_assignments = Counter(name for name, _ in assignments)
        homes = {name: label for name, label in assignments if n_assignments[name] == 1}
        dominators = analysis.compute_cfg_from_blocks(blocks).dominators()
        for label, names in analysis.compute_use_defs(blocks).usemap.items():
            for name in names & homes.keys():
                # Blocks are lowered in the order of their labels.
                if homes[name] >= label or homes[name] not in dominators.get(label, ()):
                    del homes[name]
        self._singly_assigned_vars = homes.keys() - analysis.must_use_alloca(blocks)
        self._blk_local_varmap: dict[str, Any] = {}
