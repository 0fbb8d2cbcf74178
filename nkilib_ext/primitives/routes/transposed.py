"""The general transposed route: the Tensor Engine turns columns into rows, work runs along them, and it turns back.

A route that builds on it lists its operands with ``transposed_input`` and ``transposed_output``, takes a
``Transposer``, and runs it with a function ``work(state, block)``. That is called for every block of 128 columns, and
returns one tile of rows for each output. Blocks overlap in time, so that all engines are busy at once.

Every bit survives the journey, on every target. On Trn1 a transpose is a matmul, in which one infinity or NaN would
spoil its neighbours, so there the data travels as 16-bit whole numbers.
"""

from dataclasses import dataclass
from typing import Any, Callable, Optional

import nki.isa as nisa
import nki.language as nl

from ..core.copies import copy
from ..core.dtypes import FLOATS, HALF_FLOATS, size_of
from ..core.prices import is_trn1, vector_ns
from ..core.psum import evict, lands_in
from ..core.scratch import PSUM_BANK_BYTES, Scratch
from ..core.staging import FLAT, ON_LANE_ZERO, PACKED, Operand, reads, writes
from ..core.types import LANES, Tile, ceil_div

_LONGEST_LAG = 4  # blocks between a transpose and its way back: enough to hide the work on one


def transposed_dtype(dtype: str) -> str:
    """What to transpose these floats as."""
    return dtype if dtype in HALF_FLOATS else nl.float32


def transposed_input(name: str, dtype: str, lanes: Optional[list[int]] = None, pad: Optional[float] = None) -> Operand:
    """A transpose is a matmul with an identity, so its input must start on lane 0, as that does."""
    return reads(name, PACKED if is_trn1() else ON_LANE_ZERO, dtype, lanes, pad)


def transposed_output(name: str, dtype: str) -> Operand:
    """For rows of ``dtype``. From Trn2 on, floats are converted to the output's dtype as they leave PSUM."""
    return writes(name, FLAT) if dtype in FLOATS and not is_trn1() else writes(name, PACKED, dtype)


@dataclass
class Block(nl.NKIObject):
    """Up to 128 columns, each as a row in one lane. Only the tiles of ``rows`` are ever in PSUM."""

    rows: list[Tile]  # for each input, (columns, its lanes)
    results: list[Tile]  # for each output, (columns, 128) in SBUF, for the work to fill and return a part of
    first: int  # column within the piece


@dataclass
class Slot(nl.NKIObject):
    """The scratch of one block on its way."""

    landings: list[Any]  # for each input, where its rows go from PSUM; None if they stay
    results: list[Any]


Work = Callable[[Any, Block], list[Tile]]


def take_transposer(
    inputs: list[str], outputs: list[str], count: int, scratch: Scratch, in_psum: int = 1
) -> "Transposer":
    """For a route's ``take``.

    Args:
        inputs: The dtype of each input. Inputs and outputs all have 32 bits, or are all the same 16-bit float.
        outputs: The dtype of each output's rows.
        count: The piece's columns.
        scratch: The route's scratch.
        in_psum: The first so many inputs may stay in PSUM. No instruction reads two tiles from there.
    """
    dtypes = inputs + outputs
    carrier = nl.float32 if is_trn1() else transposed_dtype(dtypes[0])
    parts = size_of(dtypes[0]) // 2 if is_trn1() else 1
    span = max(len(inputs), len(outputs)) * parts * LANES
    depth = min(8, 2 * PSUM_BANK_BYTES // size_of(carrier) // span)
    transposer = Transposer(scratch.take_psum(carrier), parts, span, depth, [], [])
    for _ in range(min(depth, ceil_div(count, LANES))):
        slot = Slot([], [])
        for i in range(len(inputs)):
            stays = i < in_psum and inputs[i] == carrier and not is_trn1()
            slot.landings.append(None if stays else scratch.take(LANES, inputs[i]))
        for dtype in outputs:
            slot.results.append(scratch.take(LANES, dtype))
        transposer.slots.append(slot)
    if is_trn1():
        for _ in range(2 * max(len(inputs), len(outputs))):
            transposer.halves.append(scratch.take(parts * LANES, nl.float32))
    return transposer


def transposed_ns(count: int, tiles: int, work_ns: float) -> float:
    """The price of a piece, given its number of inputs and outputs and the Vector Engine's time on one block."""
    transposes = 107.0 * tiles
    if is_trn1():
        transposes = 366.0 * tiles
        work_ns += 2 * tiles * vector_ns(2 * LANES)
    return 1200 + work_ns + (ceil_div(count, LANES) - 1) * max(transposes, work_ns)


@dataclass
class Transposer(nl.NKIObject):
    psum: Tile
    parts: int  # transposes for one tile: two on Trn1 for 32 bits
    span: int  # columns of PSUM for one block, which it uses in both directions
    depth: int  # blocks that PSUM holds
    slots: list[Slot]
    halves: list[Tile]  # on Trn1, for each operand and direction: its 16-bit halves as float32

    def run(self, inputs: list[Tile], outputs: list[Tile], work: Work, state: Any) -> None:
        """``work`` returns rows as long as each output has lanes, or one column that all its lanes get."""
        count = (outputs + inputs)[0].shape[1]
        blocks = ceil_div(count, LANES)
        work_lag = min(1, self.depth - 1)
        lag = min(_LONGEST_LAG, self.depth - 1)
        results: list[list[Tile]] = []
        for step in range(blocks + lag + 1):
            if 0 <= step - lag - 1 < blocks:
                self._deliver(_block_of(outputs, step - lag - 1), results[step - lag - 1], step - lag - 1)
            if step < blocks:
                self._send(_block_of(inputs, step), step)
            if 0 <= step - work_lag < blocks:
                index = step - work_lag
                results.append(work(state, self._receive(inputs, index, min(LANES, count - index * LANES))))
            if 0 <= step - lag < blocks:
                self._send_back(_block_of(outputs, step - lag), results[step - lag], step - lag)

    def _place(self, index: int, operand: int, lanes: int) -> Tile:
        """One operand's part of a block's span of PSUM."""
        first = index % self.depth * self.span + operand * self.parts * LANES
        return self.psum[0:lanes, first : first + self.parts * LANES]

    def _send(self, inputs: list[Tile], index: int) -> None:
        for i in range(len(inputs)):
            tile = inputs[i]
            self._transpose(self._place(index, i, tile.shape[1]), tile, tile.shape[1], 2 * i)

    def _receive(self, inputs: list[Tile], index: int, count: int) -> Block:
        slot = self.slots[index % self.depth]
        block = Block([], [], index * LANES)
        for i in range(len(inputs)):
            lanes = inputs[i].shape[0]
            place = self._place(index, i, count)
            if slot.landings[i] is None:
                block.rows.append(place[:, 0:lanes])
            else:
                block.rows.append(slot.landings[i][0:count, 0:lanes])
                self._leave_psum(block.rows[i], place, block.rows[i].dtype)
        for result in slot.results:
            block.results.append(result[0:count])
        return block

    def _goes_direct(self, output: Tile, rows: Tile) -> bool:
        return not is_trn1() and rows.dtype == self.psum.dtype and lands_in(output, rows.dtype)

    def _send_back(self, outputs: list[Tile], results: list[Tile], index: int) -> None:
        for i in range(len(outputs)):
            output = outputs[i]
            place = output if self._goes_direct(output, results[i]) else self._place(index, i, output.shape[0])
            self._transpose(place, results[i], output.shape[0], 2 * i + 1)

    def _deliver(self, outputs: list[Tile], results: list[Tile], index: int) -> None:
        for i in range(len(outputs)):
            output = outputs[i]
            rows = results[i]
            if not self._goes_direct(output, rows):
                self._leave_psum(output, self._place(index, i, output.shape[0]), rows.dtype)

    def _transpose(self, place: Tile, tile: Tile, count: int, halves_index: int) -> None:
        """Transpose ``count`` columns into PSUM. A tile of one column is repeated."""
        lanes, given = tile.shape
        parts = []
        if is_trn1():
            halves = self.halves[halves_index][0:lanes, 0 : self.parts * given]
            copy(halves, tile.view(nl.uint16))
            for part in range(self.parts):
                parts.append(halves[:, part : self.parts * given : self.parts])
        else:
            parts.append(tile if tile.dtype == self.psum.dtype else tile.view(self.psum.dtype))
        for part in range(len(parts)):
            data = parts[part]
            if given < count:
                data = data.broadcast(1, count)
            dst = place[:, part * LANES : part * LANES + lanes]
            nisa.nc_transpose(dst=dst, data=data, engine=nisa.engine.tensor)

    def _leave_psum(self, dst: Tile, place: Tile, dtype: str) -> None:
        """``dtype`` is what the transposed bits stand for."""
        count = dst.shape[1]
        if is_trn1():
            halves = dst.view(nl.uint16).reshape_dim(1, (count, self.parts)).permute((0, 2, 1))
            evict(halves, place.reshape_dim(1, (self.parts, LANES))[:, :, 0:count])
        else:
            evict(dst if dtype in FLOATS else dst.view(place.dtype), place[:, 0:count])


def _block_of(tiles: list[Tile], index: int) -> list[Tile]:
    views = []
    for tile in tiles:
        views.append(tile[:, index * LANES : min((index + 1) * LANES, tile.shape[1])])
    return views
