"""Work across lanes as work along them: transpose the columns into rows, run there, and transpose the results back.

The *work* is itself a route. Each of its needs names a dtype and lanes, its ``count`` is blocks, and its tiles are
rows: ``(height, blocks, n)``, with a row of n elements for each column of n lanes. They may have fewer lanes or blocks
than it prepared for. Its results never lie on its inputs, which it may overwrite. An operand for which it has no need
reaches it untouched.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import nki.isa as nisa

from ...chips import LANES, QUADRANT
from ...prices import Kind
from .prices import quadrant_change_ns, wait_ns
from .repeats import repeat, repeat_ns
from .routes import Route, Run, once
from .scratch import Scratch
from .staging import Input, Need, Output
from .tensor_transposes import TensorTransposes, block_ns, for_transposing, latency_ns, travels_as_itself
from .tiles import Tile, ceil_div, spans, split
from .vector_transposes import VectorTransposes, replicate_column, replicate_column_ns


class _Rows(NamedTuple):
    """One operand of the work."""

    place: int
    dtype: str
    lanes: int  # of its tile
    length: int  # of its rows
    is_input: bool


class _Operands(NamedTuple):
    outputs: list[_Rows]
    inputs: list[_Rows]
    replicated: list[_Rows]


def _operands(work: Route) -> _Operands:
    operands = _Operands([], [], [])
    for place, need in enumerate(work.needs()):
        if isinstance(need, Input | Output):
            assert need.dtype is not None and need.lanes is not None
            rows = _Rows(place, need.dtype, len(need.lanes), len(need.lanes), isinstance(need, Input))
            if isinstance(need, Output):
                operands.outputs.append(rows._replace(length=need.period or rows.lanes))
            else:
                (operands.replicated if need.replicated else operands.inputs).append(rows)
    return operands


class _Batch(NamedTuple):
    """The rows that the work gets at once."""

    blocks: slice
    height: int


def _batches(count: int, height: int, most: int) -> list[_Batch]:
    """A partial block goes alone, so that the work never meets a lane that was not written."""
    whole, rest = divmod(count, height)
    return [_Batch(span, height) for span in spans(whole, most)] + [_Batch(slice(whole, whole + 1), rest)] * (rest > 0)


def _batches_ns(work: Route, batches: list[_Batch]) -> list[float]:
    return [work.cost(batch.blocks.stop - batch.blocks.start) for batch in batches]


def _prepare_replicas(
    replicated: list[_Rows], lanes: int, engine: nisa.engine, scratch: Scratch
) -> Callable[[Sequence[Tile], _Batch], dict[int, Tile]]:
    """A function that gives a batch its rows of those inputs that are one column. They are made once."""
    replicas = {each.place: scratch.take(each.length, each.dtype, lanes) for each in replicated}

    @once
    def write(given: Sequence[Tile]) -> None:
        for place, replica in replicas.items():
            replicate_column(replica, given[place], engine, may_repeat=False)

    def rows(given: Sequence[Tile], batch: _Batch) -> dict[int, Tile]:
        write(given)
        blocks = batch.blocks.stop - batch.blocks.start
        return {place: each[0 : batch.height].expand_dim(1).broadcast(1, blocks) for place, each in replicas.items()}

    return rows


@dataclass(frozen=True)
class VectorRows:
    """By the Vector Engine's transposes. An output's period, if it has one, is 32, or 1 for whole squares."""

    work: Route
    engine: nisa.engine
    height: int = QUADRANT
    batch: int | None = None  # the most blocks for the work at once; by default all, with a last one partly unwritten
    most_elements: int = 4096  # of an operand's rows in one lane; more would not fit the scratch

    def needs(self) -> Sequence[Need | None]:
        return [need and replace(need, flat=True, private=False) for need in self.work.needs()]

    def _transposes(self, rows: _Rows) -> VectorTransposes:
        lanes = max(rows.length, min(rows.lanes, QUADRANT))
        return VectorTransposes(lanes, rows.dtype, self.engine, self.height, rows.is_input and self.height > QUADRANT)

    def _go_together(self, outputs: list[_Rows], count: int) -> bool:
        """Whether there are several outputs, which can share their way back."""
        lanes = outputs[0].lanes
        return len(outputs) > 1 and all(
            each.lanes == each.length == lanes and not self._transposes(each).stacks(count) for each in outputs
        )

    def _batches(self, count: int) -> list[_Batch]:
        if self.batch is None:
            return [_Batch(slice(0, ceil_div(count, self.height)), min(count, self.height))]
        return _batches(count, self.height, self.batch)

    def cost(self, count: int) -> float:
        outputs, inputs, replicated = _operands(self.work)
        if self.height - QUADRANT >= count or ceil_div(count, self.height) * inputs[0].length > self.most_elements:
            return math.inf
        if count % QUADRANT and any(each.length == 1 < each.lanes for each in outputs):
            return math.inf
        total = sum(_batches_ns(self.work, self._batches(count)))
        total += sum(self._transposes(each).cost(count) for each in outputs + inputs)
        if self._go_together(outputs, count):
            pairs = ceil_div(outputs[0].lanes, QUADRANT) * ceil_div(min(count, self.height), QUADRANT)
            total -= (len(outputs) - 1) * (pairs * quadrant_change_ns() + wait_ns(Kind.TRANSPOSE))
        total += sum(
            repeat_ns(each.lanes, max(each.length, QUADRANT), count, each.dtype, self.engine) for each in outputs
        )
        return total + sum(
            replicate_column_ns(self.height, each.length, each.dtype, self.engine) for each in replicated
        )

    def prepare(self, count: int, scratch: Scratch) -> Run:
        outputs, inputs, replicated = _operands(self.work)
        blocks, batches = ceil_div(count, self.height), self._batches(count)
        work = self.work.prepare(batches[0].blocks.stop, scratch)
        replicas = _prepare_replicas(replicated, min(count, self.height), self.engine, scratch)
        room = {each: scratch.take(blocks * each.length, each.dtype) for each in outputs + inputs}
        kinds = dict.fromkeys(self._transposes(each) for each in room)
        transposes = {kind: kind.prepare(count, scratch) for kind in kinds}
        together = self._go_together(outputs, count)

        def run(*given: Tile) -> None:
            rows = {each.place: split(tile, each.length) for each, tile in room.items()}
            replicas(given, batches[0])  # first, so that the transposes hide the wait for them
            for each in inputs:
                transposes[self._transposes(each)][0](rows[each.place], given[each.place])
            for batch in batches:
                tiles = {place: tile[0 : batch.height, batch.blocks] for place, tile in rows.items()}
                work(*(dict(enumerate(given)) | tiles | replicas(given, batch)).values())
            if together:
                self._transposes(outputs[0]).from_rows_together([(given[i.place], rows[i.place]) for i in outputs])
            for each in [] if together else outputs:
                kind, results = self._transposes(each), rows[each.place]
                results = results if each.length == kind.lanes else results.broadcast(2, kind.lanes)
                transposes[kind][1](given[each.place], results)
                repeat(given[each.place], kind.lanes, self.engine)

        return run


@dataclass(frozen=True)
class TensorRows:
    """By the Tensor Engine's transposes. An output's period is 1 if it has one.

    All operands have 32 bits, or all the same dtype. While the work runs on one batch, the next is transposed and the
    last goes back.
    """

    work: Route
    batch: int = 2  # the most blocks for the work at once
    in_psum: bool = False  # whether the work can read its first input from PSUM; it must then leave it unchanged
    lag: int = 2  # batches that set out before the first returns; more take more scratch, and wait less

    def needs(self) -> Sequence[Need | None]:
        return [
            need
            and (replace(need, flat=True) if isinstance(need, Input) and need.replicated else for_transposing(need))
            for need in self.work.needs()
        ]

    def cost(self, count: int) -> float:
        outputs, inputs, _ = _operands(self.work)
        on_tensor, on_vector = (len(outputs + inputs) * ceil_div(count, LANES) * ns for ns in block_ns(inputs[0].dtype))
        batches = _batches_ns(self.work, _batches(count, LANES, self.batch))
        # Nothing overlaps the first batch's way there, nor the last one's way back.
        alone = on_tensor / len(batches)
        return 2 * (latency_ns() + wait_ns()) + alone + max(on_tensor - alone + batches[0], on_vector + sum(batches))

    def prepare(self, count: int, scratch: Scratch) -> Run:
        outputs, inputs, replicated = _operands(self.work)
        batches = _batches(count, LANES, self.batch)
        most, first = batches[0].blocks.stop, inputs[0]
        transposes = TensorTransposes(first.dtype, scratch)
        # Half a bank keeps its rows through three more transposes, and holds two blocks.
        stays = self.in_psum and travels_as_itself(first.dtype) and len(outputs + inputs) <= 3 and most <= 2
        replicas = _prepare_replicas(replicated, min(count, LANES), nisa.engine.unknown, scratch)
        works = [self.work.prepare(most, scratch) for _ in batches[0:2]]
        room = [
            {each: scratch.take(most * each.length, each.dtype) for each in outputs + inputs[stays:]}
            for _ in batches[0 : self.lag]
        ]

        def run(*given: Tile) -> None:
            def blocks(each: _Rows, batch: _Batch) -> Tile:
                start = batch.blocks.start * LANES
                return split(given[each.place][:, start : min(batch.blocks.stop * LANES, count)], batch.height)

            rows: list[dict[int, Tile]] = []
            for step in range(len(batches) + self.lag):
                if step < len(batches):
                    batch = batches[step]
                    size = batch.blocks.stop - batch.blocks.start
                    tiles = {
                        each.place: split(tile, each.length)[0 : batch.height, 0:size]
                        for each, tile in room[step % self.lag].items()
                    }
                    for each in inputs[stays:]:
                        transposes.transpose(tiles[each.place], blocks(each, batch))
                    if stays:
                        tiles[first.place] = transposes.into_psum(blocks(first, batch), batch.height)
                    rows.append(tiles | replicas(given, batch))
                if 1 <= step <= len(batches):
                    works[(step - 1) % 2](*(dict(enumerate(given)) | rows[step - 1]).values())
                if (done := step - self.lag) >= 0:
                    for each in reversed(outputs):  # the work finishes its first output last
                        transposes.transpose(blocks(each, batches[done]), rows[done][each.place])

        return run
