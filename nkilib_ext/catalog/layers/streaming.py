"""Entries for moving, reducing and scanning a whole tile or tensor."""

import numpy as np

from ... import block, nl, ops
from ...reference import block as block_twins
from ...reference import ops as op_twins
from ...sim.machine.dtypes import Array
from ..examples import KIB, BlockEntry, Example, OpEntry, Shape, Tensor, empty, integers, normal

_TILE, _COLUMN = (128, 2048), (128, 1)
_WORDS = (-(2**31), 2**31)


def _spoiled(shape: Shape, dtype: str = "float32") -> Tensor:
    """With one infinity of each sign and one NaN, which send an op through its careful pass."""

    def draw(rng: np.random.Generator, shape: Shape) -> Array:
        values = rng.standard_normal(shape)
        values.flat[rng.choice(values.size, 3, replace=False)] = np.inf, -np.inf, np.nan
        return values

    return Tensor(shape, dtype, draw)


def _search(name: str) -> BlockEntry:
    index = empty((5, 1), "int32")
    return BlockEntry(
        getattr(block, name),
        getattr(block_twins, name),
        outputs=("dst", "dst_index"),
        scratch_bytes=lambda example: 8 * KIB + 24 * example["src"].shape[1],
        examples=(
            Example(dst=empty(_COLUMN), dst_index=index, src=_spoiled((100, 1031))),
            Example(dst=empty((1, 1), "int32"), dst_index=index, src=integers((33, 5), *_WORDS)),
            Example("ties", dst=empty((70, 1)), dst_index=index, src=integers((7, 40), 0, 4, "bfloat16")),
        ),
        benchmarks=(Example(dst=empty(_COLUMN), dst_index=empty(_COLUMN, "int32"), src=normal(_TILE)),)
        * (name == "argmax"),
    )


def _along_an_axis(name: str, *benchmarks: Example, tolerance: float | None = None, words: bool = True) -> OpEntry:
    examples = (
        Example(x=_spoiled((3, 211, 5)), axis=1),
        Example(x=integers((7, 301), *_WORDS) if words else normal((150, 37), "float16"), axis=-1),
        Example(x=normal((9, 1009), "bfloat16")),
    )
    return OpEntry(getattr(ops, name), getattr(op_twins, name), examples, benchmarks, tolerance)


_LOGITS = Example(x=normal((8, 128256), "bfloat16"), axis=-1)
_ACTIVATIONS = Example(x=normal((4096, 1024), "bfloat16"), axis=0)

ENTRIES = (
    BlockEntry(
        block.load,
        block_twins.load,
        outputs=("dst",),
        scratch_bytes=0,
        in_hbm=("src",),
        examples=(
            Example(dst=empty((100, 7)), src=normal((613,)), fill=-1.5, shape=(100, 7)),
            Example(dst=empty((5, 3), "int8"), src=integers((14,), -99, 99, "int8"), shape=(5, 3)),
        ),
    ),
    BlockEntry(
        block.store,
        block_twins.store,
        outputs=("dst",),
        scratch_bytes=0,
        in_hbm=("dst",),
        examples=(Example(dst=empty((613,)), src=normal((100, 7)), length=613),),
    ),
    BlockEntry(
        block.reduce,
        block_twins.reduce,
        outputs=("dst",),
        scratch_bytes=lambda example: 4 * KIB + 16 * example["src"].shape[1],
        tolerance=1e-5,
        examples=(
            Example(dst=empty(_COLUMN), src=normal((100, 301)), op=nl.add, initial=1000.0),
            Example(dst=empty((7, 1), "bfloat16"), src=normal((40, 777), "bfloat16"), op=nl.maximum),
            Example(dst=empty((1, 1), "int32"), src=integers((5, 37), *_WORDS), op=nl.minimum),
        ),
        benchmarks=tuple(Example(dst=empty(_COLUMN), src=normal(_TILE), op=op) for op in (nl.add, nl.maximum)),
    ),
    BlockEntry(
        block.scan,
        block_twins.scan,
        outputs=("dst", "total"),
        scratch_bytes=lambda example: 8 * KIB + 28 * example["src"].shape[1],
        tolerance=1e-5,
        examples=(
            Example(dst=empty((100, 37)), src=normal((100, 37)), op=nl.add, initial=2.0, total=empty(_COLUMN)),
            Example(dst=empty((5, 19), "int32"), src=integers((5, 19), *_WORDS), op=nl.add, exclusive=True),
            Example(dst=empty((33, 6), "float16"), src=normal((33, 6), "float16"), op=nl.maximum),
        ),
        benchmarks=(Example(dst=empty(_TILE), src=normal(_TILE), op=nl.add),),
    ),
    _search("argmax"),
    _search("argmin"),
    BlockEntry(
        block.logsumexp,
        block_twins.logsumexp,
        outputs=("dst",),
        scratch_bytes=lambda example: 4 * KIB + 6 * example["src"].shape[1],
        tolerance=1e-4,
        examples=(
            Example(dst=empty(_COLUMN), src=normal((40, 1031))),
            Example(dst=empty((3, 1)), src=normal((100, 7), "bfloat16"), initial=9.0),
        ),
        benchmarks=(Example(dst=empty(_COLUMN), src=normal(_TILE)),),
    ),
    _along_an_axis("sum", Example(x=normal((8192, 512)), axis=0), _LOGITS, tolerance=1e-5),
    _along_an_axis("max", _LOGITS, _ACTIVATIONS),
    _along_an_axis("min"),
    _along_an_axis("argmax", _LOGITS, _ACTIVATIONS),
    _along_an_axis("argmin"),
    _along_an_axis("logsumexp", _LOGITS, _ACTIVATIONS, tolerance=1e-4, words=False),
    _along_an_axis("mean_var", _LOGITS, _ACTIVATIONS, tolerance=1e-5, words=False),
    _along_an_axis("cumsum", Example(x=normal((131072,))), _ACTIVATIONS, tolerance=1e-5),
)
