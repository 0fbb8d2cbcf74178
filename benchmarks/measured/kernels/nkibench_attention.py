"""NKIBench's batched matmul, the same with a softmax, and its grouped-query attention."""

import itertools
from collections.abc import Iterator

import numpy as np

from nkilib_ext import nisa, nki, nl

from ..case import Array, Input
from .nkibench import (
    WIDE,
    case,
    load,
    load_transposed,
    product,
    reciprocal,
    reduce_into,
    store,
    store_product,
    transposes,
)
from .steps import BANK, LANES, Tensor, activate, copy, output, spans, transpose, with_scalar

_LOWEST = float(np.finfo(np.float32).min)


def _factors(left: Tensor, right: Tensor) -> Iterator[tuple[slice, slice, Tensor, Tensor]]:
    """For each 128 x 1024 piece of ``left @ right``: its rows, its columns, and its stationary and moving tiles."""
    row_tiles = spans(left.shape[0], LANES)
    for columns in spans(right.shape[1], WIDE):
        moving = load(right[:, columns])
        for block in spans(len(row_tiles), 8):
            turned = [(rows, copy(transpose(load(left[rows, :])))) for rows in row_tiles[block]]
            for rows, stationary in turned:
                yield rows, columns, stationary, moving


@nki.jit
def batched_matmul(left: Tensor, right: Tensor) -> Tensor:
    result = output((*left.shape[:2], right.shape[2]), left.dtype)
    for batch in range(left.shape[0]):
        for rows, columns, stationary, moving in _factors(left[batch], right[batch]):
            store_product(result[batch, rows, columns], [stationary], [moving])
    return result


class _Softmax:
    """The scores of 128 rows, gathered a tile at a time with their running maximum."""

    def __init__(self) -> None:
        self.scores: list[Tensor] = []
        self.largest: Tensor = None

    def add(self, scores: Tensor) -> None:
        self.scores.append(scores)
        self.largest = reduce_into(self.largest, nl.maximum, scores)

    def finish(self) -> tuple[list[Tensor], Tensor]:
        """The exponentials, and one over their sum."""
        shift = nl.ndarray((LANES, 1), nl.float32)
        nisa.tensor_scalar(shift, self.largest, op0=nl.maximum, operand0=_LOWEST, op1=nl.multiply, operand1=-1.0)
        powers, total = [], None
        for scores in self.scores:
            powers.append(activate(nl.exp, scores, bias=shift))
            total = reduce_into(total, nl.add, powers[-1])
        return powers, reciprocal(total)


@nki.jit
def batched_softmax(left: Tensor, right: Tensor) -> Tensor:
    """Keeps all the scores of a batch in SBUF."""
    result = output((*left.shape[:2], right.shape[2]), left.dtype)
    halves = spans(WIDE, BANK)
    for batch in range(left.shape[0]):
        softmaxes = [_Softmax() for _ in range(left.shape[1] // LANES)]
        for rows, _, stationary, moving in _factors(left[batch], right[batch]):
            for half in halves:
                softmaxes[rows.start // LANES].add(copy(product([stationary], [moving[:, half]])))
        for rows in spans(left.shape[1], LANES):
            powers, factor = softmaxes.pop(0).finish()
            for columns in spans(right.shape[2], WIDE):
                packed = nl.ndarray((LANES, WIDE), nl.float32)
                for half in halves:
                    nisa.tensor_scalar(packed[:, half], powers.pop(0), op0=nl.multiply, operand0=factor)
                store(result[batch, rows, columns], packed)
    return result


@nki.jit
def grouped_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """A row of each operand holds a token's heads side by side, and two query heads share a key head.

    Keeps all the scores in SBUF.
    """
    heads, blocks = q.shape[1] // LANES, spans(q.shape[0], LANES)
    result = output((heads, q.shape[0], LANES), q.dtype)
    queries = [
        [tile for part in spans(q.shape[1], WIDE) for tile in transposes(load(q[rows, part]))] for rows in blocks
    ]
    softmaxes = {place: _Softmax() for place in itertools.product(range(heads), range(len(blocks)))}
    key_blocks = spans(k.shape[0], BANK)
    for group in spans(len(key_blocks), 4):
        keys = [load_transposed(k[rows, :]) for rows in key_blocks[group]]
        for key_head, key, twin in itertools.product(range(heads // 2), keys, range(2)):
            head = 2 * key_head + twin
            for block, query in enumerate(queries):
                scores = product([query[head]], [key[key_head]])
                softmaxes[head, block].add(with_scalar(scores, nl.multiply, LANES**-0.5))
    values = [load(v[rows, :]) for rows in spans(v.shape[0], LANES)]
    for twin, (key_head, columns) in itertools.product(range(2), enumerate(spans(v.shape[1], LANES))):
        head = 2 * key_head + twin
        for block, rows in enumerate(blocks):
            powers, factor = softmaxes.pop((head, block)).finish()
            shares = [tile for power in powers for tile in transposes(with_scalar(power, nl.multiply, factor))]
            store(result[head, rows, :], copy(product(shares, (value[:, columns] for value in values))))
    return result


def _softmax(scores: Array) -> Array:
    powers = np.exp(scores)
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def _attention_reference(q: Array, k: Array, v: Array) -> Array:
    q, k, v = (each.reshape(len(each), -1, 128).swapaxes(0, 1) for each in (q, k, v))
    return np.asarray(_softmax(q @ k.repeat(2, axis=0).swapaxes(1, 2) / np.sqrt(128)) @ v.repeat(2, axis=0))


def _batches(batch: int, m: int, n: int) -> list[Input]:
    return [Input((batch, m, 64)), Input((batch, 64, n))]


CASES = [
    case(
        name="Batched matmul",
        measured_us=4610.9,
        kernel=batched_matmul,
        reference=np.matmul,
        operands=_batches,
        sizes={"batch": 16, "m": 4096, "n": 4096},
        samples={"batch": (1, 2), "n": (1024, 2048)},
        small={"batch": 2, "m": 256, "n": 1024},
    ),
    case(
        name="Batched matmul and softmax",
        measured_us=11999.6,
        spills=True,
        kernel=batched_softmax,
        reference=lambda left, right: _softmax(left @ right),
        operands=_batches,
        sizes={"batch": 16, "m": 4096, "n": 4096},
        samples={"batch": (1, 2), "m": (256, 512)},
        small={"batch": 2, "m": 256, "n": 2048},
    ),
    case(
        name="Grouped attention",
        measured_us=19110.5,
        spills=True,
        kernel=grouped_attention,
        reference=_attention_reference,
        operands=lambda queries, keys, heads: [
            Input((queries, heads * LANES)),
            *[Input((keys, heads // 2 * LANES))] * 2,
        ],
        sizes={"queries": 4096, "keys": 4096, "heads": 16},
        samples={"queries": (128, 256), "keys": (512, 1024)},
        small={"queries": 128, "keys": 1024, "heads": 4},
    ),
]
