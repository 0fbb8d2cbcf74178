"""The decoding kernels of a mixture-of-experts model, in the versions whose times their author logged."""

import importlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

from nkilib_ext import nki

from ..case import OutsideCase, Source
from .checkouts import LIBRARY, bfloat16, float32

_APRIL_8 = "6df21054a18893c475e9250064b05b996372b37c"
_APRIL_21 = "bcf4f3027f589d2e732db25d4c2f9ca2b60fa973"
_HIDDEN, _EXPERTS, _INNER = 2048, 128, 192


def _routing() -> list[Any]:
    return [bfloat16(1, 1, _HIDDEN), bfloat16(1, _HIDDEN), bfloat16(_HIDDEN, _EXPERTS)]


def _experts_of(module: str) -> Any:
    """The result is dropped: some versions keep it in private HBM, or let unwritten lanes reach it."""
    kernel = importlib.import_module(module).qwen3_moe_fused_tkg

    def experts(*tensors: Any) -> None:
        kernel(*tensors)

    return nki.jit(experts)[2]


def _experts(version: str) -> tuple[Any, list[Any]]:
    shapes = (_EXPERTS, _HIDDEN, 2 * _INNER), (_EXPERTS, _INNER, _HIDDEN)
    weights = [np.zeros(shape, ml_dtypes.bfloat16) for shape in shapes]
    return _experts_of(f"kernel_{version}"), [*_routing(), *weights]


def _quantised_experts(version: str) -> tuple[Any, list[Any]]:
    up = np.zeros((_EXPERTS, _HIDDEN, 2 * _INNER), np.int8), float32(_EXPERTS, 2 * _INNER)
    down = np.zeros((_EXPERTS, _INNER, _HIDDEN), np.int8), float32(_EXPERTS, _HIDDEN)
    return _experts_of(version), [*_routing(), *up, *down]


def _attention(version: str) -> tuple[Any, list[Any]]:
    members = vars(importlib.import_module(version))
    (kernel,) = (members[name] for name in members if name.startswith("qwen3_attn_tkg_fused_oproj_v"))
    weights = [bfloat16(rows, _HIDDEN) for rows in (1024, 128, 128, 1024)]
    others = [bfloat16(*shape) for shape in ((128,), (1, 1, 640, 128), (1, 128)) for _ in range(2)]
    return kernel, [bfloat16(1, 1, _HIDDEN), *weights, *others, np.array([[320]], np.int32)]


def _log(revision: str, path: str, held_out: bool = False) -> Source:
    return Source(
        credit="KevGomes1403's nki-moe-megakernel",
        repository="KevGomes1403/nki-moe-megakernel",
        revision=revision,
        path=f"kernels/{path}",
        timing="The profiler's total time, in a log that looks model-written",
        includes_launch=True,
        held_out=held_out,
    )


def _cases(
    name: str, source: Source, folder: str, call: Callable[[str], Any], times: Mapping[str, float], target: str = "trn2"
) -> list[OutsideCase]:
    checkouts = f"nki-moe-megakernel-{source.revision[:7]}/kernels/{folder}", LIBRARY
    return [
        OutsideCase(
            name=f"{name}, {version}",
            source=source,
            target=target,
            measured_us=time,
            checkouts=checkouts,
            call=partial(call, version),
        )
        for version, time in times.items()
    ]


CASES = [
    *_cases(
        "Experts",
        _log(_APRIL_21, "moe_fused_tkg/moe_fused_optimization_log.md"),
        "moe_fused_tkg/versions",
        _experts,
        {"v20b": 117.46, "v27b": 115.88, "v27c": 113.00, "v27d": 103.48, "v28f": 98.15, "v28i": 101.99, "v29k": 98.99},
    ),
    *_cases(
        "8-bit experts on Trn3",
        _log(_APRIL_21, "moe_fused_tkg/quantized/OPTIMIZATION_LOG_TRN3.md"),
        "moe_fused_tkg/quantized",
        _quantised_experts,
        {"v14a": 88.68, "v14b": 137.52},
        target="trn3",
    ),
    *_cases(
        "8-bit experts",
        _log(_APRIL_21, "moe_fused_tkg/quantized/OPTIMIZATION_LOG.md", held_out=True),
        "moe_fused_tkg/quantized",
        _quantised_experts,
        {"v5": 131.60, "v6a": 125.62, "v6b": 127.36, "v6c": 142.69, "v7": 120.44}
        | {"v11c": 104.40, "v12d": 112.29, "v12g": 106.98, "v12h": 109.29, "v12k": 126.57},
    ),
    *_cases(
        "Decoding attention",
        _log(_APRIL_8, "attn_tkg/OPTIMIZATION_LOG.md", held_out=True),
        "attn_tkg/agents",
        _attention,
        {"v12e": 65.33, "v13_planA": 64.01, "v13_planB": 61.43, "v13_planC": 64.15, "v13_BC": 59.47}
        | {"v14_planG": 67.69, "v14_planH": 61.43, "v14_planI": 76.72},
    ),
]
