"""Kernels of AWS's NKI Library, at the times that nki-autotune publishes as its baselines.

The source gives shapes and options, but neither the library's revision nor the number of cores. We take two cores,
unless the library's own tests run that shape only on one.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

from nkilib_ext import nki, nl

from ..case import OutsideCase, Source
from .checkouts import LIBRARY, bfloat16, float32, library

Call = tuple[Any, list[Any]]
Shape = tuple[int, ...]
_ARRAYS = {"float32": float32, "bfloat16": bfloat16}


def _cases(
    name: str, file: str, revision: str, call: Callable[..., Call], times: Mapping[Any, float], held_out: bool = False
) -> list[OutsideCase]:
    """A case for each key of ``times``, which holds the arguments of ``call``."""
    source = Source(
        credit="AWS Labs' nki-autotune",
        repository="awslabs/nki-autotune",
        revision=revision,
        path=f"kernel_library/nakb_{file}.py",
        timing="Its `nakb_latency_ms`",
        includes_launch=True,
        held_out=held_out,
    )
    return [
        OutsideCase(
            name=", ".join([name, *(_words(each) for each in key if each)]),
            source=source,
            measured_us=time,
            checkouts=(LIBRARY,),
            call=partial(call, *key),
        )
        for key, time in times.items()
    ]


def _words(part: Any) -> str:
    return " x ".join(map(str, part)) if isinstance(part, tuple) else f"k = {part}" if isinstance(part, int) else part


def _cores(options: tuple[str, ...]) -> int:
    return 1 if "one core" in options else 2


def _cascaded_max(shape: Shape, *options: str) -> Call:
    return library("core.max.cascaded_max").cascaded_max[_cores(options)], [float32(*shape)]


def _cumsum(shape: Shape, dtype: str) -> Call:
    return library("core.cumsum.cumsum").cumsum[2], [_ARRAYS[dtype](*shape)]


def _rope(shape: Shape, *options: str) -> Call:
    angles = shape[0] // 2, shape[1], shape[3]
    arguments = [bfloat16(*shape), bfloat16(*angles), bfloat16(*angles), True, "interleaved" not in options]
    return library("core.embeddings.rope").RoPE[2], arguments


def _topk(shape: Shape, k: int, *options: str) -> Call:
    theirs, cores = library("core.topk.rotational_topk"), _cores(options)
    dtype = "bfloat16" if "bfloat16" in options else "float32"
    job = theirs.create_topk_config(shape, dtype, k=k, sorted="unsorted" not in options, num_programs=cores)
    config = theirs.prepare_rotational_constants(theirs.create_rotational_topk_config(shape, job))
    return theirs.rotational_topk[cores], [_ARRAYS[dtype](*shape), config]


def _nonzero_with_count(shape: Shape) -> Call:
    theirs = library("experimental.benchmark.find_nonzero_indices_with_count")
    return nki.jit(theirs.find_nonzero_indices_with_count)[2], [float32(*shape)]


def _nonzero(shape: Shape) -> Call:
    return nki.jit(library("core.subkernels.find_nonzero_indices").find_nonzero_indices)[2], [float32(*shape)]


def _rope_hf(shape: Shape, dtype: str, *options: str) -> Call:
    (batch, heads, length, width), array = shape, _ARRAYS[dtype]
    q, k, angles = shape, (batch, heads // 4, length, width), (batch, length, width)
    tensors = [array(*each) for each in (q, k, q, k, angles, angles)]
    return nki.jit(library("core.embeddings.rope_hf").rope_hf)[2], [*tensors, None, "backward" in options]


def _cross_entropy(shape: Shape) -> Call:
    arguments = [float32(*shape), np.zeros(shape[0], np.int32), 32, min(shape[1], 32768), nl.float32]
    return nki.jit(library("experimental.loss.cross_entropy").cross_entropy_forward)[2], arguments


def _router(shape: Shape, k: int, *options: str) -> Call:
    tokens, hidden, experts = shape
    functions = library("core.utils.common_types").RouterActFnType
    inputs = [bfloat16(tokens, hidden), bfloat16(hidden, experts), bfloat16(1, experts) if "bias" in options else None]
    outputs = [float32(tokens, experts), float32(tokens, experts), np.zeros((tokens, k), np.uint32)]
    function, first = functions.SIGMOID if "sigmoid" in options else functions.SOFTMAX, "activated first" in options
    # The library refuses the options that the source lists for some of these shapes, so they are those of its tests.
    scatters = first or "sigmoid" in options
    arguments = [*inputs, *outputs, function, k, 1, 0, first, "normalised" in options, False, scatters]
    return nki.jit(library("core.router_topk.router_topk").router_topk)[2], arguments


def _projection(shape: Shape, *options: str) -> Call:
    width, batch, heads, length, hidden = shape
    kinds = library("core.utils.common_types").QuantizationType
    weight, scaling = bfloat16(width * heads, hidden), [kinds.NONE, None, None]
    if "8-bit rows" in options:
        weight, scaling = weight.astype(ml_dtypes.float8_e4m3), [kinds.ROW, float32(128, hidden), None]
    elif "8-bit" in options:
        weight, scaling = weight.astype(ml_dtypes.float8_e4m3), [kinds.STATIC, float32(128, 1), float32(128, 1)]
    bias = None if "no bias" in options else bfloat16(1, hidden)
    arguments = [bfloat16(width, batch, heads, length), weight, bias, *scaling, "transposed" in options]
    return nki.jit(library("core.output_projection.output_projection_tkg").output_projection_tkg)[2], arguments


_CASCADED_MAX = {
    ((1, 1, 256),): 14.36,
    ((1, 1, 3168),): 15.34,
    ((1, 1, 16000),): 17.45,
    ((1, 7, 3999), "one core"): 23.37,
    ((128, 1, 3168),): 23.59,
    ((4, 5, 8192), "one core"): 21.08,
    ((8, 5, 4058),): 21.14,
    ((8, 5, 8192),): 27.95,
}
_CUMSUM = {
    ((1, 256), "float32"): 13.54,
    ((128, 2048), "float32"): 24.99,
    ((2048, 4096), "float32"): 224.32,
    ((64, 4, 1024), "bfloat16"): 20.70,
    ((256, 10, 8192), "bfloat16"): 422.97,
}
_ROPE = {
    ((128, 32, 4, 64), "interleaved"): 68.33,
    ((128, 1, 8, 16),): 20.46,
    ((128, 64, 8, 128),): 223.44,
    ((64, 64, 8, 128),): 176.86,
    ((64, 8, 1, 128),): 18.61,
}
_TOPK = {
    ((1, 3168), 256): 88.95,
    ((1, 3168), 256, "bfloat16"): 93.45,
    ((1, 16000), 256): 114.02,
    ((1, 25600), 256): 136.53,
    ((20, 8192), 256, "one core"): 186.64,
    ((40, 4058), 256): 142.07,
    ((40, 8192), 256): 197.01,
    ((1, 8192), 2048): 2032.39,
    ((1, 2048), 3): 17.52,
    ((1, 3168), 1): 22.14,
    ((1, 3168), 8): 20.82,
    ((8, 1024), 5): 16.57,
    ((32, 4096), 10): 35.07,
    ((64, 8192), 20, "unsorted"): 62.56,
}
_NONZERO_WITH_COUNT = {((1, 64),): 14.28, ((1, 128),): 12.62, ((1, 256),): 15.28}
_NONZERO = {((128, 16),): 21.75, ((256, 32),): 29.49}
_ROPE_HF = {
    ((1, 32, 256, 128), "bfloat16"): 65.47,
    ((1, 32, 256, 128), "float32"): 65.12,
    ((1, 32, 256, 128), "float32", "backward"): 64.68,
    ((1, 32, 512, 64), "float32"): 77.86,
    ((2, 16, 512, 128), "bfloat16"): 79.68,
}
_CROSS_ENTROPY = {((32, 4096),): 62.04, ((64, 32000),): 198.57, ((256, 32000),): 335.70, ((32, 128256),): 513.58}
_ROUTER = {
    ((32, 3072, 128), 4, "bias", "activated first"): 29.34,
    ((8, 8192, 128), 8, "bias", "activated first", "normalised"): 71.92,
    ((8, 8192, 128), 8, "bias", "sigmoid"): 69.41,
    ((2, 4096, 128), 8): 38.49,
    ((2, 4096, 128), 8, "activated first"): 33.05,
    ((2, 5120, 128), 1): 37.75,
    ((2, 5120, 128), 1, "activated first"): 36.74,
    ((2, 5120, 16), 1): 35.51,
    ((2, 5120, 16), 1, "activated first"): 35.07,
}
_PROJECTION = {
    ((128, 128, 8, 3, 3072), "transposed"): 54.06,
    ((128, 4, 8, 4, 16384), "transposed"): 117.93,
    ((32, 512, 8, 4, 3072), "transposed"): 75.30,
    ((128, 16, 8, 1, 3072), "8-bit rows"): 33.56,
    ((128, 16, 8, 1, 8192), "8-bit", "transposed"): 53.86,
    ((128, 4, 2, 4, 16384),): 39.24,
    ((128, 4, 2, 4, 8192),): 32.47,
    ((64, 4, 8, 4, 3072), "no bias"): 30.17,
}

_42C23D1 = "42c23d19c0d5f0dd9c2d824a8149c86cd329475b"
_2A3C612 = "2a3c6126796c53117b877b3f24adff806c0bbdca"
_D057636 = "d057636b977040d9371ba687529ad805244d61b0"
_2AE4D4B = "2ae4d4b3ec964168d5ea291190b98f80fa285a41"
CASES = [
    *_cases("Cascaded maximum", "cascaded_max", _42C23D1, _cascaded_max, _CASCADED_MAX),
    *_cases("Cumulative sum", "cumsum", _2A3C612, _cumsum, _CUMSUM),
    *_cases("Library RoPE", "rope", _D057636, _rope, _ROPE),
    *_cases("Rotational top-k", "rotational_topk", _2A3C612, _topk, _TOPK),
    *_cases("Nonzero count", "find_nonzero_indices_with_count", _42C23D1, _nonzero_with_count, _NONZERO_WITH_COUNT),
    *_cases("Nonzero indices", "find_nonzero_indices", _42C23D1, _nonzero, _NONZERO, held_out=True),
    *_cases("RoPE by heads", "rope_hf", _2AE4D4B, _rope_hf, _ROPE_HF, held_out=True),
    *_cases("Cross entropy", "cross_entropy_forward", _D057636, _cross_entropy, _CROSS_ENTROPY, held_out=True),
    *_cases("Router", "router_topk", _42C23D1, _router, _ROUTER, held_out=True),
    *_cases("Output projection", "output_projection_tkg", _2AE4D4B, _projection, _PROJECTION, held_out=True),
]
