"""The tables and the scatter plot of docs/accuracy.md."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from ..tables import ROOT, Table, with_tables
from .pricing import Priced

PAGE = ROOT / "docs" / "accuracy.md"
PLOT = ROOT / "docs" / "pictures" / "accuracy.svg"

# The aims on Trn2.
MEDIAN_ERROR = 0.10
WORST_FACTOR = 1.5

# Colours that colour-blind readers can tell apart, and a shape for each as well.
_STYLES = {"trn2": ("#0072b2", "o"), "trn3": ("#009e73", "^"), "trn1": ("#d55e00", "s")}


def groups(results: Sequence[Priced]) -> dict[str, list[Priced]]:
    """The results of each target that has any."""
    found = {target: [each for each in results if each.case.target == target] for target in _STYLES}
    return {target: own for target, own in found.items() if own}


def summary_table(results: Sequence[Priced]) -> Table:
    rows = []
    for target, group in groups(results).items():
        worst = max(group, key=lambda each: each.factor)
        within = sum(each.factor <= WORST_FACTOR for each in group)
        error = median(each.error for each in group)
        figures = [str(len(group)), f"{error:.0%}", str(within), f"{worst.ratio:.2f}"]
        rows.append([target.title(), *figures, worst.case.name])
    headings = ["Target", "Kernels", "Median error", f"Within {WORST_FACTOR} times", "Worst ratio", "Worst kernel"]
    return Table("accuracy", headings, rows)


def _microseconds(time: float) -> str:
    return f"{time:,.0f}" if time >= 100 else f"{time:.1f}"


def kernel_table(results: Sequence[Priced]) -> Table:
    rows = [
        [
            each.case.name + " (spills)" * each.case.spills,
            each.case.target.title(),
            _microseconds(each.case.measured_us),
            _microseconds(each.modelled_us),
            f"{each.ratio:.2f}",
        ]
        for each in results
    ]
    return Table("measured", ["Kernel", "Target", "Measured, us", "Modelled, us", "Ratio"], rows)


def extension_table(results: Sequence[Priced]) -> Table:
    rows = [
        [case.name, _microseconds(extended), _microseconds(whole), f"{extended / whole - 1:+.1%}"]
        for case, extended, whole in results
        if whole is not None
    ]
    return Table("extension", ["Kernel", "Extended, us", "Simulated in full, us", "Difference"], rows)


def source_table(results: Sequence[Priced]) -> Table:
    rows = []
    for source in dict.fromkeys(each.case.source for each in results):
        names = (each.case.name.partition(",")[0] for each in results if each.case.source == source)
        credit = f"[{source.credit}]({source.link})"  # the link names the revision
        timing = source.timing + "; without the launch" * (not source.includes_launch)
        rows.append([", ".join(dict.fromkeys(names)), credit, timing])
    return Table("sources", ["Kernels", "Published by", "How it was timed"], rows)


def scatter_plot(results: Sequence[Priced]) -> Figure:
    figure = Figure(figsize=(6.4, 5.6), layout="constrained")
    axes = figure.subplots()
    times = [time for each in results for time in (each.case.measured_us, each.modelled_us)]
    ends = (min(times) / 2, max(times) * 2)
    below, above = [end / WORST_FACTOR for end in ends], [end * WORST_FACTOR for end in ends]
    axes.fill_between(ends, below, above, color="0.92", label=f"Within {WORST_FACTOR} times")
    axes.plot(ends, ends, color="0.5", linewidth=0.8)
    for target, group in groups(results).items():
        colour, marker = _STYLES[target]
        measured, modelled = [each.case.measured_us for each in group], [each.modelled_us for each in group]
        axes.scatter(measured, modelled, s=30, marker=marker, color=colour, label=target.title(), zorder=3)
    axes.set(xscale="log", yscale="log", xlim=ends, ylim=ends)
    axes.set(xlabel="Measured on a device by others, microseconds", ylabel="Modelled, microseconds")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda time, _: f"{time:,.0f}"))
        axis.set_minor_locator(NullLocator())
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper left", frameon=False)
    return figure


def save_plot(results: Sequence[Priced], path: Path) -> None:
    """The same results give the same bytes: the file has no date, and its ids are not random."""
    with matplotlib.rc_context({"svg.hashsalt": "accuracy", "svg.fonttype": "none"}):
        scatter_plot(results).savefig(path, metadata={"Date": None, "Creator": None})


def write_page(results: Sequence[Priced]) -> None:
    tables = [summary_table(results), kernel_table(results), extension_table(results), source_table(results)]
    PAGE.write_text(with_tables(PAGE.read_text(encoding="utf-8"), tables), encoding="utf-8")
    save_plot(results, PLOT)
