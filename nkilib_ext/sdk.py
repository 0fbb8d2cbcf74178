"""What `selftest` and the tests need from AWS's SDK, beyond its simulator. None of it has met the real SDK."""

import functools
import importlib
import inspect
import os
import tempfile
from collections.abc import Callable
from typing import Any

import nki
import numpy as np

from .backend import require_device
from .sim.machine.launching.jit_options import CORES_VARIABLE

Function = Callable[..., Any]
Step = Callable[[Function, tuple[Any, ...], str, int], None]  # ``verify`` or ``compile_neff``


def cores() -> int:
    """How many physical cores make one logical core. Without the variable, NKI compiles for one."""
    value = os.environ.get(CORES_VARIABLE) or "1"
    if value not in ("1", "2"):
        raise ValueError(f"{CORES_VARIABLE} must be 1 or 2, got {value!r}")
    return int(value)


def environment() -> dict[str, str]:
    """What to set before `nki` is imported.

    From Trn2 on, the compiler and the runtime assume two cores unless told otherwise, and refuse a kernel for one.
    Either cache can serve a stale kernel after a file that it calls has been edited.
    """
    return {CORES_VARIABLE: str(cores()), "NKI_ENABLE_TRACE_CACHE": "0", "NKI_DISABLE_COMPILE_CACHE": "1"}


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


def verify(kernel: Function, args: tuple[Any, ...], target: str, count: int = 1) -> None:
    """Lower a kernel and run the compiler's verifier on it, which AWS's simulator does not. It needs no device.

    AWS does not document this entry point. It is called as the tests of github.com/trnsci/trnblas call it.
    """
    frontend = importlib.import_module("nki.compiler.frontend")
    tracer = frontend.FrontendKind.TRACER
    frontend.source_to_mlir(on_cores(kernel, 1), *args, target=target, lnc=count, frontend=tracer).verify()


def compile_neff(kernel: Function, args: tuple[Any, ...], target: str, count: int = 1) -> None:
    """Compile a kernel to a NEFF, the file that a device loads. It needs `neuronx-cc`, but no device.

    Only this step checks each instruction against the chip, and places the tiles. AWS does not document these entry
    points either. They are called as the tests of github.com/trnsci/trnsparse call them.
    """
    driver, frontend, ncc_driver = (
        importlib.import_module(f"nki.compiler.{name}") for name in ("driver", "frontend", "ncc_driver")
    )
    function = getattr(kernel, "func", kernel)
    inputs = inspect.signature(function).bind(*args)
    inputs.apply_defaults()
    arrays = {name: value for name, value in inputs.arguments.items() if isinstance(value, np.ndarray)}
    with tempfile.TemporaryDirectory() as folder:
        neff = os.path.join(folder, "kernel.neff")
        options = ncc_driver.CompileOptions(target=target, lnc=count, artifacts_dir=folder, output_path=neff)
        lowered = driver.compile_to_bir(
            function,
            frontend=frontend.TracerFrontend(),
            inputs=inputs.arguments,
            compile_opts=options,
            enable_cache=False,
        )
        driver._compile_bir_to_neff(lowered, options, arrays)
        if not os.path.isfile(neff):
            raise RuntimeError("the compiler wrote no NEFF")
