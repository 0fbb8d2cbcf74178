"""What nki-library's own tests import, but only AWS has, or only a device needs."""

import ast
import importlib.abc
import importlib.machinery
import importlib.util
import subprocess
import sys
from types import ModuleType
from unittest.mock import MagicMock

import ml_dtypes
import numpy as np

import nkilib_ext

# Pairwise sweeps, metrics, plots and remote hosts. The survey uses none of them.
_UNUSED = (
    "allpairspy",
    "aws_embedded_metrics",
    "aws_embedded_metrics.logger",
    "aws_embedded_metrics.logger.metrics_context",
    "aws_embedded_metrics.serializers",
    "aws_embedded_metrics.serializers.log_serializer",
    "fabric2",
    "plotext",
    "test.utils.test_orchestrator",
)
MX_DTYPES = ("float4_e2m1fn_x4", "float8_e4m3fn_x4", "float8_e5m2_x4")


class NeedsMx(BaseException):
    """The case builds its inputs in an MX format. Not an Exception, which the library's tests may swallow."""


def _static_cast(array, dtype):
    if any(str(each) in MX_DTYPES for each in (dtype, getattr(array, "dtype", None))):
        raise NeedsMx
    return np.asarray(array).astype(dtype)


def _add_module(name, **members):
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(members, __path__=[])
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules.get(parent) or _add_module(parent), child, module)
    return module


class _InstalledName(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Some files import the library as ``nkilib``, which is its name once it is installed."""

    def find_spec(self, name, path=None, target=None):
        return importlib.util.spec_from_loader(name, self) if name.partition(".")[0] == "nkilib" else None

    def exec_module(self, module):
        sys.modules[module.__name__] = importlib.import_module(f"nkilib_src.{module.__name__}")


class _ReleasedMlp(importlib.abc.MetaPathFinder, importlib.machinery.SourceFileLoader):
    """At d2ad3a5 a bad merge left ``mlp.py`` with a syntax error, so that one file is read from the tag 2.29."""

    def find_spec(self, name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, self.path, loader=self) if name == self.name else None

    def get_code(self, name):
        try:
            tree = ast.parse(self.get_data(self.path))
        except SyntaxError:
            folder = self.path.rpartition("/")[0]
            tree = ast.parse(subprocess.check_output(["git", "-C", folder, "show", "2.29:./mlp.py"]))
        return compile(tree, self.path, "exec")


def _allow_plain_names(framework):
    """test_gen_mask_tkg.py files an input under ``NAME.must_alias_input``, and then looks it up as ``NAME``."""
    initialise = framework.__init__

    def with_plain_names(self, *args, **kwargs):
        initialise(self, *args, **kwargs)
        describe = self.output_tensor_descriptor
        self.output_tensor_descriptor = lambda inputs: describe(
            {name.removesuffix(".must_alias_input"): value for name, value in inputs.items()} | inputs
        )

    framework.__init__ = with_plain_names


def library_finders(checkout):
    """For ``sys.meta_path``: what the library's kernels need, to be imported from a checkout."""
    mlp = checkout / "src/nkilib_src/nkilib/core/mlp/mlp.py"
    return [_InstalledName(), _ReleasedMlp("nkilib_src.nkilib.core.mlp.mlp", str(mlp))]


def install(checkout):
    """Make the library's tests importable, for the rest of this process."""
    sys.dont_write_bytecode = True
    sys.path[:0] = [str(checkout), str(checkout / "src")]
    sys.meta_path[:0] = library_finders(checkout)
    sys.modules.update({name: MagicMock() for name in _UNUSED})
    sys.modules["nki.dtype"] = nkilib_ext.nki.dtype = nkilib_ext.nl  # the tests take dtypes from there
    _add_module(
        "neuron_dtypes",
        static_cast=_static_cast,
        finfo=ml_dtypes.finfo,
        sizeinbytes=lambda dtype: np.dtype(dtype).itemsize,
        is_float_type=lambda dtype: "float" in str(dtype),
        **{name: getattr(ml_dtypes, name) for name in ("bfloat16", "float8_e4m3", "float8_e4m3fn", "float8_e5m2")},
        **{name: name for name in MX_DTYPES},
    )
    _add_module("neuronxcc.starfish.support.dtype", static_cast=_static_cast)
    _add_module("neuronxcc.nki.typing", mutable_tensor=object, tensor=object)
    importlib.import_module("test.utils.metadata_loader").load_model_configs = lambda key: []
    _allow_plain_names(importlib.import_module("test.utils.unit_test_framework").UnitTestFramework)
    # test_qkv_tkg.py uses this name without importing it.
    sys.modules["builtins"].Platforms = importlib.import_module("test.utils.common_dataclasses").Platforms
