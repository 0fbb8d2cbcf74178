"""The tables and the scatter plot of docs/accuracy.md."""

from collections.abc import Callable, Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from ..tables import ROOT, Table, with_tables
from .cases import BY_NAME, TIMINGS
from .recorded import Result, median_error

PAGE = ROOT / "docs" / "accuracy.md"
PLOT = ROOT / "docs" / "pictures" / "accuracy.svg"
_FAR = 1.5  # times too fast or too slow

Results = Mapping[str, Result]
_GROUPS: dict[str, Callable[[Result, str], bool]] = {
    "Held out, Trn2": lambda result, _: result.held_out,
    "Held out, with shuffles": lambda result, _: result.held_out and result.has_shuffles,
    "Seen, Trn2": lambda result, target: not result.held_out and target == "trn2",
    "Seen, with shuffles": lambda result, _: not result.held_out and result.has_shuffles,
    "Seen, Trn3": lambda result, target: not result.held_out and target == "trn3",
    "Seen, Trn1": lambda result, target: not result.held_out and target == "trn1",
}
# Colours that colour-blind readers can tell apart, and a shape for each as well.
_STYLES = {
    "Held out, Trn2": ("#000000", "x"),
    "Seen, Trn2": ("#0072b2", "o"),
    "Seen, Trn3": ("#009e73", "^"),
    "Seen, Trn1": ("#d55e00", "s"),
}


def _group(results: Results, label: str) -> Results:
    return {name: result for name, result in results.items() if _GROUPS[label](result, BY_NAME[name].target)}


def summary_table(results: Results) -> Table:
    rows = []
    for label in _GROUPS:
        if group := _group(results, label):
            name, worst = max(group.items(), key=lambda item: item[1].factor)
            within = sum(each.factor <= _FAR for each in group.values())
            figures = [str(len(group)), f"{median_error(group.values()):.0%}", str(within), f"{worst.ratio:.2f}"]
            rows.append([label, *figures, name])
    headings = ["Timings", "Count", "Median error", f"Within {_FAR} times", "Worst ratio", "Worst kernel"]
    return Table("accuracy", headings, rows)


def _microseconds(time: float) -> str:
    return f"{time:,.0f}" if time >= 100 else f"{time:.1f}"


def kernel_table(key: str, results: Results) -> Table:
    rows = [
        [
            name + " (spills)" * getattr(BY_NAME[name], "spills", False) + " (shuffles)" * each.has_shuffles,
            BY_NAME[name].target.title(),
            _microseconds(each.measured_us),
            _microseconds(each.modelled_us),
            f"{each.ratio:.2f}",
        ]
        for name, each in results.items()
    ]
    return Table(key, ["Kernel", "Target", "Measured, us", "Modelled, us", "Ratio"], rows)


def source_table() -> Table:
    rows = []
    for source in dict.fromkeys(case.source for case in TIMINGS):
        names = (case.name.partition(",")[0] for case in TIMINGS if case.source == source)
        credit = f"[{source.credit}]({source.link})"  # the link names the revision
        timing = source.timing + "; without the launch" * (not source.includes_launch)
        rows.append([", ".join(dict.fromkeys(names)), credit, timing])
    return Table("sources", ["Kernels", "Published by", "How it was timed"], rows)


def tables(results: Results) -> list[Table]:
    held_out = {name: each for name, each in results.items() if each.held_out}
    seen = {name: each for name, each in results.items() if not each.held_out}
    return [summary_table(results), kernel_table("held-out", held_out), kernel_table("seen", seen), source_table()]


def scatter_plot(results: Results) -> Figure:
    figure = Figure(figsize=(6.4, 5.6), layout="constrained")
    axes = figure.subplots()
    times = [time for each in results.values() for time in (each.measured_us, each.modelled_us)]
    ends = (min(times) / 2, max(times) * 2)
    below, above = [end / _FAR for end in ends], [end * _FAR for end in ends]
    axes.fill_between(ends, below, above, color="0.92", label=f"Within {_FAR} times")
    axes.plot(ends, ends, color="0.5", linewidth=0.8)
    for label, (colour, marker) in reversed(_STYLES.items()):
        group = _group(results, label).values()
        measured, modelled = [each.measured_us for each in group], [each.modelled_us for each in group]
        axes.scatter(measured, modelled, s=20, marker=marker, color=colour, label=label, zorder=3)
    axes.set(xscale="log", yscale="log", xlim=ends, ylim=ends)
    axes.set(xlabel="Measured on a device by others, microseconds", ylabel="Modelled, microseconds")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda time, _: f"{time:,.0f}"))
        axis.set_minor_locator(NullLocator())
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper left", frameon=False)
    return figure


def save_plot(results: Results, path: Path) -> None:
    """The same results give the same bytes: the file has no date, and its ids are not random."""
    with matplotlib.rc_context({"svg.hashsalt": "accuracy", "svg.fonttype": "none"}):
        scatter_plot(results).savefig(path, metadata={"Date": None, "Creator": None})


def write_page(results: Results) -> None:
    PAGE.write_text(with_tables(PAGE.read_text(encoding="utf-8"), tables(results)), encoding="utf-8")
    save_plot(results, PLOT)
