"""Our times beside those of AWS's kernels and of hand-written ones, and the README's table of speeds."""

import textwrap
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from nkilib_ext.catalog.calls import DEFAULT, Call
from nkilib_ext.catalog.entries import case_of
from nkilib_ext.catalog.examples import Example, bernoulli, normal, uniform

from . import layers, primitives, totals, whole_kernels
from . import library_kernels as aws
from .measured.recorded import HELD_OUT, HELD_OUT_ERROR, median_error
from .tables import Row, Section, microseconds
from .times import Times

# The notes in AWS's chunked_topk.py give these for k = 256 of 201,088 on one core of Trn3, by the number of rows. They
# are of an earlier form, which sorted in software.
MEASURED_TOPK_NS = {1: 76_330, 8: 151_880}
VOCABULARY = 201_088
_CHART = "![Modelled time against length for top-k, sort and prefix sums](docs/pictures/time-ops.svg)"


class Comparison(NamedTuple):
    label: str
    ours: Callable[[], Times]
    rival: str
    theirs: Callable[[], Sequence[float]]  # modelled and cautious
    measured: float | None = None  # the rival's time on a device, if anyone has published it


def lead(ours: float, theirs: float) -> str:
    """A difference that is within the model's error on kernels that it has not seen decides nothing."""
    ratio = max(ours, theirs) / min(ours, theirs)
    if ratio <= 1 + HELD_OUT_ERROR:
        return "a draw"
    return f"{ratio:,.{1 if ratio < 9.95 else 0}f}x {'faster' if ours < theirs else 'slower'}"


def _op(label: str, name: str, example: Example, rival: aws.LibraryKernel, note: str = "") -> Comparison:
    described = ", ".join(filter(None, [f"AWS's {rival.name}", note]))
    return Comparison(f"`{name}` {label}", lambda: layers.run(name, example)[0], described, rival.times)


def _beside_chunked_topk(label: str, name: str, example: Example, rows: int) -> Comparison:
    """On Trn3, where it was measured."""
    rival = aws.chunked_topk(rows, VOCABULARY, 256)
    return Comparison(
        f"`{name}` {label} of {rows} x {VOCABULARY:,} bfloat16, on Trn3",
        lambda: layers.run(name, example, "trn3")[0],
        f"AWS's {rival.name}",
        partial(rival.times, "trn3"),
        MEASURED_TOPK_NS[rows],
    )


def _topk(rows: int) -> Comparison:
    return _beside_chunked_topk("256", "ops.topk", Example(x=normal((rows, VOCABULARY), "bfloat16"), k=256), rows)


def _sample(rows: int) -> Comparison:
    example = Example(logits=normal((rows, VOCABULARY), "bfloat16"), uniform=uniform((rows, 1)), top_k=256, top_p=0.9)
    comparison = _beside_chunked_topk("from the best 256", "ops.sample", example, rows)
    return comparison._replace(rival=f"{comparison.rival}, which only selects")


def _sort(length: int, note: str = "") -> Comparison:
    return _op(f"of {length:,} float32", "ops.sort", Example(x=normal((length,))), aws.argsort_unstable(length), note)


def _cumsum(rows: int, length: int, rival: Callable[[int, int], aws.LibraryKernel], note: str = "") -> Comparison:
    example = Example(x=normal((rows, length)), axis=1)
    return _op(f"along {rows} x {length:,} float32", "ops.cumsum", example, rival(rows, length), note)


def _kernel(label: str, shape: tuple[int, int], rival: aws.LibraryKernel) -> Comparison:
    case = whole_kernels.matrix_case(label, shape)
    return Comparison(case.label, lambda: whole_kernels.run(case)[0], f"AWS's {rival.name}", rival.times)


def _primitive(label: str, call: Call, dtype: str = "float32") -> Comparison:
    """The default engine beside the plain baseline, and the Tensor Engine beside an expert who uses it too."""
    case = case_of(call, (128, 2048), dtype)
    is_expert = call.engine != DEFAULT
    baseline = next(each for each in case.entry.baselines if each.is_expert == is_expert and each.applies(case))
    ours, theirs = partial(primitives.cost, case), partial(primitives.cost_by_hand, baseline, case)
    return Comparison(label, ours, f"by hand: {baseline.name}", lambda: theirs().both)


_ONE_TOPK = _topk(1)
_LONG_SORT = _sort(16_384, "made for short rows")
_LONG_CUMSUM = _cumsum(1, 131_072, aws.cumsum, "made for batches")
_BESIDE_OTHERS = (
    _ONE_TOPK,
    _topk(8),
    _sample(1),
    _sample(8),
    _sort(256),
    _LONG_SORT,
    _cumsum(128, 8192, aws.cumsum),
    _LONG_CUMSUM,
    _cumsum(1, 262_144, aws.linear_scan, "made for batches"),
    _op(
        "of 16,384", "ops.nonzero", Example(flags=bernoulli((16_384,), 0.5, "int32")), aws.find_nonzero_indices(16_384)
    ),
    Comparison(
        f"`Total`, column sums of {totals.SHAPE[0]} x {totals.SHAPE[1]} float32 in HBM",
        partial(totals.column_sums, by_hand=False),
        "by hand: ones matmul",
        lambda: totals.column_sums(by_hand=True).both,
    ),
    _kernel("`column_argmax`", (65_536, 1), aws.cascaded_max(1, 65_536)),
    _kernel("`column_argmax`", (65_536, 32), aws.cascaded_max(32, 65_536)),
    _kernel("`rope`", (128, 8192), aws.rope(8192, contiguous=True, calls=4)),
    _kernel("`rope`, interleaved", (128, 8192), aws.rope(8192, contiguous=False, calls=4)),
)
_HEADLINES = (
    _primitive("`stream_shuffle_broadcast`, 128 x 2048 bfloat16", Call("stream_shuffle_broadcast"), "bfloat16"),
    _primitive("`all_reduce` add, 128 x 2048 float32", Call("all_reduce")),
    _primitive("`all_reduce` add, on the Tensor Engine", Call("all_reduce", "tensor")),
    _primitive("`inclusive_scan` add, 128 x 2048 float32", Call("inclusive_scan")),
    _primitive("`inclusive_scan` add, on the Tensor Engine", Call("inclusive_scan", "tensor")),
    _ONE_TOPK,
    _LONG_SORT,
    _LONG_CUMSUM,
)


def _figures(comparison: Comparison) -> list[str]:
    """The model may not make a rival slower than a device found it, so a shorter measured time takes its place."""
    ours, theirs, measured = comparison.ours(), comparison.theirs(), comparison.measured
    time = microseconds(theirs[0]) + (f" modelled; {microseconds(measured)} measured" if measured else "")
    leads = [
        f"{lead(own, measured)}, against the measured time" if measured and measured < other else lead(own, other)
        for own, other in zip(ours.both, theirs, strict=True)
    ]
    return [microseconds(ours.plain), microseconds(ours.cautious), comparison.rival, time, *leads]


def _section(key: str, comparisons: Sequence[Comparison]) -> Section:
    ours = ("Modelled", "Cautious")
    headings = ["Microseconds on one core of Trn2", *ours, "Beside", "Its time", "Ours is", "At cautious prices"]
    return Section(key, headings, [Row(each.label, partial(_figures, each)) for each in comparisons], guarded=ours)


def rivals() -> Section:
    return _section("rivals", _BESIDE_OTHERS)


def _accuracy() -> str:
    shuffling = [each for each in HELD_OUT if each.has_shuffles]
    return textwrap.fill(
        f"On {len(HELD_OUT)} [device timings](docs/accuracy.md) that had no part in making the model, its median error "
        f"is {HELD_OUT_ERROR:.0%}, so a smaller lead is called a draw. On the {len(shuffling)} with shuffles it is "
        f"{median_error(shuffling):.0%}, and the worst is off by {max(each.factor for each in HELD_OUT):.1f} times. "
        "Shuffles wider than 512 columns are extrapolated.",
        width=120,
    )


def headline() -> Section:
    return _section("headline", _HEADLINES)._replace(note=f"{_accuracy()}\n\n{_CHART}")
