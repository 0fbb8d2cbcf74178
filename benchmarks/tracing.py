"""How long users wait for Python to trace a call: the first of its kind, and one that repeats it. Measured here."""

import multiprocessing
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

import nkilib_ext
from nkilib_ext import nl, simulate
from nkilib_ext.catalog.calls import Call
from nkilib_ext.catalog.device import issue, loaded
from nkilib_ext.catalog.entries import case_of
from nkilib_ext.catalog.trials import prepare

from .tables import Row, Section

_SIMULATOR = str(Path(nkilib_ext.__file__).parent / "sim")
_NAMES = ("stream_shuffle_broadcast", "rotate", "all_reduce", "inclusive_scan", "topk")
_SHAPE = (128, 64)
_REPEATS = 20
Meter = Callable[[Callable[[], object]], float]


def lines_run(action: Callable[[], object]) -> int:
    """The lines of Python that it runs, apart from the simulator and whatever that calls."""
    count, caller = 0, sys._getframe()

    def on_line(frame: FrameType, event: str, argument: object) -> Any:
        nonlocal count
        count += event == "line"
        return on_line

    def on_call(frame: FrameType, event: str, argument: object) -> Any:
        is_counted = frame.f_back is caller or (frame.f_back is not None and frame.f_back.f_trace is on_line)
        return on_line if is_counted and not frame.f_code.co_filename.startswith(_SIMULATOR) else None

    before = sys.gettrace()
    sys.settrace(on_call)
    try:
        action()
    finally:
        sys.settrace(before)
    return count


def _seconds(action: Callable[[], object]) -> float:
    start = time.process_time()
    action()
    return time.process_time() - start


def first_and_repeated(name: str, meter: Meter) -> tuple[float, float]:
    def kernel(key: str, *tensors: nl.NkiTensor) -> tuple[float, float]:
        call = partial(issue, key, [loaded(each) for each in tensors], None)
        return meter(call), min(meter(call) for _ in range(_REPEATS))

    first, repeated = simulate(kernel, "trn2")(*prepare(case_of(Call(name), _SHAPE, "float32")).kernel_arguments())
    return first, repeated


def _figures(name: str) -> list[str]:
    """Each measurement gets a new process, in which nothing is cached yet."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        lines, seconds = pool.map(partial(first_and_repeated, name), (lines_run, _seconds))
    return [*(f"{each:,}" for each in lines), *(f"{each * 1000:.2f} ms" for each in seconds)]


def tracing() -> Section:
    headings = [f"{_SHAPE[0]} x {_SHAPE[1]} float32", "Lines, first", "Lines, repeated", "First", "Repeated"]
    return Section("tracing", headings, [Row(f"`{name}`", partial(_figures, name)) for name in _NAMES])
