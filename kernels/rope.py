"""Rotary position embedding, with the head dimension on axis 0.

The DMAs put the first row of every pair in the lower half of the lanes, and the second in the upper half. So both
layouts look alike on the chip, and only whole quadrants have to trade places. There are twice as many DMAs that way,
so they ask for static descriptors, which issue soonest.
"""

import numpy as np

from nkilib_ext import nisa, nki, nl, simulate
from nkilib_ext.tiling import Tile, ahead, check_matrix, output, pieces, strips, tile


@nki.jit
def rope(x: Tile, cos: Tile, sin: Tile, interleaved: bool = False) -> Tile:
    """x is ``(64 or 128, tokens)``. Row i pairs with ``i + head / 2``, or if interleaved with ``i ^ 1``.

    cos and sin are ``(head / 2, tokens)``, a row for each pair; or ``(head, tokens)``, already repeated for both rows.
    """
    check_matrix("rope", "x", x)
    head, tokens = x.shape
    assert head in (64, 128), f"rope: x must have a head dimension of 64 or 128 on axis 0, got shape {x.shape}"
    check_matrix("rope", "cos", cos)
    rows = head if cos.shape[0] == head else head // 2
    check_matrix("rope", "cos", cos, (rows, tokens))
    check_matrix("rope", "sin", sin, (rows, tokens))
    assert isinstance(interleaved, int | np.bool_), f"rope: interleaved must be True or False, got {interleaved!r}"
    y = output(x.shape, x.dtype)
    spans = [strip.columns for strip in strips(x, share_rows=False)]
    loads = ([load_halves(each[:, span], head, interleaved) for each in (x, cos, sin)] for span in spans)
    for span, (block, cosines, sines) in zip(spans, ahead(loads, 1), strict=True):
        turn(block, cosines, sines)
        for store, half in zip(halves(y[:, span], head, interleaved), pieces(block, 0, head // 2), strict=True):
            nisa.dma_copy(dst=store, src=half, dge_mode=nisa.dge_mode.none)
    return y


def turn(block: Tile, cos: Tile, sin: Tile) -> None:
    """In place. The Scalar Engine swaps the halves and negates one, while the Vector Engine multiplies.

    ``shuffle_xor`` would swap them on the busy Vector Engine, and add a sixth to the modelled time.
    """
    head = block.shape[0]
    partner = tile(block.shape, block.dtype)
    nisa.activation(dst=partner[0 : head // 2], op=nl.copy, data=block[head // 2 : head], scale=-1.0)
    nisa.activation(dst=partner[head // 2 : head], op=nl.copy, data=block[0 : head // 2])
    straight = tile(block.shape)
    crossed = tile(block.shape)
    nisa.tensor_tensor(dst=straight, data1=block, data2=cos, op=nl.multiply)
    nisa.tensor_tensor(dst=crossed, data1=partner, data2=sin, op=nl.multiply)
    nisa.tensor_tensor(dst=block, data1=straight, data2=crossed, op=nl.add)


def halves(view: Tile, head: int, interleaved: bool) -> list[Tile]:
    """The first row of each pair, and the second. A table with one row for each pair serves as both."""
    if view.shape[0] < head:
        return [view, view]
    if interleaved:
        return [view[0:head:2], view[1:head:2]]
    return [view[0 : head // 2], view[head // 2 : head]]


def load_halves(view: Tile, head: int, interleaved: bool) -> Tile:
    loaded = tile((head, view.shape[1]), view.dtype)
    for half, source in zip(pieces(loaded, 0, head // 2), halves(view, head, interleaved), strict=True):
        nisa.dma_copy(dst=half, src=source, dge_mode=nisa.dge_mode.none)
    return loaded


def reference(x: np.ndarray, cos: np.ndarray, sin: np.ndarray, interleaved: bool = False) -> np.ndarray:
    half = len(x) // 2
    first, second = (slice(0, None, 2), slice(1, None, 2)) if interleaved else (slice(half), slice(half, None))
    if len(cos) == len(x):
        cos, sin = cos[first], sin[first]
    wide = x.astype(np.float64)
    a, b, cos, sin = wide[first], wide[second], cos.astype(np.float64), sin.astype(np.float64)
    wide[first], wide[second] = a * cos - b * sin, b * cos + a * sin
    return wide.astype(x.dtype)


if __name__ == "__main__":
    normal = np.random.default_rng(0).standard_normal
    x, angles = normal((128, 300), np.float32), normal((64, 300), np.float32)
    arguments = x, np.cos(angles), np.sin(angles), True
    np.testing.assert_allclose(simulate(rope)(*arguments), reference(*arguments), rtol=2e-4, atol=1e-4)
    print(f"rope on {x.shape}, simulated: matches NumPy")
