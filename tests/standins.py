"""Stand-ins for AWS's packages, for subprocesses. They test our side of each path, and nothing of AWS's."""

import multiprocessing
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent

# A second copy of the embedded simulator, cut down to AWS's entry points.
_SDK = """
import os, sys
from standin.sim.machine import options
from standin.sim.machine.launching import launch
from standin.sim.nki import collectives, isa, jit, language, simulate, typing

for module in (collectives, isa, language, typing):
    sys.modules["nki." + module.__name__.rpartition(".")[2]] = module


def _on_device(kernel, *args, **kwargs):
    # Like a Trn2, it has two cores unless told otherwise, and refuses a kernel for another number.
    assert os.environ["NKI_ENABLE_TRACE_CACHE"] == _TRACE_CACHE_AT_IMPORT == "0"
    assert (kernel.programs or 1) == int(os.environ.get("NEURON_LOGICAL_NC_CONFIG", 2)), "NCC_EVRF066"
    os.write(1, b"Compiler status PASS\\n")
    return launch.launch(kernel, args, kwargs, options.Options())[0]


_TRACE_CACHE_AT_IMPORT = os.environ.get("NKI_ENABLE_TRACE_CACHE")
if os.environ.get("STANDIN_DEVICE") == "execute":
    execute = _on_device
elif os.environ.get("STANDIN_DEVICE"):
    launch.Kernel.__call__ = _on_device
"""
# The verifier objects to the primitive that STANDIN_REJECTS names, and the compiler to STANDIN_CANNOT_COMPILE.
_FRONTEND = """
import enum, os, types

FrontendKind = enum.Enum("FrontendKind", "PARSER TRACER")

class TracerFrontend:
    pass

def called_by(args):
    from nkilib_ext.catalog.device import _INVOCATIONS

    keys = [each for each in args if isinstance(each, str) and each in _INVOCATIONS]
    return [_INVOCATIONS[key].function.__name__ for key in keys]

def source_to_mlir(kernel, *args, target, lnc, frontend):
    def verify():
        name = os.environ.get("STANDIN_REJECTS")
        assert name not in called_by(args), f"{frontend.name} rejects {name} on {target}"

    return types.SimpleNamespace(verify=verify)
"""
_DRIVER = """
import os, pathlib
import numpy as np
from .frontend import called_by

def compile_to_bir(function, *, frontend, inputs, compile_opts, enable_cache):
    assert all(isinstance(each, np.ndarray | str | None) for each in inputs.values()), "an argument is not flat"
    return called_by(inputs.values())

def _compile_bir_to_neff(called, options, arrays):
    os.write(1, b"Compiler status PASS\\n")
    name = os.environ.get("STANDIN_CANNOT_COMPILE")
    assert name not in called, f"no NEFF for {name} on {options.lnc} of {options.target}"
    pathlib.Path(options.output_path).write_text("NEFF")
"""


def install(folder, kind, version=None):
    def write(path, text):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)

    if kind == "sdk":
        shutil.copytree(ROOT / "nkilib_ext/sim", folder / "standin/sim")
        for name in ("arrays.py", "chips.py", "prices.py", "warning.py"):
            shutil.copy(ROOT / "nkilib_ext" / name, folder / "standin")
        write("nki/__init__.py", _SDK)
        write("nki/compiler/frontend.py", _FRONTEND)
        write("nki/compiler/driver.py", _DRIVER)
        write("nki/compiler/ncc_driver.py", "from types import SimpleNamespace as CompileOptions")
    elif kind == "placeholder":
        write("nki/__init__.py", 'raise ImportError("WRONG PACKAGE. Please install from the Neuron repository")')
    elif kind == "broken":
        write("nki/__init__.py", "import a_missing_dependency")
    elif kind == "legacy":
        write("neuronxcc/__init__.py", "")
        write("neuronxcc/nki/__init__.py", "")
    elif kind == "folder":
        write("nki/notes.txt", "")
    if version:
        write(f"nki-{version}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: nki\nVersion: {version}\n")


def _environment(folder, variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("NKI", "NEURON", "PYTEST"))}
    return {**inherited, "PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)]), "COLUMNS": "120", **variables}


def fresh_python(folder, *args, **variables):
    """Run Python with whatever is installed in the folder, and with none of our own settings."""
    command, environment = [sys.executable, *map(str, args)], _environment(folder, variables)
    return subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True, errors="replace")


def python(folder, *args, **variables):
    """As ``fresh_python`` with `-c` or `-m`, but forked from a process that has made the slow imports.

    Use ``fresh_python`` to test what happens as the interpreter starts or exits.
    """
    if args[0] not in ("-c", "-m"):
        return fresh_python(folder, *args, **variables)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["numpy", "ml_dtypes", "rich.console", "pytest"])
    outputs = [folder / "stdout.txt", folder / "stderr.txt"]
    command = list(map(str, args))
    process = context.Process(target=_run_forked, args=(folder, command, _environment(folder, variables), outputs))
    process.start()
    process.join()
    return subprocess.CompletedProcess(command, process.exitcode, *(path.read_text() for path in outputs))


def _run_forked(folder, command, environment, outputs):
    assert "nkilib_ext" not in sys.modules, "the backend must still be open to choice"
    for descriptor, path in enumerate(outputs, start=1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    sys.path[:0] = [str(folder), str(ROOT)]
    option, program, *args = command
    sys.argv = [program, *args]
    if option == "-c":
        exec(program, {"__name__": "__main__"})
    else:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
