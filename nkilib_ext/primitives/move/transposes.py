"""Lanes become columns, and columns lanes."""

from collections.abc import Callable

import nki.isa as nisa

from ...chips import LANES, QUADRANT
from ..core.checks import check_engine, check_same_dtype, check_tile
from ..core.copies import copy_aside
from ..core.dtypes import HALF_FLOATS
from ..core.overlap import check_overlaps
from ..core.scratch import Scratch, with_scratch
from ..core.tensor_transposes import TensorTransposes, travels_as_itself
from ..core.tiles import Alloc, Tile, is_packed, pieces, spans, split
from ..core.vector_transposes import transpose_square

_STAGED_BLOCKS = 4
_TURNS = 3  # of scratch, so that one engine can fill a tile while another reads the last


def transpose(dst: Tile, src: Tile, engine: nisa.engine = nisa.engine.unknown, alloc: Alloc | None = None) -> None:
    """``dst[j, i] = src[i, j]``, or block by block ``dst[j, b, i] = src[i, b, j]``, bit for bit.

    Args:
        dst: ``(N, P)`` or ``(N, B, P)`` tile with ``src``'s dtype. It may be ``src`` if the blocks are square.
        src: ``(P, N)`` or ``(P, B, N)`` tile of any dtype, with N up to 128.
        engine: ``nisa.engine.tensor`` is as exact, and several times faster for blocks above 32 x 32.
        alloc: Source of scratch: at most 10 KiB a lane.

    Example:
        transpose(keys_by_column, keys, engine=nisa.engine.tensor)

    Cost: a Vector transpose for every 32 x 32. The Tensor Engine takes one for each block, or two on Trn1 for 32 bits.
    """
    name = "transpose"
    check_tile(name, "dst", dst)
    check_tile(name, "src", src)
    assert len(src.shape) <= 3 and tuple(dst.shape) == tuple(src.shape)[::-1], (
        f"{name}: src must be (P, N) and dst (N, P), or (P, B, N) and (N, B, P), with N up to {LANES}, "
        f"got src {src.shape} and dst {dst.shape}"
    )
    check_same_dtype(name, "dst", dst, "src", src)
    check_overlaps(name, {"dst": dst}, {"src": src})
    check_engine(name, engine, nisa.engine.tensor)
    if len(src.shape) == 2:
        dst, src = dst.expand_dim(1), src.expand_dim(1)
    prepare = _by_tensor if engine == nisa.engine.tensor else _by_vector
    with_scratch(alloc, lambda scratch: prepare(dst, src, engine, scratch))()


def _take_blocks(like: Tile, blocks: int, scratch: Scratch) -> list[Tile]:
    turns = min(_TURNS, len(spans(like.shape[1], blocks)))
    return [scratch.take(blocks * like.shape[2], like.dtype, like.shape[0]) for _ in range(turns)]


def _like(tiles: list[Tile], turn: int, blocks: Tile) -> Tile:
    return split(tiles[turn % len(tiles)], blocks.shape[2])[:, 0 : blocks.shape[1]]


def _copy(dst: Tile, src: Tile, engine: nisa.engine = nisa.engine.vector) -> None:
    for to, of in pieces([dst, src]):
        copy_aside(to, of, engine)


def _by_vector(dst: Tile, src: Tile, engine: nisa.engine, scratch: Scratch) -> Callable[[], None]:
    lanes, blocks, count = src.shape
    # Square blocks may lie on each other, and then a square would be written before it is read.
    stages = _take_blocks(src, _STAGED_BLOCKS, scratch) if lanes == count > QUADRANT else []

    def run() -> None:
        for turn, span in enumerate(spans(blocks, _STAGED_BLOCKS if stages else blocks)):
            to, of = dst[:, span], src[:, span]
            if stages:
                _copy(_like(stages, turn, of), of, engine)
                of = _like(stages, turn, of)
            # Transposes that join the same two quadrants are quickest together.
            for down in spans(lanes, QUADRANT):
                for along in spans(count, QUADRANT):
                    for block in range(of.shape[1]):
                        transpose_square(to[along, block, down], of[down, block, along])

    return run


def _by_tensor(dst: Tile, src: Tile, engine: nisa.engine, scratch: Scratch) -> Callable[[], None]:
    transposes = TensorTransposes(src.dtype, scratch)
    is_readable = _is_usual(src) and (src.shape[0] > 64 or not travels_as_itself(src.dtype))  # it starts on lane 0
    at_once = transposes.blocks_at_once
    evicting = nisa.engine.vector if src.dtype in HALF_FLOATS else engine  # it copies those twice as fast
    sources = [] if is_readable else _take_blocks(src, at_once, scratch)
    results = [] if _is_usual(dst) else _take_blocks(dst, at_once, scratch)

    def run() -> None:
        for turn, span in enumerate(spans(src.shape[1], at_once)):
            to, of = dst[:, span], src[:, span]
            if sources:
                _copy(_like(sources, turn, of), of)
            transposes.transpose(
                _like(results, turn, to) if results else to,
                _like(sources, turn, of) if sources else of,
                evicting,
            )
            if results:
                _copy(to, _like(results, turn, to))

    return run


def _is_usual(tile: Tile) -> bool:
    """In SBUF, with rows that have no gaps, and blocks near enough for one instruction to span them as halves."""
    return is_packed(tile) and (tile.shape[1] == 1 or 0 < tile.strides[1] < 16384)
