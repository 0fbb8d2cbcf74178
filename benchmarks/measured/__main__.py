"""Prints modelled against measured times. With no arguments, it also records them and writes docs/accuracy.md."""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

from rich.console import Console
from rich.table import Table as RichTable

from nkilib_ext.backend import require_embedded

from ..tables import Table
from .case import Case
from .cases import BY_NAME, TIMINGS, price_by_name
from .outside import checkouts
from .page import kernel_table, summary_table, write_page
from .recorded import RECORDED, record


def _show(table: Table) -> None:
    shown = RichTable(*table.headings, box=None)
    for row in table.rows:
        shown.add_row(*row)
    Console(width=160).print(shown, "")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.measured", description=__doc__)
    parser.add_argument("text", nargs="?", default="", help="price only the kernels whose name or target has this text")
    parser.add_argument("--full", action="store_true", help="simulate every instruction, which can take minutes")
    arguments = parser.parse_args()
    names = [case.name for case in TIMINGS if arguments.text.lower() in f"{case.name} {case.target}".lower()]
    if not names:
        parser.error(f"no kernel's name or target has {arguments.text!r}; docs/accuracy.md lists them")
    require_embedded("the benchmark")
    print("The measured times are other people's. Nothing here ran on a device.")
    runnable = [name for name in names if isinstance(BY_NAME[name], Case) or checkouts.are_given()]
    if len(runnable) < len(names):
        print(f"{checkouts.VARIABLE} is not set, so {len(names) - len(runnable)} kernels keep their recorded times.")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # for the workers: their matrices are small
    with ProcessPoolExecutor(min(4, os.cpu_count() or 1), get_context("spawn")) as pool:
        fresh = dict(zip(runnable, pool.map(partial(price_by_name, in_full=arguments.full), runnable), strict=True))
    results = {name: fresh.get(name) or RECORDED[name] for name in names}
    _show(kernel_table("measured", results))
    _show(summary_table(results))
    if len(names) == len(TIMINGS) and not arguments.full:
        record(results)
        write_page(results)


if __name__ == "__main__":
    main()
