"""Rotary position embedding, with the head dimension on axis 0."""

import numpy as np

from nkilib_ext import lane_id, nisa, nki, nl, permute, shuffle_xor

from .arguments import check_matrix, check_shape
from .checking import Array, check, normal
from .tiling import Tile, output, prefetch, strips, tile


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
    check_shape("rope", "cos", cos, (rows, tokens))
    check_shape("rope", "sin", sin, (rows, tokens))
    y = output(x.shape, x.dtype)

    distance = 1 if interleaved else head // 2
    pairs = []
    for lane in range(head):
        pairs.append(lane // 2 if interleaved else lane % distance)
    sign = tile((head, 1))  # -1 for the first row of a pair, 1 for the second
    lane_id(sign, width=2 * distance)
    nisa.tensor_scalar(dst=sign, data=sign, op0=nl.greater_equal, operand0=float(distance))
    nisa.tensor_scalar(dst=sign, data=sign, op0=nl.multiply, operand0=2.0, op1=nl.subtract, operand1=1.0)

    work = strips([x, cos, sin, y])
    inputs = []
    for strip in work:
        inputs.extend(strip[0:3])
    loads = prefetch(inputs)
    for i in range(len(work)):
        block = loads.get(3 * i)
        partner = tile(block.shape, x.dtype)
        shuffle_xor(partner, block, distance)
        straight = tile(block.shape)
        crossed = tile(block.shape)
        nisa.tensor_tensor(dst=straight, data1=block, data2=by_row(loads.get(3 * i + 1), pairs), op=nl.multiply)
        nisa.scalar_tensor_tensor(
            dst=crossed,
            data=partner,
            op0=nl.multiply,
            operand0=sign,
            op1=nl.multiply,
            operand1=by_row(loads.get(3 * i + 2), pairs),
        )
        nisa.tensor_tensor(dst=block, data1=straight, data2=crossed, op=nl.add)
        nisa.dma_copy(dst=work[i][3], src=block)
    return y


def by_row(angles: Tile, pairs: list[int]) -> Tile:
    if angles.shape[0] == len(pairs):
        return angles
    repeated = tile((len(pairs), angles.shape[1]), angles.dtype)
    permute(repeated, angles, pairs)
    return repeated


def reference(x: Array, cos: Array, sin: Array, interleaved: bool = False) -> Array:
    half = len(x) // 2
    first, second = (slice(0, None, 2), slice(1, None, 2)) if interleaved else (slice(half), slice(half, None))
    if len(cos) == len(x):
        cos, sin = cos[first], sin[first]
    wide = x.astype(np.float64)
    turned = (wide[first] + 1j * wide[second]) * (cos.astype(np.float64) + 1j * sin.astype(np.float64))
    wide[first], wide[second] = turned.real, turned.imag
    return wide.astype(x.dtype)


if __name__ == "__main__":
    check(rope, reference, normal(128, 300), np.cos(normal(64, 300)), np.sin(normal(64, 300)), True)
