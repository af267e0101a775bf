"""Orders the categories of a member of a survival forest by their mean martingale residual in its bag."""

from typing import NamedTuple

from ..compiler import subroutine
from ..compiler.dtypes import Floats, Int32s, uint64
from ..sampling.sampler import clear
from ..sampling.streams import Stream
from ..trees.coding.codes import Codes
from ..trees.coding.orders import CategoryOrderer
from ..trees.criteria.log_rank import unpack_target


class ResidualOrderer(NamedTuple):
    """Takes the place of a `CategoryOrderer`, and gives it each bag's residuals as its targets."""

    orderer: CategoryOrderer
    targets: Floats  # Of the training rows, as `LogRank` takes them.
    hazards: Floats  # Scratch, for each level.
    endings: Floats

    @subroutine
    def list_bag(self, counts: Int32s, weights: Floats) -> int:
        self._find_hazards(counts, weights)
        for row in range(len(counts)):
            level, is_event = unpack_target(self.targets[row])
            self.orderer.responses.targets[row, 0] = is_event - self.hazards[uint64(level)]
        return self.orderer.list_bag(counts, weights)

    @subroutine
    def _find_hazards(self, counts: Int32s, weights: Floats) -> None:
        """The bag's cumulative hazard at each level."""
        hazards, endings, at_risk = self.hazards, self.endings, 0.0
        clear(hazards)
        clear(endings)
        for row in range(len(counts)):
            weight = counts[row] * (weights[row] if len(weights) else 1.0)
            level, is_event = unpack_target(self.targets[row])
            hazards[uint64(level)] += weight * is_event
            endings[uint64(level)] += weight
        for level in range(len(hazards) - 1, 0, -1):
            at_risk += endings[level]
            hazards[level] = hazards[level] / at_risk if at_risk > 0 else 0.0
        for level in range(1, len(hazards)):
            hazards[level] += hazards[level - 1]

    @subroutine
    def rank(self, codes: Codes, column: int, n_rows: int, stream: Stream, ranks: Int32s) -> Stream:
        return self.orderer.rank(codes, column, n_rows, stream, ranks)
