"""A chart of modelled time against length for three ops, each beside AWS's kernel and the floor that HBM sets."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nkilib_ext.catalog.examples import Example, normal

from . import layers
from . import library_kernels as aws
from .tables import ROOT

CHART = ROOT / "docs" / "pictures" / "time-ops.svg"
_OURS, _THEIRS, _FLOOR = "#0072b2", "#d55e00", "#777777"  # safe for the colour-blind


class Panel(NamedTuple):
    title: str
    name: str
    example: Callable[[int], Example]
    lengths: Sequence[int]
    rival: Callable[[int], aws.LibraryKernel]
    rival_lengths: Sequence[int]  # shorter, where it is slow to simulate


def _powers(first: int, last: int, step: int = 1) -> list[int]:
    return [2**exponent for exponent in range(first, last + 1, step)]


PANELS = (
    Panel(
        "Top 256 of one row, bfloat16",
        "ops.topk",
        lambda length: Example(x=normal((1, length), "bfloat16"), k=256),
        _powers(12, 20),
        lambda length: aws.chunked_topk(1, length, 256),
        _powers(12, 20),
    ),
    Panel(
        "Sort with indices, float32",
        "ops.sort",
        lambda length: Example(x=normal((length,))),
        _powers(6, 18, step=2),
        aws.argsort_unstable,
        _powers(6, 14, step=2),
    ),
    Panel(
        "Prefix sums of a vector, float32",
        "ops.cumsum",
        lambda length: Example(x=normal((length,))),
        _powers(8, 22, step=2),
        lambda length: aws.cumsum(1, length),
        _powers(8, 20, step=2),
    ),
)


def _short(number: float, position: float) -> str:
    return f"{number / 2**20:g}M" if number >= 2**20 else f"{number / 2**10:g}K" if number >= 2**10 else f"{number:g}"


def _draw(axes: Axes, panel: Panel) -> None:
    ours = [layers.run(panel.name, panel.example(length)) for length in panel.lengths]
    rivals = [panel.rival(length) for length in panel.rival_lengths]
    rival = f"AWS's {rivals[0].name.strip('`')}"
    axes.loglog(panel.lengths, [times.plain / 1000 for times, _ in ours], "o-", color=_OURS, ms=3, label=panel.name)
    axes.loglog(panel.rival_lengths, [each.times()[0] / 1000 for each in rivals], "--", color=_THEIRS, label=rival)
    top = 10 ** math.ceil(math.log10(axes.dataLim.ymax))
    axes.loglog(panel.lengths, [floor.hbm / 1000 for _, floor in ours], ":", color=_FLOOR, label="floor set by HBM")
    axes.set_ylim(0.5, top)  # below that the floor is of no interest, since no kernel is so short
    axes.set_title(panel.title, fontsize=10)
    axes.set_xlabel("length")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(_short)
    axes.yaxis.set_major_formatter("{x:,g}")
    axes.grid(color="#e6e6e6")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(fontsize=8, frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.2))


def write_chart(file: Path = CHART, panels: Sequence[Panel] = PANELS) -> None:
    """The same figures give the same bytes."""
    with matplotlib.rc_context({"svg.hashsalt": "performance", "svg.fonttype": "none"}):
        figure = Figure(figsize=(3.3 * len(panels) + 0.4, 3.8), layout="constrained")
        for index, panel in enumerate(panels):
            _draw(figure.add_subplot(1, len(panels), index + 1), panel)
        figure.axes[0].set_ylabel("modelled time on one Trn2 core, us")
        figure.savefig(file, metadata={"Date": None, "Creator": None})
