"""Lanes that take different paths."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import nki.isa as nisa
import nki.language as nl

from ..core.checks import check_constant, check_per_lane, check_same_dtype, check_tile, is_number
from ..core.copies import copy
from ..core.flags import choose_ns
from ..core.groups import make_groups
from ..core.moves import issue, straight_across
from ..core.overlap import check_overlaps
from ..core.routes import Run, run
from ..core.scratch import Scratch, with_scratch
from ..core.staging import Input, Need, Output, straight
from ..core.tiles import Alloc, Tile, columns, pieces, widened

Path = Callable[[Tile, Any], None]


def where(
    dst: Tile, predicate: Tile, on_true: Tile | float, on_false: Tile | float, alloc: Alloc | None = None
) -> None:
    """``dst = on_true if predicate else on_false``, element by element and bit for bit.

    It selects and never multiplies, so a NaN or an infinity on the side not chosen cannot leak.

    Args:
        dst: Tile of any dtype.
        predicate: Flags, ``(P, 1)`` or with ``dst``'s shape.
        on_true: A tile with ``dst``'s shape and dtype, or a number that this dtype holds. To mask float16,
            pass -65504 or ``-math.inf``: it does not hold -1e9.
        on_false: Likewise.
        alloc: Source of scratch: at most 18 KiB a lane.

    Example:
        where(scores, is_visible, scores, float("-inf"))

    Cost: a comparison, a predicated copy, and two or three plain ones.
    """
    check_tile("where", "dst", dst)
    check_per_lane("where", "predicate", predicate, "dst", dst)
    _check_side("on_true", on_true, dst)
    _check_side("on_false", on_false, dst)
    check_overlaps("where", {"dst": dst}, {"predicate": predicate, "on_true": on_true, "on_false": on_false})
    run([PredicatedCopy(dst.shape[0], dst.dtype)], [dst, predicate, on_true, on_false], alloc)


def _check_side(role: str, side: object, dst: Tile) -> None:
    if isinstance(side, Tile):
        check_tile("where", role, side)
        assert tuple(side.shape) == tuple(dst.shape), (
            f"where: {role} must have dst's shape, {dst.shape}, got {side.shape}"
        )
        check_same_dtype("where", role, side, "dst", dst)
    else:
        assert is_number(side) or dst.dtype == nl.bool_, f"where: {role} must be a tile or a number, got {side!r}"
        check_constant("where", role, side, dst.dtype)


@dataclass(frozen=True)
class PredicatedCopy:
    """The choice is made in scratch, since dst may be any of the inputs."""

    lanes: int
    dtype: str

    def needs(self) -> Sequence[Need]:
        on_true = Input(dtype=self.dtype, lanes=straight(self.lanes), on_lane_zero=True)
        return Output(), Input(), on_true, Input(dtype=self.dtype, lanes=straight(self.lanes), private=True)

    def cost(self, count: int) -> float:
        return choose_ns(count)

    def prepare(self, count: int, scratch: Scratch) -> Run:
        flags = scratch.take(count, nl.uint8, self.lanes)

        def run(dst: Tile, predicate: Tile, on_true: Tile, chosen: Tile) -> None:
            data = widened(predicate, count)
            nisa.tensor_scalar(dst=flags, data=data, op0=nl.not_equal, operand0=0.0, engine=nisa.engine.vector)
            nisa.tensor_copy_predicated(dst=chosen, src=on_true, predicate=flags)
            copy(dst, chosen)

        return run


def branch(
    dst: Tile,
    src: Tile | float | Sequence[Tile | float],
    predicate: Tile | Sequence[int],
    if_true: Path | None,
    if_false: Path | None,
    alloc: Alloc | None = None,
) -> None:
    """Run two paths, and let each element keep the result of its own.

    With a tile as predicate both paths always issue their instructions, for all lanes. With a mask, an empty path
    issues nothing. A NaN or an infinity made on the path not taken never leaks.

    Args:
        dst: Tile of any dtype.
        src: A tile, or a tuple of tiles and numbers. It reaches the paths untouched.
        predicate: A tile, as for ``where``; or a mask, the tuple of the lanes that take ``if_true``.
        if_true: A function ``(dst, src)``, called once on a scratch ``dst``, which it fills. It must not write to
            ``src``. The scratch starts on lane 0, which a ``src`` of 64 lanes or fewer may not: copy that into it
            before the two meet in one instruction. May be ``None`` if the mask leaves it empty.
        if_false: Likewise.
        alloc: Source of scratch: a tile of ``dst``'s size for each path that issues, and what ``where`` takes.

    Example:
        branch(x, x, predicate=x, if_true=inverted, if_false=zero)

    Cost: the paths, and a ``where``; with a mask, up to four shuffles and a copy instead.
    """
    check_tile("branch", "dst", dst)
    assert predicate is not None, "branch: predicate must be a tile or a tuple of lanes, got None"
    if isinstance(predicate, Tile):
        check_per_lane("branch", "predicate", predicate, "dst", dst)
    check_overlaps("branch", {"dst": dst}, {"predicate": predicate})  # the paths have ended before dst is written
    lanes = dst.shape[0]
    false_lanes = make_groups("branch", lanes, None, predicate).left_out
    paths = [_checked_path("if_true", if_true)] if len(false_lanes) < lanes else []
    paths += [_checked_path("if_false", if_false)] if false_lanes or isinstance(predicate, Tile) else []
    for each in src if isinstance(src, tuple | list) else [src]:
        assert isinstance(each, Tile) or is_number(each), (
            f"branch: src must be a tile, or a tuple of tiles and numbers, got {each!r}"
        )

    tiles = with_scratch(alloc, lambda scratch: [scratch.take(columns(dst), dst.dtype, lanes) for _ in paths])
    results = [tile.reshape_dim(1, tuple(dst.shape[1:])) for tile in tiles]
    for path, result in zip(paths, results, strict=True):
        path(result, src)
    if isinstance(predicate, Tile):
        run([PredicatedCopy(lanes, dst.dtype)], [dst, predicate, *results], alloc)
        return
    for piece, *sides in pieces([dst, *results]):
        if len(sides) == 2:
            issue(sides[1], sides[0], straight_across(lanes, false_lanes))
        copy(piece, sides[-1])


def _checked_path(role: str, path: Path | None) -> Path:
    assert callable(path), (
        f"branch: {role} must be a function (dst, src), since some lane may take it, got {path!r}. "
        f"To choose between tiles or numbers, use where"
    )
    return path
