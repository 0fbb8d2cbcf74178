"""The device code of the primitives' tests. Each array is a parameter of its own: see ``catalog/device.py``."""

from dataclasses import dataclass

from nkilib_ext import branch, broadcast, nisa, nki, nl, vote_any, where
from nkilib_ext.catalog.device import given, issue, loaded, stored


@dataclass(frozen=True)
class Window(nl.NKIObject):
    """Where an operand lies in its parent tile."""

    slices: tuple  # (start, stop, step) for each axis
    psum: bool


def moved_to(buffer, tile):
    if tile.buffer == buffer:
        return tile
    moved = nl.ndarray(tile.shape, dtype=tile.dtype, buffer=buffer)
    for first in range(0, tile.shape[1], 4096):
        end = min(first + 4096, tile.shape[1])
        nisa.tensor_copy(dst=moved[:, first:end], src=tile[:, first:end], engine=nisa.engine.vector)
    return moved


def on_chip(tensor, window):
    return moved_to(nl.psum if window.psum else nl.sbuf, loaded(tensor))


def off_chip(tile):
    return stored(moved_to(nl.sbuf, tile))


def seen(tile, window):
    for axis, (start, stop, step) in enumerate(window.slices):
        tile = tile.slice(axis, start, stop, step)
    return tile


@nki.jit
def call_in_windows(key, owners, windows, a, b=None, c=None, d=None):
    """Operand i is ``windows[i]`` of tensor ``owners[i]``. Returns all the tensors, whole, as the call leaves them."""
    parents = [on_chip(tensor, windows[owners.index(owner)]) for owner, tensor in enumerate(given(a, b, c, d))]
    issue(key, [seen(parents[owner], window) for owner, window in zip(owners, windows, strict=True)], None)
    return tuple(off_chip(parent) for parent in parents)


def with_reversed_columns(like):
    lanes, count = like.shape
    tile = nl.ndarray(like.shape, dtype=like.dtype, buffer=nl.sbuf)
    return tile.ap(pattern=[[count, lanes], [-1, count]], offset=count - 1)


def chosen_at_run_time(like):
    lanes, count = like.shape
    both = nl.ndarray((lanes, 2, count), dtype=like.dtype, buffer=nl.sbuf)
    return both.select(1, nl.ones((1, 1), dtype=nl.int32))


VIEWS = {view.__name__: view for view in (with_reversed_columns, chosen_at_run_time)}


@nki.jit
def call_in_views(view_name, key, a, b=None, c=None, d=None):
    """Each operand is copied into a view of that kind. Returns all of them, as the call leaves them."""
    tiles = [loaded(tensor) for tensor in given(a, b, c, d)]
    views = [VIEWS[view_name](tile) for tile in tiles]
    for tile, view in zip(tiles, views, strict=True):
        nisa.tensor_copy(dst=view, src=tile, engine=nisa.engine.vector)
    issue(key, views, None)
    for tile, view in zip(tiles, views, strict=True):
        nisa.tensor_copy(dst=tile, src=view, engine=nisa.engine.vector)
    return tuple(stored(tile) for tile in tiles)


@nki.jit
def call_in_place_on_loaded_lanes(src_hbm, key, lanes):
    """Only the given lanes of src are ever written before the call."""
    src = nl.ndarray(src_hbm.shape, dtype=src_hbm.dtype, buffer=nl.sbuf)
    for lane in lanes:
        nisa.dma_copy(dst=src[lane : lane + 1], src=src_hbm[lane : lane + 1])
    issue(key, [src, src], None)
    return stored(src)


@nki.jit
def broadcast_from_hbm(src_hbm, dst_hbm, window, lane, width):
    dst = on_chip(dst_hbm, window)
    broadcast(seen(dst, window), src_hbm, lane=lane, width=width)
    return off_chip(dst)


@nki.jit
def scan_with_tile(src_hbm, initial_hbm, dst_hbm, key, initial_is_dst):
    dst = loaded(dst_hbm)
    initial = dst[0:1] if initial_is_dst else loaded(initial_hbm)
    issue(key, [dst, loaded(src_hbm), initial], None)
    return stored(dst)


@nki.jit
def select(dst_hbm, predicate_hbm, on_true, on_false, window, alias):
    """``alias`` names the operand that dst is."""
    tiles = {"predicate": loaded(predicate_hbm), "on_true": on_true, "on_false": on_false}
    for side in ("on_true", "on_false"):
        if isinstance(tiles[side], nl.NkiTensor):
            tiles[side] = seen(on_chip(tiles[side], window), window)
    dst = loaded(dst_hbm) if alias is None else tiles[alias]
    where(dst, tiles["predicate"], tiles["on_true"], tiles["on_false"])
    return off_chip(dst)


@nki.jit
def vote_for_all_columns(dst_hbm, predicate_hbm):
    dst = loaded(dst_hbm)
    vote_any(dst, loaded(predicate_hbm), width=8)
    return stored(dst)


def reciprocal_path(dst, src):
    nisa.reciprocal(dst=dst, data=src[0])


def scaled_path(dst, src):
    nisa.tensor_scalar(dst=dst, data=src[0], op0=nl.multiply, operand0=src[1])


@nki.jit
def reciprocal_or_scaled(x_hbm, predicate, paths):
    """In place, with a tuple as src. ``paths`` says which of the two are given."""
    x = loaded(x_hbm)
    predicate = loaded(predicate) if isinstance(predicate, nl.NkiTensor) else predicate
    branch(x, (x, 3.0), predicate, reciprocal_path if paths[0] else None, scaled_path if paths[1] else None)
    return stored(x)
