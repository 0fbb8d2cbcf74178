"""The modelled times of AWS's own kernels, on Trn2 in bfloat16. Their code is not in this repository.

If ``NKI_LIBRARY_CHECKOUT`` names a checkout of github.com/aws-neuron/nki-library, they are priced afresh. Otherwise
the times recorded here stand in, and a test holds those to the checkout.
"""

import functools
import importlib
import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

import ml_dtypes
import numpy as np

from nkilib_ext import SimulationWarning, nki, nl, profile


class Times(NamedTuple):
    """In whole nanoseconds."""

    modelled: int
    cautious: int
    two_cores: int


@functools.cache
def times_of(report_on: Callable[[int], dict[str, Any]]) -> Times:
    """``report_on`` profiles a kernel on that many cores."""
    one, two = report_on(1), report_on(2)
    return Times(round(one["modelled_ns"]), round(one["cautious_ns"]), round(two["modelled_ns"]))


def ones(*shape: int) -> Any:
    return np.ones(shape, ml_dtypes.bfloat16)


def _module(name: str) -> Any:
    return importlib.import_module(f"nkilib_src.nkilib.core.{name}")


def _report(kernel: Any, *args: Any) -> dict[str, Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SimulationWarning)  # some of them do what AWS's pages forbid
        return profile(kernel, "trn2")(*args)[1].to_dict()


def _rope(contiguous: bool, cores: int) -> dict[str, Any]:
    x, angles = ones(128, 1, 1, 8192), ones(64, 1, 8192)
    return _report(_module("embeddings.rope").RoPE[cores], x, angles, angles.copy(), cores == 2, contiguous)


def _rope_in_quarters(cores: int) -> dict[str, Any]:
    """``RoPE`` loads, computes and stores in turn. Several calls overlap those, and four are the fastest here."""
    theirs = _module("embeddings.rope").RoPE

    @nki.jit
    def each_quarter(quarters: list[Any]) -> list[Any]:
        return [theirs(x, cos, sin, cores == 2) for x, cos, sin in quarters]

    return _report(
        each_quarter[cores], [(ones(128, 1, 1, 2048), ones(64, 1, 2048), ones(64, 1, 2048)) for _ in range(4)]
    )


def _cascaded_max(batch: int, cores: int) -> dict[str, Any]:
    return _report(_module("max.cascaded_max").cascaded_max[cores], ones(batch, 65536))


def _circulant(column: Any) -> Any:
    return np.stack([np.roll(column, shift) for shift in range(len(column))], axis=1)


def _topk(cores: int) -> dict[str, Any]:
    """The steps of AWS's ``topk``, which runs on the host and launches ``rotational_topk``."""
    # It takes one function from SciPy, to build a constant. That is too little to install SciPy for.
    with mock.patch.dict(sys.modules, {"scipy.linalg": SimpleNamespace(circulant=_circulant)}):
        theirs = _module("topk.rotational_topk")
    logits = ones(4, 128256)
    job = theirs.create_topk_config(logits.shape, nl.bfloat16, k=50, sorted=True, num_programs=cores)
    config = theirs.prepare_rotational_constants(theirs.create_rotational_topk_config(logits.shape, job))
    try:
        return _report(theirs.rotational_topk[cores], logits, config)
    finally:
        theirs.cleanup_rotational_constants()


class LibraryKernel(NamedTuple):
    label: str
    shape: str  # in its own layout
    report_on: Callable[[int], dict[str, Any]]
    recorded: Times  # at commit d2ad3a5 of the library

    def times(self) -> Times:
        checkout = os.environ.get("NKI_LIBRARY_CHECKOUT")
        if not checkout:
            return self.recorded
        source = Path(checkout) / "src"
        if not (source / "nkilib_src").is_dir():
            raise SystemExit(f"NKI_LIBRARY_CHECKOUT={checkout} has no src/nkilib_src")
        with mock.patch.object(sys, "path", [str(source), *sys.path]):
            return times_of(self.report_on)


ROPE = LibraryKernel("`RoPE`", "128 x 8192", functools.partial(_rope, True), Times(45800, 52938, 24473))
ROPE_INTERLEAVED = LibraryKernel(
    "`RoPE`, interleaved", "128 x 8192", functools.partial(_rope, False), Times(45800, 53538, 24473)
)
ROPE_IN_QUARTERS = LibraryKernel("`RoPE`, in four calls", "128 x 8192", _rope_in_quarters, Times(36260, 59550, 20514))
MAX_OF_ONE = LibraryKernel("`cascaded_max`", "1 x 65536", functools.partial(_cascaded_max, 1), Times(5860, 7029, 5860))
MAX_OF_32 = LibraryKernel(
    "`cascaded_max`", "32 x 65536", functools.partial(_cascaded_max, 32), Times(50835, 64258, 27177)
)
TOPK = LibraryKernel("`topk`, k = 50", "4 x 128256", _topk, Times(302723, 333702, 302647))
LIBRARY_KERNELS = (ROPE, ROPE_INTERLEAVED, ROPE_IN_QUARTERS, MAX_OF_ONE, MAX_OF_32, TOPK)
