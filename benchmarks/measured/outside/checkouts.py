"""Imports other people's kernels from the folder that ``MEASURED_CHECKOUTS`` names."""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import ml_dtypes
import numpy as np

from ..case import Array, OutsideCase

VARIABLE = "MEASURED_CHECKOUTS"
LIBRARY = "nki-library-d2ad3a5/src/nkilib_src"


def bfloat16(*shape: int) -> Array:
    return np.ones(shape, ml_dtypes.bfloat16)


def float32(*shape: int) -> Array:
    return np.ones(shape, np.float32)


def library(name: str) -> Any:
    """A module of AWS's NKI Library."""
    return importlib.import_module(f"nkilib.{name}")


def are_given() -> bool:
    return bool(os.environ.get(VARIABLE))


def _circulant(column: Array) -> Array:
    return np.stack([np.roll(column, shift) for shift in range(len(column))], axis=1)


@contextmanager
def importable(case: OutsideCase) -> Iterator[None]:
    """The modules are forgotten afterwards, as are the variables that some of them set."""
    folders = [Path(os.environ[VARIABLE], name) for name in case.checkouts]
    for folder in folders:
        if not folder.is_dir():
            raise SystemExit(f"{folder} is not a folder; docs/accuracy.md says what {VARIABLE} should hold")
    # AWS's top-k takes one function from SciPy, and its router takes an annotation from AWS's compiler.
    stand_ins = dict.fromkeys(("neuronxcc", "neuronxcc.nki", "neuronxcc.nki.typing"), mock.MagicMock())
    with (
        mock.patch.object(sys, "path", [*map(str, folders), *sys.path]),
        mock.patch.dict(sys.modules, {**stand_ins, "scipy.linalg": SimpleNamespace(circulant=_circulant)}),
        mock.patch.dict(os.environ),
    ):
        yield
