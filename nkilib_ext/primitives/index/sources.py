"""The first step of ``scatter`` and ``compact``: finding, for each lane of dst, the lane of src that it takes.

A *source* is a uint32. Any number beyond src's last lane means that nothing is taken.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import nki.isa as nisa
import nki.language as nl

from ..core.copies import copy, fill, number_lanes
from ..core.operators import Op
from ..core.routes import once
from ..core.scratch import Scratch
from ..core.tiles import Tile, widened
from .replicas import Replicas


class Search(NamedTuple):
    """Each function acts once in a call."""

    sources: Tile
    find: Callable[[Tile], None]  # writes them, given the caller's column of indices or flags
    write_count: Callable[[Tile], None] | None = None


@dataclass(frozen=True)
class HighestSender:
    """For ``scatter``: each lane of dst looks for the highest lane whose index names it."""

    replicas: Replicas

    def prepare(self, scratch: Scratch) -> Search:
        lanes, viewers = self.replicas.lanes, self.replicas.viewers
        replicate = self.replicas.prepare(1, scratch)  # an index that float32 rounds names no lane anyway
        own, highest = scratch.constant(number_lanes, 1, nl.float32, viewers), scratch.take(1, nl.float32, viewers)
        senders, matches = (scratch.take(lanes, nl.float32, viewers) for _ in range(2))
        sources = scratch.take(1, nl.uint32, viewers)

        def find(targets: Tile) -> None:
            nisa.iota(dst=senders, pattern=[[1, lanes]], offset=1)  # so that 0 stands for none, and ends as -1
            rows = replicate(targets)[:, 0]
            nisa.scalar_tensor_tensor(
                dst=matches, data=rows, op0=nl.equal, operand0=own, op1=nl.multiply, operand1=senders
            )
            nisa.tensor_reduce(dst=highest, op=nl.maximum, data=matches, axis=(1,), keepdims=True)
            _with_number(sources.view(nl.int32), highest, nl.add, -1)

        return Search(sources, once(find))


@dataclass(frozen=True)
class FlaggedInOrder:
    """For ``compact``: lane i takes the first lane up to which more than i are flagged."""

    replicas: Replicas

    def prepare(self, scratch: Scratch) -> Search:
        lanes, viewers = self.replicas.lanes, self.replicas.viewers
        replicate = self.replicas.prepare(1, scratch, lambda dst, flags: _with_number(dst, flags, nl.not_equal, 0))
        own, sources = scratch.constant(number_lanes, 1, nl.float32, viewers), scratch.take(1, nl.uint32, viewers)
        running, work = (scratch.take(lanes, nl.float32, viewers) for _ in range(2))

        def find(predicate: Tile) -> None:
            flags = replicate(predicate)[:, 0]
            fill(work, 0)
            nisa.tensor_tensor_scan(dst=running, data0=flags, data1=work, initial=0.0, op0=nl.add, op1=nl.add)
            # The lanes before that first one are those up to which at most i are flagged. If there is none, all are.
            nisa.tensor_scalar(dst=work, data=running, op0=nl.less_equal, operand0=own, engine=nisa.engine.vector)
            nisa.tensor_reduce(dst=sources, op=nl.add, data=work, axis=(1,), keepdims=True)

        return Search(sources, once(find), once(lambda count: copy(count, running[0 : count.shape[0], lanes - 1 :])))


def _with_number(dst: Tile, data: Tile, op: Op, number: int) -> None:
    nisa.tensor_scalar(dst=dst, data=data, op0=op, operand0=float(number), engine=nisa.engine.vector)


def clamp(dst: Tile, sources: Tile, highest: int) -> None:
    """So that no address can overflow. This is done in float32, which rounds only numbers far above any lane."""
    _with_number(dst, sources, nl.minimum, highest)


def flag_found(flags: Tile, sources: Tile, src_lanes: int) -> None:
    """Flag the elements that have a source. The others of dst are left alone."""
    _with_number(flags, widened(sources, flags.shape[1]), nl.less, src_lanes)
