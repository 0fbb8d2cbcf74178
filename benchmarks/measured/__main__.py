"""Prints modelled against measured times. With no arguments, it also writes them into docs/accuracy.md."""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from statistics import median

from rich.console import Console
from rich.table import Table as RichTable

from nkilib_ext.backend import require_embedded

from ..tables import Table, verdict
from .cases import CASES, price_by_name
from .page import MEDIAN_ERROR, WORST_FACTOR, extension_table, kernel_table, summary_table, write_page
from .pricing import Priced


def _show(table: Table) -> None:
    shown = RichTable(*table.headings, box=None)
    for row in table.rows:
        shown.add_row(*row)
    Console(width=160).print(shown, "")


def _show_aims(results: list[Priced]) -> None:
    trn2 = [each for each in results if each.case.target == "trn2"]
    median_met = median(each.error for each in trn2) <= MEDIAN_ERROR
    worst_met = max(each.factor for each in trn2) <= WORST_FACTOR
    print(f"On Trn2, a median error within {MEDIAN_ERROR:.0%}: {verdict(median_met)}.")
    print(f"On Trn2, no kernel beyond {WORST_FACTOR} times: {verdict(worst_met)}.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.measured", description=__doc__)
    parser.add_argument("text", nargs="?", default="", help="price only the kernels whose name or target has this text")
    parser.add_argument("--full", action="store_true", help="also simulate every instruction, which can take minutes")
    arguments = parser.parse_args()
    cases = [case for case in CASES if arguments.text.lower() in f"{case.name} {case.target}".lower()]
    if not cases:
        parser.error(f"no kernel's name or target has {arguments.text!r}; docs/accuracy.md lists them")
    require_embedded("the benchmark")
    print("The measured times are other people's. Nothing here ran on a device.\n")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # for the workers: their matrices are small
    with ProcessPoolExecutor(min(4, os.cpu_count() or 1), get_context("spawn")) as pool:
        times = pool.map(partial(price_by_name, full=arguments.full), [case.name for case in cases])
        results = [Priced(case, *each) for case, each in zip(cases, times, strict=True)]
    for table in (kernel_table(results), extension_table(results), summary_table(results)):
        if table.rows:
            _show(table)
    if len(cases) == len(CASES) and not arguments.full:
        _show_aims(results)
        write_page(results)


if __name__ == "__main__":
    main()
