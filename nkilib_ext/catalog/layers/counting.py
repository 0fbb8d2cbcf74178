"""Entries for counting keys, compacting, and moving rows by their indices."""

import numpy as np

from ... import block, ops
from ...reference import block as block_twins
from ...reference import ops as op_twins
from ..examples import KIB, BlockEntry, Example, OpEntry, Tensor, bernoulli, empty, integers, normal, uniform

_TOKENS, _CHOICES, _EXPERTS, _HIDDEN = 4096, 8, 256, 1024
_EVERY_SLOT = Tensor((_TOKENS, _CHOICES), "int32", lambda rng, shape: rng.permutation(np.prod(shape)).reshape(shape))

ENTRIES = (
    BlockEntry(
        block.histogram,
        block_twins.histogram,
        outputs=("counts",),
        scratch_bytes=20 * KIB,
        examples=(
            Example(counts=integers((3, 37), 0, 2**30), keys=integers((100, 37), -5, 120), accumulate=True),
            Example(counts=empty((4, 4), "int32"), keys=integers((5, 19), 0, 20, "uint8")),
        ),
        benchmarks=(Example("256 bins", counts=empty((128, 2), "int32"), keys=integers((128, 256), 0, 256)),),
    ),
    BlockEntry(
        block.rank_by_key,
        block_twins.rank_by_key,
        outputs=("rank", "counts"),
        scratch_bytes=40 * KIB,
        examples=(
            Example(rank=empty((35, 11), "int32"), counts=integers((5, 1), 0, 2**30), keys=integers((35, 11), -1, 7)),
            Example(rank=empty((2, 131), "int32"), counts=integers((7, 37), 0, 99), keys=integers((2, 131), 200, 270)),
        ),
        benchmarks=(
            Example(
                "256 bins",
                rank=empty((128, 256), "int32"),
                counts=empty((128, 2), "int32"),
                keys=integers((128, 256), 0, 256),
            ),
        ),
    ),
    BlockEntry(
        block.compact,
        block_twins.compact,
        outputs=("dst", "count"),
        scratch_bytes=lambda example: 8 * KIB + 32 * example["src"].shape[1],
        examples=(
            Example(
                dst=empty((100, 37)),
                count=empty((128, 1), "int32"),
                src=normal((100, 37)),
                predicate=bernoulli((100, 37), 0.6),
                fill=-1.5,
            ),
            Example(
                dst=empty((5, 16), "int16"),
                count=empty((1, 1), "int32"),
                src=integers((5, 16), -(2**15), 2**15, "int16"),
                predicate=bernoulli((5, 16), 0.5, "int16"),
            ),
        ),
        benchmarks=(
            Example(
                dst=empty((128, 128)),
                count=empty((128, 1), "int32"),
                src=normal((128, 128)),
                predicate=bernoulli((128, 128), 0.3),
            ),
        ),
    ),
    OpEntry(
        ops.bincount,
        op_twins.bincount,
        examples=(
            Example(keys=integers((7, 301), -5, 300), bins=257),
            Example(keys=integers((1000,), 0, 9, "uint8"), bins=7),
        ),
        benchmarks=(Example(keys=integers((32768,), 0, 256), bins=256),),
    ),
    OpEntry(
        ops.nonzero,
        op_twins.nonzero,
        examples=(Example(flags=bernoulli((7, 301), 0.3)), Example(flags=bernoulli((333,), 0.9, "float32"))),
        benchmarks=(Example(flags=bernoulli((16384,), 0.3, "float32")),),
    ),
    OpEntry(
        ops.take,
        op_twins.take,
        examples=(
            Example(table=normal((50, 3, 7), "bfloat16"), indices=integers((3, 101), -3, 55)),
            Example(table=integers((99,), -(2**31), 2**31), indices=integers((37,), 0, 110, "uint8")),
        ),
        benchmarks=(Example(table=normal((4096, 1024)), indices=integers((4096,), 0, 4096)),),
    ),
    OpEntry(
        ops.index_add,
        op_twins.index_add,
        tolerance=1e-5,
        examples=(
            Example(
                table=normal((50, 3, 7)), indices=integers((3, 101), -3, 55), rows=normal((3, 101, 3, 7), "bfloat16")
            ),
            Example(table=integers((9,), 0, 2**31), indices=integers((37,), 0, 11), rows=integers((37,), 0, 2**31)),
        ),
        benchmarks=(
            Example(table=normal((4096, 1024)), indices=integers((4096,), 0, 4096), rows=normal((4096, 1024))),
        ),
    ),
    OpEntry(
        ops.moe_dispatch,
        op_twins.moe_dispatch,
        examples=(
            Example(x=normal((70, 33), "bfloat16"), experts=integers((70, 3), -1, 200), expert_count=199),
            Example(x=normal((9, 5)), experts=integers((9, 2), 0, 4), expert_count=4),
        ),
        benchmarks=(
            Example(
                x=normal((_TOKENS, _HIDDEN), "bfloat16"),
                experts=integers((_TOKENS, _CHOICES), 0, _EXPERTS),
                expert_count=_EXPERTS,
            ),
        ),
    ),
    OpEntry(
        ops.moe_combine,
        op_twins.moe_combine,
        tolerance=1e-6,
        examples=(
            Example(rows=normal((99, 33), "bfloat16"), slots=integers((70, 5), -3, 105), weights=uniform((70, 5))),
            Example(rows=normal((18, 5)), slots=integers((9, 2), 0, 18), weights=uniform((9, 2), dtype="bfloat16")),
        ),
        benchmarks=(
            Example(
                rows=normal((_TOKENS * _CHOICES, _HIDDEN), "bfloat16"),
                slots=_EVERY_SLOT,
                weights=uniform((_TOKENS, _CHOICES)),
            ),
        ),
    ),
)
