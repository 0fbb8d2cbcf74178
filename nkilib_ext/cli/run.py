"""Run a Python script, unchanged, on the embedded simulator."""

import argparse
import contextlib
import itertools
import json
import os
import sys
import traceback
import types
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path

from ..chips import TARGET_VARIABLE
from ..profiler.report import Report, write_page
from ..sim.machine.launching.launch import observing, watching
from ..sim.machine.trace.events import Trace
from . import streams
from .progress import Progress

_OLD_DIALECT = (
    "AWS removed the dialect neuronxcc.nki: since NKI 0.4 a kernel that uses it does not compile, and it does not run "
    'here. Import nki instead. "Older NKI" in nkilib_ext\'s docs/simulator.md has a table of old against new.'
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--profile", action="store_true", help="report on each kernel that it ran")
    parser.add_argument("--instructions", action="store_true", help="as --profile, with a row for every instruction")
    parser.add_argument("--html", metavar="FILE", help="as --profile, and save a web page with each timeline")
    parser.add_argument("script", help="options before it are ours, and those after it are its own")
    parser.add_argument("arguments", nargs="*", default=[], metavar="...")


def main(args: argparse.Namespace) -> int:
    if not os.path.isfile(args.script):
        raise FileNotFoundError(f"there is no script {args.script}")
    page = None if args.html is None else _page_path(args.html, args.script)
    os.environ["NKI_SIMULATOR"] = "1"
    if args.target:
        os.environ[TARGET_VARIABLE] = args.target
    reports: list[Report] = []
    profiling = args.profile or args.instructions or args.json or page is not None
    progress, launches = Progress(), itertools.count(1)

    def watch(kernel: str, instructions: Callable[[], int]) -> contextlib.AbstractContextManager[None]:
        number = next(launches)
        return progress.showing(lambda: f"Launch {number:,}: {instructions():,} instructions of {kernel}")

    def price(trace: Trace) -> None:
        with progress.showing(lambda: f"Pricing {len(trace.instructions):,} instructions of {trace.kernel}"):
            reports.append(Report(trace))

    with (
        observing(price) if profiling else contextlib.nullcontext(),
        watching(watch),
        streams.foreign_output(to_stderr=args.json),  # so that stdout is JSON alone
        progress.sharing_the_terminal(),
    ):
        status = _run(args.script, args.arguments)
    streams.escape_what_cannot_be_encoded()
    with progress.showing(lambda: "Writing the reports"):
        if page is not None and reports:
            write_page(reports, page)
        as_json = json.dumps([report.to_dict() for report in reports]) if args.json else None
    if as_json is not None:
        print(as_json)
    elif profiling and not reports:
        print("No kernel ran to its end, so there is nothing to report.", file=sys.stderr)
    else:
        for report in reports:
            print()
            report.show(args.instructions)
    return status


def _page_path(path: str, script: str) -> str:
    """Checked before the script runs, and made absolute in case the script changes directory."""
    page = os.path.abspath(path)
    if os.path.isdir(page) or not os.path.isdir(os.path.dirname(page)):
        raise FileNotFoundError(f"--html needs the name of a file in a folder that exists, got {path!r}")
    if os.path.exists(page) and os.path.samefile(page, script):
        raise ValueError(f"--html would overwrite the script {script}")
    return page


def _run(script: str, arguments: list[str]) -> int:
    """As ``python script`` would, down to the traceback and the exit status."""
    sys.argv = [script, *arguments]
    sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
    # Not runpy, which gives `sys.argv[0]` and `__file__` one value. Python makes only the second absolute.
    path = os.path.join(os.getcwd(), script)
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__, module.__loader__ = path, SourceFileLoader("__main__", path)
    try:
        exec(compile(Path(path).read_bytes(), path, "exec"), vars(module))
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except Exception as error:
        if _imports_the_old_dialect(error):
            error.add_note(_OLD_DIALECT)
        frames = error.__traceback__
        while frames is not None and frames.tb_frame.f_code.co_filename != path:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 1
    return 0


def _imports_the_old_dialect(error: Exception) -> bool:
    """Without AWS's compiler the error names only `neuronxcc`, so the line must tell what was wanted from it."""
    if not (isinstance(error, ImportError) and (error.name or "").partition(".")[0] == "neuronxcc"):
        return False
    return "nki" in (traceback.extract_tb(error.__traceback__)[-1].line or "")
