"""What `selftest` and the tests need from AWS's SDK, beyond its simulator. None of it has met the real SDK."""

import functools
import importlib
import inspect
import os
from collections.abc import Callable
from typing import Any

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

from .backend import require_device
from .sim.machine.jit_options import CORES_VARIABLE

Function = Callable[..., Any]
TRACE_CACHE_VARIABLE = "NKI_ENABLE_TRACE_CACHE"


def cores() -> int:
    """How many physical cores make one logical core. Without the variable, NKI compiles for one."""
    value = os.environ.get(CORES_VARIABLE) or "1"
    if value not in ("1", "2"):
        raise ValueError(f"{CORES_VARIABLE} must be 1 or 2, got {value!r}")
    return int(value)


def environment() -> dict[str, str]:
    """What to set before `nki` is imported.

    From Trn2 on, the compiler and the runtime assume two cores unless told otherwise, and refuse a kernel for one.
    The trace cache can serve a stale kernel after a file that it calls has been edited.
    """
    return {CORES_VARIABLE: str(cores()), TRACE_CACHE_VARIABLE: "0"}


def on_cores(kernel: Any, count: int) -> Function:
    """A plain function is made a kernel first."""
    prepared = nki.jit(kernel) if inspect.isfunction(kernel) else kernel
    launched: Function = prepared[count] if count > 1 else prepared
    return launched


def on_device(kernel: Function) -> Function:
    """A callable that compiles the kernel and runs it. Before NKI 0.8, calling a kernel on NumPy arrays did that."""
    require_device()
    execute = getattr(nki, "execute", None)
    return functools.partial(execute, kernel) if execute else kernel


@nki.jit
def _copy(x: nl.NkiTensor) -> nl.NkiTensor:
    tile = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.sbuf)
    y = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)
    nisa.dma_copy(dst=tile, src=x)
    nisa.dma_copy(dst=y, src=tile)
    return y


def verify(kernel: Function, args: tuple[Any, ...], target: str, count: int = 1) -> None:
    """Lower a kernel and run the compiler's verifier on it, which AWS's simulator does not. It needs no device.

    AWS does not document this entry point. It is called as the tests of github.com/trnsci/trnblas call it.
    """
    frontend = importlib.import_module("nki.compiler.frontend")
    tracer = frontend.FrontendKind.TRACER
    frontend.source_to_mlir(on_cores(kernel, 1), *args, target=target, lnc=count, frontend=tracer).verify()


@functools.cache
def why_not_verified() -> str | None:
    """Why ``verify`` cannot be used with this SDK, or None if it can. A plain copy must pass it."""
    try:
        verify(_copy, (np.zeros((128, 4), np.float32),), "trn2")
    except Exception as error:  # an undocumented interface can change in any way
        return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
    return None
