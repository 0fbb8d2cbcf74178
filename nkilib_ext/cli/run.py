"""Run a Python script, unchanged, on the embedded simulator."""

import argparse
import contextlib
import json
import os
import runpy
import sys
import traceback
from pathlib import Path

from ..profiler.report import Report
from ..sim.machine.launch import observing
from ..sim.machine.targets import TARGET_VARIABLE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--profile", action="store_true", help="report on each kernel that it ran")
    parser.add_argument("--instructions", action="store_true", help="as --profile, with a row for every instruction")
    parser.add_argument("script", type=Path, help="options before it are ours, and those after it are its own")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, metavar="...")


def main(args: argparse.Namespace) -> int:
    if not args.script.is_file():
        raise FileNotFoundError(f"there is no script {args.script}")
    os.environ["NKI_SIMULATOR"] = "1"
    if args.target:
        os.environ[TARGET_VARIABLE] = args.target
    reports: list[Report] = []
    profiling = args.profile or args.instructions or args.json
    with contextlib.ExitStack() as stack:
        if profiling:
            stack.enter_context(observing(lambda trace: reports.append(Report(trace))))
        if args.json:
            stack.enter_context(contextlib.redirect_stdout(sys.stderr))  # so that stdout is JSON alone
        status = _run(args.script, args.arguments)
    if args.json:
        print(json.dumps([report.to_dict() for report in reports]))
    elif profiling and not reports:
        print("No kernel ran to its end, so there is nothing to report.", file=sys.stderr)
    else:
        for report in reports:
            print()
            report.show(args.instructions)
    return status


def _run(script: Path, arguments: list[str]) -> int:
    """As ``python script`` would, down to the traceback and the exit status."""
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except Exception as error:
        frames = error.__traceback__
        while frames is not None and frames.tb_frame.f_code.co_filename != str(script):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 1
    return 0
