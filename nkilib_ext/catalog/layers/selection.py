"""Entries for sorting, selecting and sampling."""

from ... import block, ops
from ...reference import block as block_twins
from ...reference import ops as op_twins
from ..examples import KIB, BlockEntry, Example, OpEntry, Tensor, empty, integers, normal, uniform

_VOCABULARY = 128256


def _requests(batch: int, vocabulary: int, **settings: Tensor | float) -> Example:
    """The logits are as peaked as a language model's."""
    logits = Tensor((batch, vocabulary), "bfloat16", lambda rng, shape: 4 * rng.standard_normal(shape))
    return Example(logits=logits, uniform=uniform((batch, 1)), **settings)


def _mixed(batch: int, vocabulary: int, most: int) -> Example:
    shape = (batch, 1)
    shares = {"temperature": uniform(shape, 0.3, 1), "top_p": uniform(shape, 0.8, 1), "min_p": uniform(shape, 0, 0.01)}
    return _requests(batch, vocabulary, top_k=integers(shape, 0, most + 1), **shares)


ENTRIES = (
    BlockEntry(
        block.sort,
        block_twins.sort,
        outputs=("dst", "dst_index"),
        scratch_bytes=lambda example: (56 if example["src"].shape[1] <= 1024 else 100) * KIB,
        examples=(
            Example(dst=empty((35, 7)), dst_index=empty((35, 7), "int32"), src=normal((35, 7))),
            Example(
                dst=empty((5, 9), "int8"),
                dst_index=empty((5, 9), "int32"),
                src=integers((5, 9), -9, 9, "int8"),
                descending=True,
            ),
        ),
        benchmarks=(Example(dst=empty((128, 128)), dst_index=empty((128, 128), "int32"), src=normal((128, 128))),),
    ),
    BlockEntry(
        block.topk,
        block_twins.topk,
        outputs=("dst", "dst_index"),
        scratch_bytes=lambda example: 72 * KIB + 32 * example["k"],
        examples=(
            Example(dst=empty((5, 7)), dst_index=empty((5, 7), "int32"), src=normal((100, 37)), k=35),
            Example(
                dst=empty((1, 3), "uint8"), dst_index=empty((1, 3), "int32"), src=integers((5, 9), 0, 9, "uint8"), k=3
            ),
        ),
        benchmarks=(Example(dst=empty((1, 50)), dst_index=empty((1, 50), "int32"), src=normal((128, 1024)), k=50),),
    ),
    OpEntry(
        ops.topk,
        op_twins.topk,
        examples=(
            Example(x=normal((3, 45, 13)), k=9),
            Example(x=integers((5, 301), -(2**31), 2**31), k=3),
            Example(x=normal((5003,), "bfloat16"), k=37),
        ),
        benchmarks=(
            *(Example(x=normal((_VOCABULARY,), "bfloat16"), k=k) for k in (50, 256, 1000)),
            *(Example(x=normal((rows, 201088), "bfloat16"), k=256) for rows in (1, 8)),
            Example(x=normal((4096, 256), "bfloat16"), k=8),
        ),
    ),
    OpEntry(
        ops.sort,
        op_twins.sort,
        examples=(
            Example(x=normal((3, 45, 13), "bfloat16"), descending=True),
            Example(x=integers((201,), -(2**31), 2**31)),
        ),
        benchmarks=(Example(x=normal((16384,), "bfloat16")), Example(x=normal((16384,))), Example(x=normal((131072,)))),
    ),
    OpEntry(
        ops.sample,
        op_twins.sample,
        examples=(_mixed(3, 301, 300), _requests(5, 99, temperature=0.8, top_k=20, top_p=0.9)),
        benchmarks=(
            *(_requests(batch, _VOCABULARY, temperature=0.8, top_k=50, top_p=0.9) for batch in (1, 8)),
            *(_mixed(batch, _VOCABULARY, 256) for batch in (1, 8)),
            _requests(1, _VOCABULARY, temperature=5.0, top_k=5000, top_p=0.9),
        ),
    ),
)
