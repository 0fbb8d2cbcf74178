"""Stand-ins for AWS's packages, for subprocesses. They test our side of each path, and nothing of AWS's."""

import os
import shutil
import subprocess
import sys

from tests.device_code import ROOT

# A second copy of the embedded simulator, cut down to AWS's entry points.
_SDK = """
import os, sys
from standin.sim.machine import launch, options
from standin.sim.nki import isa, jit, language, simulate, typing

for module in (isa, language, typing):
    sys.modules["nki." + module.__name__.rpartition(".")[2]] = module
if os.environ.get("STANDIN_DEVICE"):
    launch.Kernel.__call__ = lambda self, *args, **kwargs: launch.launch(self, args, kwargs, options.Options())[0]
"""


def install(folder, kind, version=None):
    def write(path, text):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)

    if kind == "sdk":
        shutil.copytree(ROOT / "nkilib_ext/sim", folder / "standin/sim")
        write("nki/__init__.py", _SDK)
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


def python(folder, *args, **variables):
    """Run Python with whatever is installed in the folder, and with none of our own settings."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("NKI", "NEURON", "PYTEST"))}
    environment = {**inherited, "PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)]), "COLUMNS": "120", **variables}
    return subprocess.run(
        [sys.executable, *map(str, args)], env=environment, cwd=folder, capture_output=True, text=True
    )
