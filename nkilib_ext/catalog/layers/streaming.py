"""Entries for moving, reducing and scanning a whole tile or tensor."""

from ... import block, nl
from ...reference import block as block_twins
from ..examples import KIB, BlockEntry, Example, empty, integers, normal

_TILE, _COLUMN = (128, 2048), (128, 1)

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
            Example(dst=empty((1, 1), "int32"), src=integers((5, 37), -(2**31), 2**31), op=nl.minimum),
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
            Example(dst=empty((5, 19), "int32"), src=integers((5, 19), -(2**31), 2**31), op=nl.add, exclusive=True),
            Example(dst=empty((33, 6), "float16"), src=normal((33, 6), "float16"), op=nl.maximum),
        ),
        benchmarks=(Example(dst=empty(_TILE), src=normal(_TILE), op=nl.add),),
    ),
)
