"""Lanes that take different paths."""

from typing import Any, Callable, Optional, Union

import nki.language as nl

from .checks import check_constant, check_predicate, check_same_dtype, check_tile, is_number, is_sequence
from .core.copies import copy
from .core.moving import move, straight_across
from .core.running import Limits, run_cheapest
from .core.scratch import allocate
from .core.tiles import columns
from .core.types import Alloc, Lanes, Tile, is_function
from .masks import active_lanes
from .routes.predicated_copy import PredicatedCopy

Path = Callable[[Tile, Any], None]


def where(
    dst: Tile,
    predicate: Tile,
    on_true: Union[Tile, float],
    on_false: Union[Tile, float],
    alloc: Optional[Alloc] = None,
) -> None:
    """``dst = on_true if predicate else on_false``, element by element and bit for bit.

    It selects and never multiplies, so a NaN or an infinity on the side not chosen cannot leak.

    Args:
        dst: Tile of any dtype.
        predicate: Flags, ``(P, 1)`` or with ``dst``'s shape.
        on_true: A tile with ``dst``'s shape and dtype, or a number that this dtype holds. A mask such as -1e9
            becomes -inf in float16.
        on_false: Likewise.
        alloc: Source of scratch: at most 18 KiB a lane.

    Example:
        where(scores, is_visible, scores, float("-inf"))

    Cost: a comparison, a predicated copy, and two or three plain ones.
    """
    check_predicate("where", dst, predicate)
    _check_side("on_true", on_true, dst)
    _check_side("on_false", on_false, dst)
    _select(dst, predicate, on_true, on_false, alloc)


def _check_side(role: str, side: Any, dst: Tile) -> None:
    if isinstance(side, nl.NkiTensor):
        check_tile("where", role, side)
        assert tuple(side.shape) == tuple(dst.shape), (
            f"where: {role} must have dst's shape, {dst.shape}, got {side.shape}"
        )
        check_same_dtype("where", role, side, "dst", dst)
    else:
        assert is_number(side) or dst.dtype == nl.bool_, f"where: {role} must be a tile or a number, got {side!r}"
        check_constant("where", role, side, dst.dtype)


def _select(
    dst: Tile, predicate: Tile, on_true: Union[Tile, float], on_false: Union[Tile, float], alloc: Optional[Alloc]
) -> None:
    tiles = {"dst": dst, "predicate": predicate, "on_true": on_true, "on_false": on_false}
    run_cheapest([PredicatedCopy(dst.shape[0], dst.dtype)], tiles, Limits(alloc))


def branch(
    dst: Tile,
    src: Any,
    predicate: Union[Tile, Lanes],
    if_true: Optional[Path],
    if_false: Optional[Path],
    alloc: Optional[Alloc] = None,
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
    active = [True, False]
    if isinstance(predicate, nl.NkiTensor):
        check_predicate("branch", dst, predicate)
    else:
        assert predicate is not None, "branch: predicate must be a tile or a tuple of lanes, got None"
        active = active_lanes("branch", dst.shape[0], predicate)
    paths = []
    if True in active:
        paths.append(_checked_path("if_true", if_true))
    if False in active:
        paths.append(_checked_path("if_false", if_false))
    for each in src if is_sequence(src) else (src,):
        assert isinstance(each, nl.NkiTensor) or is_number(each), (
            f"branch: src must be a tile, or a tuple of tiles and numbers, got {each!r}"
        )

    tiles = allocate(alloc, len(paths), columns(dst), dst.dtype)
    results = []
    for i in range(len(paths)):
        path = paths[i]
        tile = tiles[i][0 : dst.shape[0]]
        result = tile.reshape_dim(1, tuple(dst.shape[1:]))
        path(result, src)
        results.append(result)
    if isinstance(predicate, nl.NkiTensor):
        _select(dst, predicate, results[0], results[1], alloc)
        return
    if len(results) == 2:
        move(results[1], results[0], straight_across(active))
    copy(dst, results[len(results) - 1])


def _checked_path(role: str, path: Optional[Path]) -> Path:
    assert path is not None and is_function(path), (
        f"branch: {role} must be a function (dst, src), since some lane may take it, got {path!r}. "
        f"To choose between tiles or numbers, use where"
    )
    return path
