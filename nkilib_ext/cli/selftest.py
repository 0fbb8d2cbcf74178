"""Check every function against its NumPy reference, on the simulator in use or on a device.

On AWS's simulator each case also goes through the compiler's verifier and is compiled, with no device.
"""

import argparse
import functools
import importlib.metadata
import json
import os
import platform
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import __version__, sdk
from ..backend import backend_name, require_device, simulate
from ..catalog.expectations import as_arrays
from ..catalog.selftest import NAMES, SelfTest, self_tests
from ..catalog.trials import in_one_line, why_unusable
from ..chips import TARGET_VARIABLE, find_target
from ..profiler.tables import printable
from ..sim.machine.launching.jit_options import CORES_VARIABLE
from . import streams
from .progress import Progress

_NEEDS_SDK = "not run: it needs AWS's SDK"


class Checks(NamedTuple):
    """Where the cases run, and what else they go through."""

    runner: Callable[[sdk.Function], sdk.Function]  # makes a kernel callable on arrays
    ran_on: str
    target: str
    cores: int
    verifier: str  # for the report
    compiler: str  # likewise
    steps: tuple[sdk.Step, ...] = ()  # apart from running the case


def _checks(args: argparse.Namespace) -> Checks:
    cores, target = sdk.cores(), args.target
    if args.device:
        if target:
            os.environ[TARGET_VARIABLE] = target
        require_device()
        target = os.environ.get(TARGET_VARIABLE, "as detected")
        return Checks(
            sdk.on_device, "a device", target, cores, verifier="part of compiling", compiler="run on every case"
        )
    target = find_target(target).name
    cores = 1 if target == "trn1" else cores  # it has no logical cores
    if backend_name() == "embedded":
        runner = functools.partial(simulate, target=target, hostile=True)
        ran_on = "the embedded simulator, in hostile mode"
        return Checks(runner, ran_on, target, cores, verifier=_NEEDS_SDK, compiler=_NEEDS_SDK)
    obstacles: dict[sdk.Step, str | None] = {
        sdk.verify: why_unusable(sdk.verify, target, cores),
        sdk.compile_neff: "--no-compile" if args.no_compile else why_unusable(sdk.compile_neff, target, cores),
    }
    verifier, compiler = (f"not run: {reason}" if reason else "run on every case" for reason in obstacles.values())
    steps = tuple(step for step, reason in obstacles.items() if not reason)
    runner = functools.partial(simulate, target=target)
    return Checks(runner, "AWS's simulator", target, cores, verifier, compiler, steps)


def _failure(case: SelfTest, checks: Checks) -> str | None:
    kernel, arguments, mismatch = case.prepare()
    try:
        results = checks.runner(sdk.on_cores(kernel, checks.cores))(*arguments)
        for step in checks.steps:
            step(kernel, arguments, checks.target, checks.cores)
    except Exception as error:  # whatever the compiler or the runtime raises belongs in the report
        return in_one_line(error)
    return mismatch(as_arrays(results))


def _versions() -> dict[str, str]:
    versions = {"nkilib_ext": __version__, "python": platform.python_version(), "platform": platform.platform()}
    for package in ("nki", "neuronx-cc", "numpy", "ml_dtypes"):
        try:
            versions[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            versions[package] = "not installed"
    return versions


def primitive(text: str) -> str:
    if text not in NAMES:
        raise argparse.ArgumentTypeError(f"there is no primitive {text!r}; choose from {', '.join(NAMES)}")
    return text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "primitives",
        nargs="*",
        type=primitive,
        metavar="PRIMITIVE",
        help="such as reduce, block.reduce or ops.sum (default: all)",
    )
    parser.add_argument("--device", action="store_true", help="compile each case and run it on this machine's device")
    parser.add_argument("--no-compile", action="store_true", help="on AWS's simulator, stop at the verifier: quicker")


def main(args: argparse.Namespace) -> int:
    cases = [case for name in dict.fromkeys(args.primitives or NAMES) for case in self_tests(name)]
    progress, doing = Progress(), "Trying the compiler"
    failures: dict[SelfTest, str] = {}
    with (
        streams.foreign_output(to_stderr=args.json),  # AWS's compiler prints its progress
        progress.sharing_the_terminal(),
        progress.showing(lambda: doing),
    ):
        checks = _checks(args)
        for number, case in enumerate(cases, 1):
            doing = f"Case {number:,} of {len(cases):,}, {len(failures):,} failed: {case.name}"
            if problem := _failure(case, checks):
                failures[case] = problem
    streams.escape_what_cannot_be_encoded()
    totals, failed = Counter(case.name for case in cases), Counter(case.name for case in failures)
    report = {
        "version": 1,
        "ran_on": checks.ran_on,
        "target": checks.target,
        "cores": checks.cores,
        "verifier": checks.verifier,
        "compiler": checks.compiler,
        "versions": _versions(),
        "primitives": {name: {"cases": totals[name], "failed": failed[name]} for name in sorted(totals)},
        "failures": [f"{case.label}: {problem}" for case, problem in failures.items()],
    }
    print(json.dumps(report) if args.json else _as_text(report, len(cases)))
    return int(bool(failures))


def _as_text(report: dict[str, Any], cases: int) -> str:
    lines = [f"nkilib-ext selftest on {report['ran_on']}; target {report['target']}"]
    lines += [f"  {name:<26}{version}" for name, version in report["versions"].items()]
    lines.append(f"  {CORES_VARIABLE:<26}{report['cores']}")
    lines += [f"  {'compiler verifier':<26}{printable(report['verifier'])}"]
    lines += [f"  {'compiling to a NEFF':<26}{printable(report['compiler'])}", ""]
    for name, counts in report["primitives"].items():
        lines.append(f"  {name:<26}{counts['cases'] - counts['failed']} of {counts['cases']} passed")
    lines += ["", *(f"FAILED {printable(failure)}" for failure in report["failures"])]
    return "\n".join([*lines, f"{cases - len(report['failures'])} of {cases} cases passed"])
