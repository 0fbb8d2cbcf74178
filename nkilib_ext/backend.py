"""Chooses between AWS's ``nki`` and the embedded simulator, and runs kernels on either.

The simulator is imported only where it is used, so that with AWS's SDK it is never loaded.
"""

import importlib
import importlib.metadata
import importlib.util
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

__tracebackhide__ = True  # pytest shows the user's frames, not these
BACKEND_VARIABLE = "NKILIB_EXT_BACKEND"
_OLDEST_SDK = (0, 7)
_SDK_TURN = threading.RLock()  # AWS's simulator reads its target from the environment, which threads share
_INSTALL = 'pip install "nki>=0.7" "neuronx-cc==2.*" --extra-index-url https://pip.repos.neuron.amazonaws.com'
_WAY_OUT = f"Install AWS's SDK with `{_INSTALL}`, or set {BACKEND_VARIABLE}=embedded to use the built-in simulator."


def _sdk_is_installed() -> bool:
    """True for a usable SDK, false for none. An unusable one is an error: a quiet fallback would hide it."""
    try:
        module = importlib.import_module("nki")
    except Exception as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == "nki"
        placeholder = isinstance(error, ImportError) and "WRONG PACKAGE" in str(error)
        if not (absent or placeholder):
            raise ImportError(f"AWS's nki is installed but fails to import ({error!r}). {_WAY_OUT}") from error
        module = None
    # A folder that happens to be called nki imports too, as an empty namespace.
    if module is None or (hasattr(module, "__path__") and getattr(module, "__file__", None) is None):
        if _has_only_legacy_sdk():
            raise ImportError(f"This Neuron SDK has only neuronxcc.nki, which is too old. {_WAY_OUT}")
        return False
    _check_version()
    return True


def _has_only_legacy_sdk() -> bool:
    """Looks at the files, since importing the compiler is slow."""
    spec = importlib.util.find_spec("neuronxcc")
    folders = spec.submodule_search_locations or [] if spec else []
    return any(os.path.exists(os.path.join(folder, name)) for folder in folders for name in ("nki", "nki.py"))


def _check_version() -> None:
    try:
        version = importlib.metadata.version("nki")
    except importlib.metadata.PackageNotFoundError:  # a build from source states none
        return
    is_early_preview = re.match(r"0\.7(\.0)*[._-]?(a|b|rc|dev)", version)
    if is_early_preview or tuple(int(part) for part in re.findall(r"\d+", version)[:2]) < _OLDEST_SDK:
        raise ImportError(
            f"nki {version} is too old: nkilib_ext needs 0.7 or later. {_WAY_OUT} "
            'The last release for NKI 0.5 and 0.6 is "nkilib-ext==0.2.*".'
        )


def _choose() -> str:
    forced = os.environ.get(BACKEND_VARIABLE) or None
    if forced not in (None, "sdk", "embedded"):
        raise ImportError(f"{BACKEND_VARIABLE} must be sdk or embedded, got {forced!r}")
    if forced != "embedded" and _sdk_is_installed():
        return "sdk"
    if forced == "sdk":
        raise ImportError(f"{BACKEND_VARIABLE}=sdk, but AWS's nki is not installed. {_WAY_OUT}")
    if getattr(sys.modules.get("nki"), "__file__", None):
        raise ImportError(f"{BACKEND_VARIABLE}=embedded, but AWS's nki is already imported: import nkilib_ext first.")
    from .sim import nki as embedded

    sys.modules["nki"] = embedded
    sys.modules.update(embedded._modules())
    return "embedded"


def _is_the_command() -> bool:
    """Whether Python was started as `nkilib-ext`, whose own handling of errors begins only after this import."""
    if sys.argv[:1] == ["-m"]:  # until the module has been found
        return sys.orig_argv[-len(sys.argv)].removeprefix("-m") == "nkilib_ext.cli"
    return any(os.path.splitext(os.path.basename(program))[0] == "nkilib-ext" for program in sys.argv[:1])


try:
    _BACKEND = _choose()
except ImportError as refusal:
    if _is_the_command():
        raise SystemExit(f"nkilib-ext: {refusal}") from None
    raise


def backend_name() -> str:
    """``backend_name()`` is ``"sdk"`` if kernels run on AWS's ``nki``, and ``"embedded"`` if on our simulator."""
    return _BACKEND


def require_embedded(feature: str) -> None:
    if _BACKEND != "embedded":
        raise RuntimeError(
            f"{feature} needs the embedded simulator, but AWS's nki is in use: "
            f"set {BACKEND_VARIABLE}=embedded before importing nkilib_ext"
        )


def simulate(
    kernel: Callable[..., Any], target: str | None = None, hostile: bool = False, trap_nan: bool = False
) -> Callable[..., Any]:
    """Return a callable that runs ``kernel`` on the CPU, with arrays in and out::

        y = simulate(kernel, "trn2", hostile=True)(x)

    Args:
        kernel: A ``@nki.jit`` kernel, ``kernel[2]`` for two cores, or a plain function.
        target: ``"trn1"``, ``"inf2"``, ``"trn2"`` or ``"trn3"``. By default ``NEURON_PLATFORM_TARGET_OVERRIDE``,
            read at each run; without that the embedded simulator models Trn2, and AWS's Trn3.
        hostile: Settle open questions about the hardware unkindly. Embedded simulator only.
        trap_nan: Stop if a NaN that the kernel made reaches an output, and say where it began. Embedded simulator only.
    """
    if target is not None:
        from .chips import find_target

        find_target(target)
    if hostile:
        require_embedded("hostile=True")
    if trap_nan:
        require_embedded("trap_nan=True")
    if _BACKEND == "embedded":
        from .sim.machine.launching.launch import as_kernel, launch
        from .sim.machine.options import Options

        prepared = as_kernel(kernel)
        return lambda *args, **kwargs: launch(prepared, args, kwargs, Options(target, hostile, trap_nan=trap_nan))[0]

    def run(*args: Any, **kwargs: Any) -> Any:
        with _SDK_TURN, _targeting(target):
            return sys.modules["nki"].simulate(kernel)(*args, **kwargs)

    return run


def simulate_kernel(kernel: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Run ``kernel`` on the CPU at once, with the defaults of ``simulate``::

        y = simulate_kernel(kernel, x)

    Args:
        kernel: As for ``simulate``. The other arguments are passed on to it.
    """
    return simulate(kernel)(*args, **kwargs)


@contextmanager
def _targeting(target: str | None) -> Iterator[None]:
    """AWS's simulator takes its target from the environment alone."""
    if target is None:
        yield
        return
    from .chips import TARGET_VARIABLE

    before = os.environ.get(TARGET_VARIABLE)
    os.environ[TARGET_VARIABLE] = target
    try:
        yield
    finally:
        if before is None:
            del os.environ[TARGET_VARIABLE]
        else:
            os.environ[TARGET_VARIABLE] = before


def require_device() -> None:
    """Raise unless calling a kernel directly would go to AWS's compiler and runtime."""
    if _BACKEND != "sdk":
        raise RuntimeError(f"a device needs AWS's SDK, but the embedded simulator is in use. Install it: {_INSTALL}")
    if os.environ.get("NKI_SIMULATOR") == "1":
        raise RuntimeError("NKI_SIMULATOR=1 sends every kernel to the simulator: unset it to reach a device")
