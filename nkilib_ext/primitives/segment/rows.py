"""Recurrences and segments along the rows of a transposed tile, one lane after another. All is in float32."""

from collections.abc import Sequence
from dataclasses import dataclass

import nki.isa as nisa
import nki.language as nl

from ...prices import Kind, Term
from ..core.copies import copy, fill
from ..core.flags import Flags, choose_ns
from ..core.groups import Groups
from ..core.in_place import Reversed
from ..core.prices import chip, hold_ns, wait_ns
from ..core.routes import Route, Run
from ..core.rows import TensorRows
from ..core.scratch import Scratch
from ..core.staging import Input, Need, Output, straight
from ..core.tiles import Lanes, Tile, split
from .job import Segments, join_backwards


def _row_needs(other_lanes: Lanes, other_is_wide: bool, initial_is_tile: bool) -> Sequence[Need | None]:
    """Of results, values, another input that may be one column, and ``initial``."""
    lanes = straight(len(other_lanes))
    other = Input(dtype=nl.float32, lanes=other_lanes, replicated=not other_is_wide)
    initial = Input(dtype=nl.float32, lanes=(0,)) if initial_is_tile else None
    return Output(dtype=nl.float32, lanes=lanes), Input(dtype=nl.float32, lanes=lanes), other, initial


@dataclass(frozen=True)
class Recurrence:
    """Work for ``core.rows``: ``dst[i] = (a[i] times dst[i - 1]) plus b[i]``. It takes dst, b, a and ``initial``."""

    a_lanes: Lanes  # for each lane, that of ``a``
    a_is_wide: bool
    initial_is_tile: bool
    times: str = "multiply"
    plus: str = "add"
    exclusive: bool = False  # for gates only: each result is taken before its own ``b`` enters

    def needs(self) -> Sequence[Need | None]:
        return _row_needs(self.a_lanes, self.a_is_wide, self.initial_is_tile)

    def cost(self, count: int) -> float:
        return count * hold_ns(Kind.SCAN, len(self.a_lanes)) + wait_ns()

    def prepare(self, count: int, scratch: Scratch) -> Run:
        times, plus = getattr(nl, self.times), getattr(nl, self.plus)

        def run(dst: Tile, b: Tile, a: Tile, initial: Tile | float) -> None:
            for block in range(dst.shape[1]):
                start = initial[:, block, :] if isinstance(initial, Tile) else float(initial)
                row, factors, terms = dst[:, block, :], a[:, block, :], b[:, block, :]
                if not self.exclusive:
                    nisa.tensor_tensor_scan(dst=row, data0=factors, data1=terms, initial=start, op0=times, op1=plus)
                    continue
                gate = factors[:, 0:1]  # passing it twice changes nothing
                nisa.tensor_tensor_scan(dst=row[:, 0:1], data0=gate, data1=gate, initial=start, op0=times, op1=times)
                if row.shape[1] > 1:
                    nisa.tensor_tensor_scan(
                        dst=row[:, 1:],
                        data0=terms[:, :-1],
                        data1=factors[:, 1:],
                        initial=row[:, 0:1],
                        op0=plus,
                        op1=times,
                    )

        return run


@dataclass(frozen=True)
class GatedSegments:
    """Sums, maxima and minima by the Tensor Engine's transposes, as a recurrence whose ``a`` shuts at each head.

    A running sum is multiplied by 1 or 0. A running maximum is capped at +inf or -inf, and a minimum likewise. For
    ``to_all``, a second scan hands each segment's last lane back to the others.
    """

    job: Segments

    def _scan(self, reverse: bool) -> Route:
        job, name = self.job, self.job.operator.name
        gate = {"add": "multiply", "maximum": "minimum", "minimum": "maximum"}[name]
        work = Recurrence(straight(job.lanes), job.heads_are_wide, job.initial_is_tile, gate, name, job.exclusive)
        rows, whole = TensorRows(work, in_psum=True, lag=3), Groups(job.lanes, job.lanes)
        return Reversed(rows, whole, nl.float32, job.engine, (True, job.heads_are_wide)) if reverse else rows

    def _scans(self) -> list[Route]:
        return [self._scan(self.job.reverse)] + [self._scan(True)] * self.job.to_all

    def needs(self) -> Sequence[Need | None]:
        needs = [scan.needs() for scan in self._scans()]
        return needs[-1][0], needs[0][1], Input(), needs[0][3]

    def cost(self, count: int) -> float:
        return sum(scan.cost(count) for scan in self._scans())

    def prepare(self, count: int, scratch: Scratch) -> Run:
        job, identity, flags = self.job, float(self.job.operator.identity), count if self.job.heads_are_wide else 1
        forwards, backwards = (Flags.take(flags, job.lanes, scratch) for _ in range(2))
        gates = scratch.take(flags, nl.float32, job.lanes)
        scanned = scratch.take(count, nl.float32, job.lanes) if job.to_all else None
        scans = [scan.prepare(count, scratch) for scan in self._scans()]

        def set_gates(joined: Flags) -> None:
            data, vector = joined.as_bytes(), nisa.engine.vector
            if job.operator.is_float_sum:
                nisa.tensor_scalar(dst=gates, data=data, op0=nl.not_equal, operand0=0.0, engine=vector)
            else:  # the identity where the flag is 0, and elsewhere the other infinity
                nisa.tensor_scalar(
                    dst=gates, data=data, op0=nl.add, operand0=-0.5, op1=nl.multiply, operand1=-identity, engine=vector
                )

        def run(dst: Tile, src: Tile, heads: Tile, initial: Tile | float | None) -> None:
            gates_are_flags = job.operator.is_float_sum and not job.reverse
            if job.to_all or not gates_are_flags:
                forwards.set_where(heads, nl.equal)
            if job.reverse:
                join_backwards(backwards, forwards, job.lanes, last_is_joined=True)
            if gates_are_flags:
                nisa.tensor_scalar(dst=gates, data=heads, op0=nl.equal, operand0=0.0, engine=nisa.engine.vector)
            else:
                set_gates(backwards if job.reverse else forwards)
            scans[0](dst if scanned is None else scanned, src, gates, identity if initial is None else initial)
            if scanned is not None:
                join_backwards(backwards, forwards, job.lanes, last_is_joined=False)
                set_gates(backwards)
                if job.operator.is_float_sum:  # only a segment's last lane may count, and there the gate is shut
                    nisa.tensor_copy_predicated(dst=scanned, src=0.0, predicate=backwards.as_bytes())
                scans[1](dst, scanned, gates, identity)

        return run


@dataclass(frozen=True)
class SegmentProducts:
    """Work for ``core.rows``: products of floats, one lane at a time.

    A tree could overflow where no prefix does, and a gate could not shut out a product that has overflowed.
    """

    job: Segments

    def needs(self) -> Sequence[Need | None]:
        return _row_needs(straight(self.job.lanes), self.job.heads_are_wide, self.job.initial_is_tile)

    def cost(self, count: int) -> float:
        elements = int(count * chip().prices[Term.VECTOR_WIDE_STRIDE_FACTOR])  # they lie a row apart
        return self.job.lanes * (self.job.operator.cost(elements) + (1 + self.job.to_all) * choose_ns(elements))

    def prepare(self, count: int, scratch: Scratch) -> Run:
        job, lanes, vector = self.job, self.job.lanes, nisa.engine.vector
        flags = scratch.take(count * lanes, nl.uint8)

        def run(dst: Tile, src: Tile, heads: Tile, initial: Tile | float | None) -> None:
            """The exclusive products go to dst, and the inclusive ones replace src."""
            no_head = split(flags, lanes)[0 : dst.shape[0], 0 : dst.shape[1]]
            nisa.tensor_scalar(dst=no_head, data=heads, op0=nl.equal, operand0=0.0, engine=vector)
            fill(dst, 1)
            joined, before, after = ([each[:, :, i : i + 1] for i in range(lanes)] for each in (no_head, dst, src))
            if job.reverse:  # a lane is joined if the next is no head, and the last is always joined to ``initial``
                joined = joined[1:] + joined[0:1]
                fill(joined[-1], 1)
            product = initial if initial is None or isinstance(initial, Tile) else float(initial)
            for lane in reversed(range(lanes)) if job.reverse else range(lanes):
                if product is not None:
                    nisa.tensor_copy_predicated(dst=before[lane], src=product, predicate=joined[lane])
                product = after[lane]
                nisa.tensor_tensor(dst=product, data1=before[lane], data2=product, op=nl.multiply, engine=vector)
            for lane in reversed(range(1, lanes if job.to_all else 0)):
                nisa.tensor_copy_predicated(dst=after[lane - 1], src=after[lane], predicate=joined[lane])
            if not job.exclusive:
                copy(dst, src)

        return run
