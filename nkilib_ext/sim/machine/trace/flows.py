"""How data flows from one input of an instruction to its result.

A flow is stated once and read in both directions. The simulator follows it forwards, to carry the marks of
uninitialised data: ``(lanes, elements, bytes)`` arrays in which the lowest mark wins. The profiler follows it
backwards, to learn which results are used: ``(lanes, elements)`` arrays of flags that combine by bitwise or. In what
a flow returns, and in the flags that it is given, an axis of size 1 holds for all of that axis.
"""

from abc import ABC, abstractmethod

import numpy as np

from ....chips import GROUP
from ..dtypes import Array
from ..memory import CLEAN
from ..regions import Region


class Flow(ABC):
    is_control = False  # the input is a predicate or an index: it decides what moves, but its values go nowhere
    lanes_read: Array | None = None  # for each lane that is written, the lane that it reads, if that is another
    crossing: str | None = None  # in words, if every lane that is read can reach every lane that is written

    @abstractmethod
    def forward(self, marks: Array, source: Region, result: Region) -> Array:
        """The marks that the result inherits, given the marks of every element that was read."""

    @abstractmethod
    def backward(self, wanted: Array, source: Region, result: Region) -> Array:
        """The flags that the input inherits, given those of the result."""


def any_in_lane(flags: Array) -> Array:
    return flags if flags.shape[1] == 1 else np.asarray(np.bitwise_or.reduce(flags, axis=1, keepdims=True))


class Elementwise(Flow):
    """Element i reaches element i. An input of one column reaches its whole lane."""

    def forward(self, marks: Array, source: Region, result: Region) -> Array:
        return marks

    def backward(self, wanted: Array, source: Region, result: Region) -> Array:
        return any_in_lane(wanted) if source.elements == 1 else wanted


class Chosen(Elementwise):
    """Element i reaches element i only where ``chosen`` is true, so the side not chosen taints nothing."""

    def __init__(self, chosen: Array) -> None:
        self.chosen = chosen

    def forward(self, marks: Array, source: Region, result: Region) -> Array:
        return np.where(self.chosen[:, :, None], marks, np.uint8(CLEAN))

    def backward(self, wanted: Array, source: Region, result: Region) -> Array:
        return super().backward(wanted * self.chosen, source, result)


class WholeLane(Flow):
    """Every element reaches every element of its lane."""

    def forward(self, marks: Array, source: Region, result: Region) -> Array:
        return np.asarray(marks.reshape(len(marks), 1, -1).min(axis=2, keepdims=True))

    def backward(self, wanted: Array, source: Region, result: Region) -> Array:
        return any_in_lane(wanted)


class SomeLanes(WholeLane):
    """The same, in only these lanes. The others are neither read nor written."""

    lanes_read: Array

    def __init__(self, lanes: Array) -> None:
        self.lanes_read = lanes

    def backward(self, wanted: Array, source: Region, result: Region) -> Array:
        return np.asarray(any_in_lane(wanted) * np.isin(np.arange(source.lanes), self.lanes_read)[:, None])


class WholeGroup(Flow):
    """Every element under the mask ``active`` reaches every element of its group of 16 lanes."""

    crossing = "within groups of 16 lanes"

    def __init__(self, active: Array) -> None:
        self.active = active

    def forward(self, marks: Array, source: Region, result: Region) -> Array:
        by_group = np.where(self.active[:, :, None], marks, np.uint8(CLEAN)).reshape(source.lanes // GROUP, 1, -1)
        return np.repeat(by_group.min(axis=2, keepdims=True), GROUP, axis=0)

    def backward(self, wanted: Array, source: Region, result: Region) -> Array:
        by_group = np.broadcast_to(any_in_lane(wanted), (result.lanes, 1)).reshape(-1, GROUP)
        return np.asarray(np.repeat(any_in_lane(by_group), GROUP, axis=0) * self.active)


class IntoRegisters(WholeLane):
    """A first value for an engine's accumulator. It reaches the lane's total, but not the main result."""

    def forward(self, marks: Array, source: Region, result: Region) -> Array:
        return np.full((1, 1, 1), CLEAN, np.uint8)


class Prefix(Flow):
    """Element i reaches element i and all later elements of its lane."""

    def forward(self, marks: Array, source: Region, result: Region) -> Array:
        return np.minimum.accumulate(marks, axis=1)

    def backward(self, wanted: Array, source: Region, result: Region) -> Array:
        return np.bitwise_or.accumulate(wanted[:, ::-1], axis=1)[:, ::-1]


class Blocks(Flow):
    """Each lane is cut into equal blocks, and block i reaches element i."""

    def forward(self, marks: Array, source: Region, result: Region) -> Array:
        return np.asarray(marks.reshape(result.lanes, result.elements, -1).min(axis=2, keepdims=True))

    def backward(self, wanted: Array, source: Region, result: Region) -> Array:
        return wanted if wanted.shape[1] == 1 else np.repeat(wanted, source.elements // result.elements, axis=1)


class InOrder(Flow):
    """The elements keep their order, but may be cut into lanes in another way, as between HBM and SBUF."""

    def forward(self, marks: Array, source: Region, result: Region) -> Array:
        return marks.reshape(result.lanes, result.elements, -1)

    def backward(self, wanted: Array, source: Region, result: Region) -> Array:
        if wanted.size == 1:
            return wanted
        return np.broadcast_to(wanted, (result.lanes, result.elements)).reshape(source.lanes, source.elements)


class Gathered(Flow):
    """Element i of a lane takes element ``indices[lane, i]`` of the same lane."""

    def __init__(self, indices: Array) -> None:
        self.indices = indices

    def forward(self, marks: Array, source: Region, result: Region) -> Array:
        return np.take_along_axis(marks, self.indices[:, :, None], axis=1)

    def backward(self, wanted: Array, source: Region, result: Region) -> Array:
        needed = np.zeros((source.lanes, source.elements), wanted.dtype)
        np.bitwise_or.at(needed, (np.arange(source.lanes)[:, None], self.indices), wanted)
        return needed


class Shuffled(Flow):
    """Lane ``lanes_written[i]`` of the result takes lane ``lanes_read[i]`` of the input."""

    lanes_read: Array

    def __init__(self, lanes_read: Array, lanes_written: Array) -> None:
        self.lanes_read = lanes_read
        self.lanes_written = lanes_written

    def forward(self, marks: Array, source: Region, result: Region) -> Array:
        return marks  # they were read lane by lane, in the order of lanes_read

    def backward(self, wanted: Array, source: Region, result: Region) -> Array:
        read, wanted = self.lanes_read, wanted[self.lanes_written]
        needed = np.zeros((source.lanes, wanted.shape[1]), wanted.dtype)
        if wanted.shape[1] == 1:
            np.bitwise_or.at(needed[:, 0], read, wanted[:, 0])
        elif len(read):  # the same, many times faster on rows
            order = np.argsort(read)
            lanes, firsts = np.unique(read[order], return_index=True)
            needed[lanes] = wanted[order] if len(lanes) == len(read) else np.bitwise_or.reduceat(wanted[order], firsts)
        return needed


class DownColumns(Flow):
    """Element i of every lane reaches element i of every lane.

    A zero weight in a matmul shields nothing on the way forwards, since zero times a stale NaN is NaN. On the way
    back, only the lanes in ``weighted`` count as used, if it is given.
    """

    crossing = "weighted sum of lanes"

    def __init__(self, weighted: Array | None = None) -> None:
        self.weighted = weighted

    def forward(self, marks: Array, source: Region, result: Region) -> Array:
        return np.asarray(marks.min(axis=0, keepdims=True))

    def backward(self, wanted: Array, source: Region, result: Region) -> Array:
        by_column = np.bitwise_or.reduce(wanted, axis=0, keepdims=True)
        return np.asarray(by_column if self.weighted is None else by_column * self.weighted[:, None])


class ColumnsToLanes(Flow):
    """Element i of every lane reaches all of lane i, as the stationary side of a matmul does."""

    crossing = "weighted sum of lanes"

    def forward(self, marks: Array, source: Region, result: Region) -> Array:
        return np.asarray(marks.min(axis=0).min(axis=1)).reshape(-1, 1, 1)

    def backward(self, wanted: Array, source: Region, result: Region) -> Array:
        return any_in_lane(wanted).T


class InTwoRows(Flow):
    """Each lane holds two rows of a matmul's input, one after the other, and both flow as ``each_row`` does."""

    def __init__(self, each_row: Flow) -> None:
        self.each_row = each_row
        self.crossing = each_row.crossing

    def forward(self, marks: Array, source: Region, result: Region) -> Array:
        return self.each_row.forward(marks.reshape(2 * source.lanes, source.elements // 2, -1), source, result)

    def backward(self, wanted: Array, source: Region, result: Region) -> Array:
        needed = self.each_row.backward(wanted, source, result)
        return needed if needed.shape[1] == 1 else np.tile(needed, 2)


class Transposed(Flow):
    """Element i of lane j reaches element j of lane i."""

    crossing = "lanes become columns"

    def forward(self, marks: Array, source: Region, result: Region) -> Array:
        return marks.transpose(1, 0, 2)

    def backward(self, wanted: Array, source: Region, result: Region) -> Array:
        return wanted.T


class TransposedByMatmul(Transposed):
    """A transpose by a product with the identity, in which one undefined element taints its whole column."""

    def forward(self, marks: Array, source: Region, result: Region) -> Array:
        return COLUMNS_TO_LANES.forward(marks, source, result)


class Sent(Flow):
    """The input goes to another core, which brings the marks of the result. All that is sent counts as used."""

    def forward(self, marks: Array, source: Region, result: Region) -> Array:
        return np.full((1, 1, 1), CLEAN, np.uint8)

    def backward(self, wanted: Array, source: Region, result: Region) -> Array:
        return np.ones((1, 1), np.uint8)


class Control(Elementwise):
    """A predicate or an index. If it is undefined, so is the element that it controls, whether written or not."""

    is_control = True


class CheckedIndex(Control):
    """Indices of which the instruction itself checks those that it uses. The rest may be undefined."""

    def forward(self, marks: Array, source: Region, result: Region) -> Array:
        return np.full((1, 1, 1), CLEAN, np.uint8)


ELEMENTWISE, WHOLE_LANE, PREFIX, BLOCKS, IN_ORDER = Elementwise(), WholeLane(), Prefix(), Blocks(), InOrder()
DOWN_COLUMNS, COLUMNS_TO_LANES, SENT = DownColumns(), ColumnsToLanes(), Sent()
TRANSPOSED, TRANSPOSED_BY_MATMUL, CONTROL = Transposed(), TransposedByMatmul(), Control()
INTO_REGISTERS, CHECKED_INDEX = IntoRegisters(), CheckedIndex()
