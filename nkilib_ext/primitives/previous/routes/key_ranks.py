"""The route of ``rank_by_key``: every lane sees its whole column, and adds up the keys that equal its own.

Keys are compared by their bits, which is exact on every target. One sum gives both results: a match counts 1, and
256 more if it lies in a lower lane.
"""

from dataclasses import dataclass
from typing import Any

import nki.isa as nisa
import nki.language as nl

from ..core.copies import copy_aside, fill
from ..core.dtypes import WORD_INTEGERS, size_of
from ..core.prices import WAIT, hbm_round_trip_ns, is_trn1, strided_ns, vector_ns
from ..core.psum import evict
from ..core.running import Piece, Route
from ..core.scratch import Scratch
from ..core.staging import FLAT, PACKED, Operand, reads, writes
from ..core.tiles import columns
from ..core.types import QUADRANT, Op, Tile, round_up
from .matmul import BANK_COLUMNS
from .replicas import replicate_by_tensor, replicate_by_vector, replicate_by_vector_ns

KEY_COLUMNS = 16  # in a piece. Each takes a row of scratch in every lane.
_COUNT_BITS = 8
_LOWER_MATCH = 256


def key_rank_routes(keys: Tile, engine: nisa.engine) -> list[Route]:
    # Trn1's Tensor Engine does not keep the bits of a word.
    tensor_is_exact = not (is_trn1() and keys.dtype in WORD_INTEGERS)
    ways = [nisa.engine.vector, nisa.engine.dma]
    if engine == nisa.engine.vector or (engine == nisa.engine.tensor and tensor_is_exact):
        ways = [engine]
    pieces = max(1, columns(keys) // KEY_COLUMNS)
    routes = []
    for way in ways:
        routes.append(KeyRanks(keys.shape[0], keys.dtype, shown_by=way, engine=engine, pieces=pieces))
    return routes


@dataclass
class KeyRanks(nl.NKIObject):
    lanes: int
    dtype: str
    shown_by: nisa.engine  # the engine that brings each column to every lane
    engine: nisa.engine  # the caller's choice
    pieces: int  # how many of full width the call has, and at least 1

    def applies(self, count: int) -> bool:
        return True

    def cost(self, count: int) -> float:
        """By the Vector Engine or by DMA. The Tensor Engine is never weighed against them."""
        if self.shown_by == nisa.engine.dma:
            row_bytes = count * size_of(self.dtype)
            # The keys arrive lane by lane, so the comparisons read those of a column at a stride.
            comparing = 3 * (strided_ns(count * self.lanes, row_bytes) + WAIT)
            trip = hbm_round_trip_ns(self.lanes, row_bytes, loaded_bytes=row_bytes * self.lanes)
            # Only the first piece waits for a whole trip. The others travel two at a time, during the comparisons.
            return (comparing + trip + (self.pieces - 1) * max(comparing, trip / 2)) / self.pieces
        comparing = 3 * (vector_ns(count * self.lanes) + WAIT)
        return comparing + replicate_by_vector_ns(round_up(self.lanes, QUADRANT), count, self.dtype, self.engine)

    def operands(self) -> list[Operand]:
        return [writes("rank"), writes("count"), reads("keys", PACKED if self.shown_by == nisa.engine.dma else FLAT)]

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        lanes = self.lanes
        padded = round_up(lanes, QUADRANT)
        dtype = nl.float32 if self.shown_by == nisa.engine.tensor else self.dtype
        taken = {
            "weights": scratch.take(lanes, nl.float32, lanes),
            "matches": scratch.take(count * lanes, nl.float32, lanes),
            "sums": scratch.take(count, nl.int32, lanes),
            # Two of each, so that other engines can prepare a piece while the Vector Engine compares the last.
            "keys": [scratch.take(count, dtype, padded), scratch.take(count, dtype, padded)],
            "rows": [scratch.take(count * padded, dtype, padded), scratch.take(count * padded, dtype, padded)],
        }
        if self.shown_by == nisa.engine.tensor:
            taken["psum"] = scratch.take_psum(nl.float32)
        return taken

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        lanes = self.lanes
        count = piece.count
        if piece.index == 0:
            _fill_weights(taken["weights"])
        keys = taken["keys"][piece.index % 2]
        rows = taken["rows"][piece.index % 2]
        given = piece.tile("keys")
        # For the Tensor Engine, words pass as float32 and narrower keys are converted: equal keys have equal bits.
        copied = keys.view(given.dtype) if given.dtype in WORD_INTEGERS else keys
        copy_aside(copied[0:lanes], given, self.engine)
        if self.shown_by == nisa.engine.tensor:
            others = self._show_by_tensor(rows, keys[0:lanes], taken["psum"])
            keys = keys.view(nl.int32)
        elif self.shown_by == nisa.engine.dma:
            others = self._show_by_dma(rows, given)
        else:
            replicate_by_vector(rows, keys, self.engine)
            others = rows.reshape_dim(1, (count, keys.shape[0]))[0:lanes, :, 0:lanes]

        # The axes are the lane that asks, the column, and the lane that it compares itself with.
        own = keys[0:lanes].expand_dim(2).broadcast(2, lanes)
        weights = taken["weights"].expand_dim(1).broadcast(1, count)
        matches = taken["matches"].reshape_dim(1, (count, lanes))
        sums = taken["sums"]
        nisa.tensor_tensor(dst=others, data1=others, data2=own, op=nl.bitwise_xor)
        nisa.scalar_tensor_tensor(
            dst=matches, data=others, op0=nl.equal, operand0=0.0, op1=nl.multiply, operand1=weights
        )
        nisa.tensor_reduce(dst=sums, op=nl.add, data=matches, axis=(2,))
        _take_bits(piece.tile("rank"), sums, nl.right_shift, _COUNT_BITS)
        _take_bits(piece.tile("count"), sums, nl.bitwise_and, _LOWER_MATCH - 1)

    def _show_by_tensor(self, rows: Tile, keys: Tile, psum: Tile) -> Tile:
        lanes, count = keys.shape
        in_a_bank = BANK_COLUMNS // lanes
        for first in range(0, count, in_a_bank):
            width = min(in_a_bank, count - first)
            start = first // in_a_bank % 2 * BANK_COLUMNS
            bank = psum[0:lanes, start : start + width * lanes]
            for i in range(width):
                replicate_by_tensor(bank[:, i * lanes : (i + 1) * lanes], keys[:, first + i : first + i + 1])
            evict(rows[0:lanes, first * lanes : (first + width) * lanes], bank)
        return rows[0:lanes, 0 : count * lanes].view(nl.int32).reshape_dim(1, (count, lanes))

    def _show_by_dma(self, rows: Tile, keys: Tile) -> Tile:
        """The keys go to HBM, from where every lane can load them all."""
        lanes, count = keys.shape
        parked = nl.ndarray((lanes, count), dtype=keys.dtype, buffer=nl.private_hbm)
        loaded = rows[0:lanes, 0 : lanes * count]
        nisa.dma_copy(dst=parked, src=keys)
        nisa.dma_copy(dst=loaded, src=parked.ap(pattern=[[0, lanes], [1, lanes * count]]))
        return loaded.reshape_dim(1, (lanes, count)).permute((0, 2, 1))


def _take_bits(dst: Tile, sums: Tile, op: Op, operand: int) -> None:
    """A bitwise operator does not convert, so the sums are seen in dst's dtype."""
    nisa.tensor_scalar(dst=dst, data=sums.view(dst.dtype), op0=op, operand0=operand)


def _fill_weights(weights: Tile) -> None:
    """What lane i counts for a match in lane k, in ``weights[i, k]``."""
    fill(weights, _LOWER_MATCH + 1)
    nisa.affine_select(
        dst=weights,
        pattern=[[-1, weights.shape[1]]],
        channel_multiplier=1,
        on_true_tile=weights,
        on_false_value=1.0,
        cmp_op=nl.greater_equal,
        offset=-1,
    )
