"""The modelled times of AWS's own kernels. Their code is not in this repository.

If ``NKI_LIBRARY_CHECKOUT`` names a checkout of github.com/aws-neuron/nki-library, those that it has are priced afresh.
For the others, the times in ``library_kernels.json`` stand in.
"""

import importlib
import json
import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from nkilib_ext import SimulationWarning, nl
from nkilib_ext.catalog.examples import bernoulli, normal
from nkilib_ext.catalog.pricing import price_kernel

_RECORD = Path(__file__).with_suffix(".json")
RECORDED: dict[str, list[int]] = json.loads(_RECORD.read_text(encoding="utf-8"))
_fresh: dict[str, list[int]] = {}
Launch = tuple[Callable[..., Any], tuple[Any, ...]]  # a kernel and its arguments


class LibraryKernel(NamedTuple):
    name: str
    size: str  # in its own layout
    module: str  # within nkilib
    launch: Callable[[ModuleType], Launch]

    def times(self, target: str = "trn2") -> list[int]:
        """Modelled and cautious, on one core, in whole nanoseconds."""
        key = f"{self.name}, {self.size}, {target}"
        if key not in _fresh and (module := _imported(self.module)):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", SimulationWarning)  # some of them do what AWS's pages forbid
                price = price_kernel(*self.launch(module), target)
            _fresh[key] = [round(price.plain), round(price.cautious)]
        if key not in _fresh | RECORDED:
            raise SystemExit(f"no time is recorded for {key}: set NKI_LIBRARY_CHECKOUT to a checkout that has it")
        return _fresh.get(key) or RECORDED[key]


def _imported(module: str) -> ModuleType | None:
    checkout = os.environ.get("NKI_LIBRARY_CHECKOUT")
    if not checkout:
        return None
    source = Path(checkout) / "src"
    if not (source / "nkilib_src").is_dir():
        raise SystemExit(f"NKI_LIBRARY_CHECKOUT={checkout} has no src/nkilib_src")
    if not (source / "nkilib_src" / "nkilib" / f"{module.replace('.', '/')}.py").exists():
        return None
    with mock.patch.object(sys, "path", [str(source), *sys.path]):
        return importlib.import_module(f"nkilib_src.nkilib.{module}")


def record_fresh_times() -> None:
    lines = [f"  {json.dumps(key)}: {times}" for key, times in sorted((RECORDED | _fresh).items())]
    _RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def _values(*shape: int, dtype: str = "bfloat16") -> Any:
    return normal(shape, dtype).array(np.random.default_rng(0))


def rope(tokens: int, contiguous: bool, calls: int = 1) -> LibraryKernel:
    """``RoPE`` loads, computes and stores in turn. Several calls overlap those, and four are the fastest here."""

    def launch(module: ModuleType) -> Launch:
        def each_part(parts: list[Any]) -> None:
            for x, cos, sin in parts:
                module.RoPE(x, cos, sin, False, contiguous)

        part = tokens // calls
        return each_part, ([(_values(128, 1, 1, part), _values(64, 1, part), _values(64, 1, part))] * calls,)

    size = f"128 x {tokens}{'' if contiguous else ', interleaved'}"
    return LibraryKernel("`RoPE`" if calls == 1 else f"`RoPE` in {calls} calls", size, "core.embeddings.rope", launch)


def cascaded_max(rows: int, length: int) -> LibraryKernel:
    def launch(module: ModuleType) -> Launch:
        return module.cascaded_max, (_values(rows, length),)

    return LibraryKernel("`cascaded_max`", f"{rows} x {length}", "core.max.cascaded_max", launch)


def chunked_topk(rows: int, length: int, k: int) -> LibraryKernel:
    def launch(module: ModuleType) -> Launch:
        config = module.create_chunked_topk_config((rows, length), nl.bfloat16, k)
        return module.chunked_topk, (_values(rows, length), config)

    return LibraryKernel("`chunked_topk`", f"{rows} x {length}, k = {k}", "experimental.topk.chunked_topk", launch)


def argsort_unstable(length: int) -> LibraryKernel:
    def launch(module: ModuleType) -> Launch:
        return module.argsort_unstable, (_values(1, length, dtype="float32"),)

    return LibraryKernel("`argsort_unstable`", str(length), "experimental.subkernels.argsort_unstable", launch)


def cumsum(rows: int, length: int) -> LibraryKernel:
    def launch(module: ModuleType) -> Launch:
        return module.cumsum, (_values(rows, length, dtype="float32"),)

    return LibraryKernel("`cumsum`", f"{rows} x {length}", "core.cumsum.cumsum", launch)


def linear_scan(rows: int, length: int) -> LibraryKernel:
    """With decays of one it gives prefix sums."""

    def launch(module: ModuleType) -> Launch:
        return module.linear_scan, (np.ones((rows, length), np.float32), _values(rows, length, dtype="float32"))

    return LibraryKernel("`linear_scan`", f"{rows} x {length}", "experimental.scan.linear_scan", launch)


def find_nonzero_indices(length: int) -> LibraryKernel:
    def launch(module: ModuleType) -> Launch:
        return module.find_nonzero_indices, (bernoulli((length, 1), 0.5, "int32").array(np.random.default_rng(0)),)

    return LibraryKernel("`find_nonzero_indices`", str(length), "core.subkernels.find_nonzero_indices", launch)
