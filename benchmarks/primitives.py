"""Each primitive's modelled cost beside its baseline, on 128 lanes."""

import functools

import numpy as np

from nkilib_ext.catalog.calls import Call
from nkilib_ext.catalog.entries import case_of
from nkilib_ext.catalog.pricing import Price, baselines_for, price, price_baseline

from .tables import Table

TARGETS = ("trn1", "trn2", "trn3")
SIZES = (1, 512, 2048)
SHUFFLED = tuple(np.random.default_rng(0).permutation(128).tolist())
Case = tuple[str, Call, str, tuple[int, ...]]  # label, call, dtype, columns


@functools.cache
def cost(call: Call, columns: int, dtype: str = "float32", target: str = "trn2") -> Price:
    return price(call, (128, columns), dtype, target)


@functools.cache
def baseline(call: Call, columns: int, dtype: str = "float32", target: str = "trn2") -> Price | None:
    names = list(baselines_for(case_of(call, (128, columns), dtype)))
    return price_baseline(names[0], call, (128, columns), dtype, target) if names else None


def _both_engines(label: str, name: str, sizes: tuple[int, ...] = SIZES, **options: object) -> list[Case]:
    calls = (Call(name, engine, **options) for engine in ("default", "tensor"))
    return [(label + ", Tensor Engine" * (call.engine == "tensor"), call, "float32", sizes) for call in calls]


def _at_512(label: str, call: Call) -> Case:
    return label, call, "float32", (512,)


FAMILIES: dict[str, list[Case]] = {
    "broadcasts": [
        ("`stream_shuffle_broadcast`, bfloat16", Call("stream_shuffle_broadcast"), "bfloat16", SIZES),
        ("`stream_shuffle_broadcast`", Call("stream_shuffle_broadcast"), "float32", SIZES),
        *_both_engines("`broadcast`", "broadcast", (1, 512)),
        *_both_engines("`broadcast` lane 77", "broadcast", (512,), lane=77),
        *_both_engines("`broadcast` width 24", "broadcast", (512,), width=24),
        *_both_engines("`broadcast_column` of 128", "broadcast_column", (1,)),
    ],
    "moves": [
        _at_512("`shuffle_xor` 5", Call("shuffle_xor", offset=5)),
        _at_512("`shuffle_xor` 64", Call("shuffle_xor", offset=64)),
        _at_512("`shuffle_up` 1", Call("shuffle_up")),
        _at_512("`shuffle_down` 45", Call("shuffle_down", delta=45)),
        _at_512("`rotate` 1", Call("rotate")),
        _at_512("`rotate` 45", Call("rotate", shift=45)),
        _at_512("`rotate` 3, width 8", Call("rotate", shift=3, width=8)),
        _at_512("`flip`", Call("flip")),
        _at_512("`copy_lanes` 60 from 3 to 37", Call("copy_lanes", dst_start=37, src_start=3, count=60)),
        _at_512("`permute` at random", Call("permute", lanes=SHUFFLED)),
        _at_512("`lane_id`", Call("lane_id")),
    ],
    "reductions": [
        *_both_engines("`all_reduce` add", "all_reduce"),
        *_both_engines("`all_reduce` maximum", "all_reduce", op="maximum"),
        ("`all_reduce` add, bfloat16", Call("all_reduce"), "bfloat16", (512,)),
        ("`all_reduce` maximum, bfloat16", Call("all_reduce", op="maximum"), "bfloat16", (512,)),
        ("`all_reduce` add, int32", Call("all_reduce"), "int32", (512,)),
        *_both_engines("`reduce` add", "reduce", (512,)),
        *_both_engines("`all_reduce` add, width 24", "all_reduce", (512,), width=24),
        *_both_engines("`all_reduce` add, width 3", "all_reduce", (512,), width=3),
    ],
    "scans": [
        *_both_engines("`inclusive_scan` add", "inclusive_scan", (1, 64, 512, 2048)),
        *_both_engines("`exclusive_scan` add", "exclusive_scan", (512,)),
    ],
    "selection": [
        *_both_engines("`argmax`", "argmax"),
        *_both_engines("`argmin`, width 32", "argmin", (512,), width=32),
        *_both_engines("`topk` 8", "topk", k=8),
        *_both_engines("`topk` 32", "topk", (512,), k=32),
        *(_at_512(f"`{name}`", Call(name)) for name in ("vote_any", "vote_all", "ballot", "where")),
        _at_512("`branch`, one instruction a path", Call("branch")),
    ],
}


def _times(ours: Price, theirs: Price | None = None) -> str:
    text = f"{ours.plain / 1000:.2f} / {ours.cautious / 1000:.2f}"
    return text if theirs is None else f"{text} ({ratios(ours, theirs)})"


def ratios(ours: Price, theirs: Price) -> str:
    return f"{theirs.plain / ours.plain:.2f}x / {theirs.cautious / ours.cautious:.2f}x"


def family_tables() -> list[Table]:
    tables = []
    for key, cases in FAMILIES.items():
        rows = []
        for label, call, dtype, sizes in cases:
            for columns in sizes:
                pairs = [(cost(call, columns, dtype, each), baseline(call, columns, dtype, each)) for each in TARGETS]
                ours, theirs = pairs[1]
                cells = [str(columns), str(len(ours.instructions)), _times(theirs) if theirs else "-"]
                rows.append([label, *cells, *(_times(*pair) for pair in pairs)])
        tables.append(Table(key, ["Call", "F", "Instr.", "Baseline, trn2", *TARGETS], rows))
    return tables


def ones_matmul_table() -> Table:
    rows = []
    for columns in SIZES:
        for engine in ("default", "tensor"):
            call = Call("all_reduce", engine)
            matmuls = [price_baseline("ones matmul", call, (128, columns), "float32", each) for each in TARGETS]
            cells = [
                ratios(cost(call, columns, "float32", each), matmul)
                for each, matmul in zip(TARGETS, matmuls, strict=True)
            ]
            rows.append(
                [
                    f"`all_reduce` add{', Tensor Engine' * (engine == 'tensor')}",
                    str(columns),
                    _times(matmuls[1]),
                    *cells,
                ]
            )
    return Table("ones-matmul", ["Call", "F", "Ones matmul, trn2", *TARGETS], rows)


def headline_table() -> Table:
    rows = []
    for label, call, dtype in (
        ("`stream_shuffle_broadcast`, bfloat16", Call("stream_shuffle_broadcast"), "bfloat16"),
        ("`all_reduce` add, float32", Call("all_reduce"), "float32"),
        ("the same, `engine=nisa.engine.tensor`", Call("all_reduce", "tensor"), "float32"),
        ("`inclusive_scan` add, float32", Call("inclusive_scan"), "float32"),
    ):
        ours, theirs = cost(call, 2048, dtype), baseline(call, 2048, dtype)
        assert theirs is not None
        figures = ((ours.plain, theirs.plain), (ours.cautious, theirs.cautious))
        rows.append(
            [
                label,
                next(iter(baselines_for(case_of(call, (128, 2048), dtype)))),
                *(f"{a / 1000:.1f} us, {b / a:.1f}x" for a, b in figures),
            ]
        )
    return Table("headline", ["128 x 2048 on Trn2", "Against", "Modelled", "Cautious model"], rows)
