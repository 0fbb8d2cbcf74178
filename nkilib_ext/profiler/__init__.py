"""Reads the trace of a simulated run: modelled time and what bounds it, memory and the use of lanes."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..backend import require_embedded
from ..chips import find_target
from ..sim.machine.launching.launch import as_kernel, launch
from ..sim.machine.options import Options
from .report import Report


def profile(kernel: Callable[..., Any], target: str | None = None) -> Callable[..., tuple[Any, Report]]:
    """Return a callable that runs ``kernel`` on the embedded simulator and gives ``(result, report)``.

    The kernel needs no annotations. All times in the report are modelled, from measurements that others published and
    from AWS's figures. Nothing runs on a device. For example::

        y, report = profile(kernel, "trn2")(x)
        report.show()

    Args:
        kernel: As for ``simulate``.
        target: As for ``simulate``.
    """
    require_embedded("profile")
    if target is not None:
        find_target(target)
    prepared = as_kernel(kernel)

    def run(*args: Any, **kwargs: Any) -> tuple[Any, Report]:
        with _collector_paused():
            result, trace = launch(prepared, args, kwargs, Options(target, record=True))
            return result, Report(trace)

    return run


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A trace is many small objects and no cycles. Searching it for some, over and over, would double the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
