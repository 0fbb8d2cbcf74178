"""Check every primitive against its NumPy reference, on the simulator in use or on a device."""

import argparse
import importlib.metadata
import json
import os
import platform
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from rich.console import Console
from rich.progress import track

from .. import __version__
from ..backend import backend_name, require_device, simulate
from ..catalog.calls import Call, call_primitive
from ..catalog.expectations import mismatch
from ..catalog.pricing import blank_dst
from ..profiler.tables import printable
from ..sim.machine.dtypes import FLOATS, STORAGE, Array
from ..sim.machine.targets import TARGET_VARIABLE, find_target

# Between them these reach every route: narrow and wide, whole and ragged, packed and exact.
_TILES = ((128, 512, "float32"), (128, 8, "float32"), (100, 301, "bfloat16"), (45, 130, "int32"), (7, 3, "uint8"))
_TENSOR_ROUTES = ("broadcast", "broadcast_column", "reduce", "all_reduce", "inclusive_scan", "argmax", "argmin", "topk")


class _Case(NamedTuple):
    call: Call
    shape: tuple[int, int]
    dtype: str

    def __str__(self) -> str:
        defaults = vars(Call(self.call.name))
        options = [f"{name}={value}" for name, value in vars(self.call).items() if value != defaults[name]]
        return f"{self.call.name}({', '.join(options)}) on {self.shape} {self.dtype}"


def _calls(lanes: int, is_float: bool) -> Iterator[Call]:
    thirds = tuple(range(0, lanes, 3))
    yield from map(Call, ("stream_shuffle_broadcast", "broadcast_column", "flip", "argmax", "ballot", "where"))
    yield Call("broadcast", lane=lanes - 2)
    yield Call("broadcast", lane=0, width=24)
    yield Call("permute", lanes=tuple(lane * 37 % lanes for lane in range(lanes)))
    yield Call("shuffle_xor", offset=5, mask=tuple(range(1, lanes)))
    yield Call("shuffle_xor", offset=64)
    yield Call("shuffle_up", delta=3, fill=9)
    yield Call("shuffle_down", width=8)
    yield Call("rotate", shift=-33)
    yield Call("copy_lanes", dst_start=lanes // 3, src_start=1, count=lanes // 2)
    yield Call("lane_id", width=5)
    yield from (Call("all_reduce", op=op) for op in ("add", "maximum", "multiply" if is_float else "bitwise_xor"))
    yield Call("reduce", op="minimum", width=24, mask=thirds)
    yield Call("inclusive_scan", initial=2)
    yield Call("exclusive_scan", op="maximum", width=32, reverse=True)
    yield Call("argmin", width=48, mask=thirds)
    yield Call("topk", k=min(lanes, 10 if is_float else 3))
    yield Call("vote_any", width=4)
    yield Call("vote_all", width=2)
    if is_float:
        yield from (Call("branch"), Call("branch", mask=thirds))


def _cases() -> Iterator[_Case]:
    for lanes, columns, dtype in _TILES:
        for call in _calls(lanes, dtype in FLOATS):
            shape = (lanes, 1 if call.name == "broadcast_column" else columns)
            yield _Case(call, shape, dtype)
            if dtype in FLOATS and call.name in _TENSOR_ROUTES and call.op != "multiply":
                yield _Case(replace(call, engine="tensor"), shape, dtype)


def _input(case: _Case) -> Array:
    rng, dtype = np.random.default_rng(0), STORAGE[case.dtype]
    values = rng.uniform(0.5, 1.6, case.shape) if case.dtype in FLOATS else rng.integers(0, 2**32, case.shape)
    values *= rng.choice([-1, 1], case.shape)
    if case.call.name in ("vote_any", "vote_all", "ballot", "where", "branch"):
        values *= rng.integers(0, 2, case.shape)
    return np.asarray(values.astype(dtype))


def _failure(case: _Case, kernel: Callable[..., Any]) -> str | None:
    src = _input(case)
    try:
        results = kernel(src, blank_dst(case.call, src), case.call)
    except Exception as error:  # whatever the compiler or the runtime raises belongs in the report
        return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    results = tuple(results) if isinstance(results, tuple | list) else (results,)
    return mismatch(case.call, src, tuple(map(np.asarray, results)), blank_dst(case.call, src))


def _versions() -> dict[str, str]:
    versions = {"nkilib_ext": __version__, "python": platform.python_version(), "platform": platform.platform()}
    for package in ("nki", "neuronx-cc", "numpy", "ml_dtypes"):
        try:
            versions[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            versions[package] = "not installed"
    return versions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", action="store_true", help="compile each case and run it on this machine's device")


def main(args: argparse.Namespace) -> int:
    embedded = backend_name() == "embedded"
    if args.device:
        require_device()
        if args.target:
            os.environ[TARGET_VARIABLE] = args.target
        kernel, where, target = call_primitive, "a device", os.environ.get(TARGET_VARIABLE, "as detected")
    else:
        target = find_target(args.target).name
        kernel = simulate(call_primitive, target, hostile=embedded)
        where = "the embedded simulator, in hostile mode" if embedded else "AWS's simulator"
    cases = list(_cases())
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
