"""What an instruction tells the profiler about its work."""

from typing import NamedTuple

from ....prices import Kind


class Cost(NamedTuple):
    """What an instruction's price depends on, besides its engine, its operators and its operands."""

    kind: Kind
    zero: bool = False  # a memset writes zeros
    onezero: bool = False  # a matmul was told that one side holds only ones and zeros
    branches: bool = False  # every sequencer takes a jump here, so no instruction can move across it
    descriptors: str = "unknown"  # who makes a DMA's descriptors: the name of a member of nisa.dge_mode
    trigger: str = "unknown"  # the engine that asks for them: the name of a member of nisa.engine
    run_length: int | None = None  # for a DMA by indices, the neighbouring elements that each index moves
    searched: int = 0  # the elements of each group that a topk looks at
    tile: tuple[int, int, int, int] | None = None  # of a matmul on part of the array: its row, column, rows and columns
