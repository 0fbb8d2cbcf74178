"""The entry for ``Total``. It is one of the primitives, but is used over several calls, so examples suit it better."""

import numpy as np
from numpy.typing import DTypeLike

from ... import Total, nisa, nl, reference
from ...sim.machine.dtypes import Array
from ..device import Alloc, Op, Tile
from ..examples import KIB, BlockEntry, Example, empty, integers, normal


class _TotalEntry(BlockEntry):
    layer = "primitives"
    name = "Total"


def _total(
    dst: Tile, first: Tile, second: Tile, op: Op, engine: nisa.engine = nisa.engine.unknown, alloc: Alloc | None = None
) -> None:
    total = Total(op, engine, alloc)
    for tile in (first, second, first):
        total.add(tile)
    total.finish(dst)


def _twin(first: Array, second: Array, op: Op, dtype: DTypeLike = np.float32) -> Array:
    total = reference.Total(op)
    for tile in (first, second, first):
        total.add(tile)
    return total.finish(dtype)


ENTRIES = (
    _TotalEntry(
        _total,
        _twin,
        outputs=("dst",),
        scratch_bytes=lambda example: 48 * KIB + 8 * example["first"].shape[1],
        tolerance=1e-5,
        examples=(
            Example(dst=empty((100, 70)), first=normal((100, 70)), second=normal((128, 70)), op=nl.add),
            Example(
                dst=empty((5, 600)),
                first=normal((128, 600), "bfloat16"),
                second=normal((7, 600), "bfloat16"),
                op=nl.add,
                engine=nisa.engine.tensor,
            ),
            Example(
                dst=empty((1, 3), "int32"),
                first=integers((45, 3), -(2**31), 2**31),
                second=integers((20, 3), -(2**31), 2**31),
                op=nl.maximum,
            ),
        ),
    ),
)
