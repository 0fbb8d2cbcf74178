"""Check every primitive against its NumPy reference, on the simulator in use or on a device."""

import argparse
import importlib.metadata
import json
import os
import platform
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rich.console import Console
from rich.progress import track

from .. import __version__
from ..backend import backend_name, require_device, simulate
from ..catalog.device import call_and_store
from ..catalog.entries import ENTRIES, PRIMITIVES, cases_on
from ..catalog.entry import Case, Form
from ..catalog.expectations import as_arrays, mismatch
from ..catalog.trials import prepare
from ..profiler.tables import printable
from ..sim.machine.targets import TARGET_VARIABLE, find_target

# Between them these reach every route: narrow and wide, whole and ragged, packed and exact.
_TILES = (
    Form((128, 512), "float32"),
    Form((128, 8), "float32"),
    Form((100, 301), "bfloat16"),
    Form((45, 130), "int32"),
    Form((7, 3), "uint8"),
)


def _cases(names: Sequence[str]) -> Iterator[Case]:
    for entry in (ENTRIES[name] for name in names):
        for tile in dict.fromkeys(entry.nearest_tile(tile) for tile in _TILES if tile.dtype in entry.dtypes):
            for case in cases_on(entry, tile):
                yield from case.on_each_engine()


def _failure(case: Case, kernel: Callable[..., Any]) -> str | None:
    trial = prepare(case)
    try:
        results = kernel(*trial.kernel_arguments())
    except Exception as error:  # whatever the compiler or the runtime raises belongs in the report
        return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    return mismatch(trial, as_arrays(results))


def _versions() -> dict[str, str]:
    versions = {"nkilib_ext": __version__, "python": platform.python_version(), "platform": platform.platform()}
    for package in ("nki", "neuronx-cc", "numpy", "ml_dtypes"):
        try:
            versions[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            versions[package] = "not installed"
    return versions


def primitive(text: str) -> str:
    if text not in ENTRIES:
        raise argparse.ArgumentTypeError(f"there is no primitive {text!r}; choose from {', '.join(PRIMITIVES)}")
    return text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("primitives", nargs="*", type=primitive, metavar="PRIMITIVE", help="default: all")
    parser.add_argument("--device", action="store_true", help="compile each case and run it on this machine's device")


def main(args: argparse.Namespace) -> int:
    embedded = backend_name() == "embedded"
    if args.device:
        require_device()
        if args.target:
            os.environ[TARGET_VARIABLE] = args.target
        kernel, where, target = call_and_store, "a device", os.environ.get(TARGET_VARIABLE, "as detected")
    else:
        target = find_target(args.target).name
        kernel = simulate(call_and_store, target, hostile=embedded)
        where = "the embedded simulator, in hostile mode" if embedded else "AWS's simulator"
    cases = list(_cases(list(dict.fromkeys(args.primitives)) or PRIMITIVES))
    console = Console(stderr=True)
    progress = track(cases, "Checking", console=console, transient=True, disable=not console.is_terminal)
    failures = {case: problem for case in progress if (problem := _failure(case, kernel))}
    totals, failed = Counter(case.call.name for case in cases), Counter(case.call.name for case in failures)
    report = {
        "version": 1,
        "ran_on": where,
        "target": target,
        "versions": _versions(),
        "primitives": {name: {"cases": totals[name], "failed": failed[name]} for name in sorted(totals)},
        "failures": [f"{case}: {problem}" for case, problem in failures.items()],
    }
    print(json.dumps(report) if args.json else _as_text(report, len(cases)))
    return int(bool(failures))


def _as_text(report: dict[str, Any], cases: int) -> str:
    lines = [f"nkilib-ext selftest on {report['ran_on']}; target {report['target']}"]
    lines += [f"  {name:<26}{version}" for name, version in report["versions"].items()]
    lines.append("")
    for name, counts in report["primitives"].items():
        lines.append(f"  {name:<26}{counts['cases'] - counts['failed']} of {counts['cases']} passed")
    lines += ["", *(f"FAILED {printable(failure)}" for failure in report["failures"])]
    return "\n".join([*lines, f"{cases - len(report['failures'])} of {cases} cases passed"])
