"""Prints modelled against measured times. With no arguments, it also writes them into docs/accuracy.md."""

import argparse
from statistics import median

from rich.console import Console
from rich.table import Table as RichTable

from nkilib_ext.backend import require_embedded

from ..tables import Table, verdict
from .cases import CASES
from .page import MEDIAN_ERROR, WORST_FACTOR, kernel_table, summary_table, write_page
from .pricing import Priced, price


def _show(table: Table) -> None:
    shown = RichTable(*table.headings, box=None)
    for row in table.rows:
        shown.add_row(*row)
    Console(width=160).print(shown, "")


def _extension_table(results: list[Priced]) -> Table:
    rows = []
    for extended in results:
        whole = price(extended.case, in_full=True).modelled_us
        difference = extended.modelled_us / whole - 1
        rows.append([extended.case.name, f"{extended.modelled_us:,.1f}", f"{whole:,.1f}", f"{difference:+.2%}"])
    return Table("extension", ["Kernel", "Extended, us", "Simulated in full, us", "Difference"], rows)


def _show_aims(results: list[Priced]) -> None:
    trn2 = [each for each in results if each.case.target == "trn2"]
    median_met = median(each.error for each in trn2) <= MEDIAN_ERROR
    worst_met = max(each.factor for each in trn2) <= WORST_FACTOR
    print(f"On Trn2, a median error within {MEDIAN_ERROR:.0%}: {verdict(median_met)}.")
    print(f"On Trn2, no kernel beyond {WORST_FACTOR} times: {verdict(worst_met)}.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.measured", description=__doc__)
    parser.add_argument("text", nargs="?", default="", help="price only the kernels whose name or target has this text")
    parser.add_argument("--no-held-out", action="store_true", help="leave out the held-out kernels")
    parser.add_argument("--full", action="store_true", help="also simulate every instruction, which can take minutes")
    arguments = parser.parse_args()
    cases = [case for case in CASES if arguments.text.lower() in f"{case.name} {case.target}".lower()]
    cases = [case for case in cases if not (case.held_out and arguments.no_held_out)]
    if not cases:
        parser.error(f"no kernel's name or target has {arguments.text!r}; docs/accuracy.md lists them")
    require_embedded("the benchmark")
    print("The measured times are other people's. Nothing here ran on a device.\n")
    results = [price(case) for case in cases]
    _show(kernel_table(results))
    _show(summary_table(results))
    if arguments.full:
        _show(_extension_table(results))
    elif len(cases) == len(CASES):
        _show_aims(results)
        write_page(results)


if __name__ == "__main__":
    main()
