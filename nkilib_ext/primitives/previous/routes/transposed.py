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
from ..core.staging import FLAT, ON_LANE_ZERO, PACKED, PACKED_ON_LANE_ZERO, Operand, reads, writes
from ..core.types import LANES, Tile, ceil_div

_TRANSPOSE_NS = 107.0  # for one block of one operand
_TRN1_TRANSPOSE_NS = 366.0
_THERE_AND_BACK_NS = 1200.0  # for the first block, apart from the work on it


def _lag() -> int:
    """Steps between the work on a block and its way back, so that the Tensor Engine need not wait for the work."""
    return 0 if is_trn1() else 3  # on Trn1 the Vector Engine is the busy one


def transposed_dtype(dtype: str) -> str:
    """What to transpose these floats as."""
    return dtype if dtype in HALF_FLOATS else nl.float32


def transposed_input(name: str, dtype: str, lanes: Optional[list[int]] = None, pad: Optional[float] = None) -> Operand:
    """A transpose is a matmul with an identity, so its input must start on lane 0, as that does."""
    form = ON_LANE_ZERO if dtype in FLOATS else PACKED_ON_LANE_ZERO  # integers are seen as floats
    return reads(name, PACKED if is_trn1() else form, dtype, lanes, pad)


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
    places = 2 * PSUM_BANK_BYTES // size_of(carrier) // (parts * LANES)
    assert len(dtypes) <= places, "too many operands for the transposed route, which is a fault in nkilib_ext"
    transposer = Transposer(scratch.take_psum(carrier), parts, places, [], [])
    for _ in range(min(_lag() + 2, ceil_div(count, LANES))):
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
    transposes = _TRANSPOSE_NS * tiles
    if is_trn1():
        transposes = _TRN1_TRANSPOSE_NS * tiles
        work_ns += 2 * tiles * vector_ns(2 * LANES)
    return _THERE_AND_BACK_NS + work_ns + (ceil_div(count, LANES) - 1) * max(transposes, work_ns)


@dataclass
class Journey(nl.NKIObject):
    """Where one block is."""

    inputs: list[Tile]  # its columns of each
    outputs: list[Tile]
    slot: Slot
    rows: list[Any]  # for each input; in PSUM until they have landed
    results: list[Tile]  # what the work returned
    returned: list[Any]  # for each output, its place in PSUM; None if it went straight there


@dataclass
class Transposer(nl.NKIObject):
    """Each step moves every block under way on by one stage.

        steps after it sets out    what happens to a block
        0                          the inputs that have to land in SBUF are transposed into PSUM
        1                          they land, and the other inputs are transposed
        2                          the work runs
        2 + lag                    its results are transposed back into PSUM
        3 + lag                    they leave for the outputs

    The transposes take the places in PSUM in turn. What one step puts there, the next takes out before it transposes
    anything itself, so a place is never overwritten too soon, and stays free for as long as can be.
    """

    psum: Tile
    parts: int  # transposes for one tile: two on Trn1 for 32 bits
    places: int  # tiles that PSUM holds
    slots: list[Slot]
    halves: list[Tile]  # on Trn1, for each operand and direction: its 16-bit halves as float32
    turn: int = 0  # the next place

    def run(self, inputs: list[Tile], outputs: list[Tile], work: Work, state: Any) -> None:
        """``work`` returns rows as long as each output has lanes, or one column that all its lanes get."""
        count = (outputs + inputs)[0].shape[1]
        blocks = ceil_div(count, LANES)
        lag = _lag()
        journeys = []
        for index in range(blocks):
            slot = self.slots[index % len(self.slots)]
            rows = [None] * len(inputs)
            journeys.append(Journey(_block_of(inputs, index), _block_of(outputs, index), slot, rows, [], []))
        for step in range(blocks + lag + 3):
            if 0 <= step - 1 < blocks:
                self._land(journeys[step - 1])
            if 0 <= step - 2 < blocks:
                journey = journeys[step - 2]
                journey.results = work(state, _as_block(journey, (step - 2) * LANES, count))
            if 0 <= step - lag - 3 < blocks:
                self._deliver(journeys[step - lag - 3])
            if 0 <= step - 1 < blocks:
                self._send(journeys[step - 1], those_that_land=False)
            if step < blocks:
                self._send(journeys[step], those_that_land=True)
            if 0 <= step - lag - 2 < blocks:
                self._send_back(journeys[step - lag - 2])

    def _next_place(self, lanes: int) -> Tile:
        first = self.turn * self.parts * LANES
        self.turn = (self.turn + 1) % self.places
        return self.psum[0:lanes, first : first + self.parts * LANES]

    def _send(self, journey: Journey, those_that_land: bool) -> None:
        """The inputs that have to land in SBUF set out a step before those that stay in PSUM."""
        for i in range(len(journey.inputs)):
            if (journey.slot.landings[i] is not None) == those_that_land:
                tile = journey.inputs[i]
                lanes, count = tile.shape
                place = self._next_place(count)
                self._transpose(place, tile, count, 2 * i)
                journey.rows[i] = place if those_that_land else place[:, 0:lanes]

    def _land(self, journey: Journey) -> None:
        for i in range(len(journey.inputs)):
            landing = journey.slot.landings[i]
            if landing is not None:
                lanes, count = journey.inputs[i].shape
                self._leave_psum(landing[0:count, 0:lanes], journey.rows[i], landing.dtype)
                journey.rows[i] = landing[0:count, 0:lanes]

    def _send_back(self, journey: Journey) -> None:
        for i in range(len(journey.outputs)):
            output = journey.outputs[i]
            rows = journey.results[i]
            is_direct = not is_trn1() and rows.dtype == self.psum.dtype and lands_in(output, rows.dtype)
            place = output if is_direct else self._next_place(output.shape[0])
            self._transpose(place, rows, output.shape[0], 2 * i + 1)
            journey.returned.append(None if is_direct else place)

    def _deliver(self, journey: Journey) -> None:
        for i in range(len(journey.outputs)):
            if journey.returned[i] is not None:
                self._leave_psum(journey.outputs[i], journey.returned[i], journey.results[i].dtype)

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


def _as_block(journey: Journey, first: int, count: int) -> Block:
    """What the work gets for the block that starts on column ``first`` of ``count``."""
    block = Block(journey.rows, [], first)
    for result in journey.slot.results:
        block.results.append(result[0 : min(LANES, count - first)])
    return block


def _block_of(tiles: list[Tile], index: int) -> list[Tile]:
    views = []
    for tile in tiles:
        views.append(tile[:, index * LANES : min((index + 1) * LANES, tile.shape[1])])
    return views
