"""A chart of modelled time against F for each family."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from nkilib_ext.catalog.entries import FAMILIES
from nkilib_ext.catalog.entry import Family

from .primitives import ROUTE_NAMES, Subject, subjects
from .tables import ROOT

_COLUMNS = (1, 4, 16, 64, 128, 256, 512, 1024, 2048, 4096)
_PANELS_A_ROW = 3
_ROUTE_COLOURS = dict(zip(ROUTE_NAMES.values(), ("#0072b2", "#d55e00", "#009e73"), strict=True))  # safe if colour-blind
_EXPERT_STYLES = (("#222222", "--"), ("#cc79a7", "-."), ("#e69f00", "--"))


def _charted(family: Family) -> list[Subject]:
    return [subject for subject in subjects(family) if subject.job.charted]


def chart_file(family: Family) -> str | None:
    """Its path from docs/, if the family has one."""
    return f"pictures/time-{'-'.join(family.title.lower().split())}.svg" if _charted(family) else None


def _draw(axes: Axes, subject: Subject) -> None:
    lines: dict[str, list[tuple[int, float]]] = defaultdict(list)
    styles: dict[str, dict[str, Any]] = {}
    for columns in _COLUMNS:
        routes, plain, experts = subject.compare(columns)
        styles |= {name: {"color": _ROUTE_COLOURS[name], "marker": "o", "markersize": 3} for name in routes}
        styles |= {name: {"color": "#777777", "linestyle": ":", "zorder": 3} for name in plain}
        for name, (colour, dashes) in zip(experts, _EXPERT_STYLES, strict=False):
            styles[name] = {"color": colour, "linestyle": dashes, "linewidth": 1.1, "zorder": 3}
        for name, times in (routes | plain | experts).items():
            lines[name].append((columns, times.plain / 1000))
    for name, points in lines.items():
        label = name if name in _ROUTE_COLOURS else f"by hand: {name}"
        axes.loglog(*zip(*points, strict=True), label=label, **styles[name])
    axes.set_title(subject.label.replace("`", ""), fontsize=10)
    axes.set_xlabel("F, columns")
    axes.set_xticks([1, 8, 64, 512, 4096], ["1", "8", "64", "512", "4096"])
    axes.set_xticks([], minor=True)
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.grid(color="#e6e6e6")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(fontsize=8, frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.2))


def chart(family: Family) -> Figure:
    charted = _charted(family)
    across = 2 if len(charted) == 4 else min(len(charted), _PANELS_A_ROW)  # four make a square
    down = math.ceil(len(charted) / across)
    figure = Figure(figsize=(3.3 * across + 0.4, 3.8 * down), layout="constrained")
    for index, subject in enumerate(charted):
        _draw(figure.add_subplot(down, across, index + 1), subject)
    for axes in figure.axes[::across]:
        axes.set_ylabel("modelled time on Trn2, us")
    return figure


def write_charts(folder: Path = ROOT / "docs") -> None:
    """The same figures give the same bytes."""
    with matplotlib.rc_context({"svg.hashsalt": "performance", "svg.fonttype": "none"}):
        for family in FAMILIES:
            if file := chart_file(family):
                chart(family).savefig(folder / file, metadata={"Date": None, "Creator": None})
