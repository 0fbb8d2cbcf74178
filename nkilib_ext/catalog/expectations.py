"""What a ``Call`` should give, by the NumPy references."""

import inspect
from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np

from .. import reference
from ..sim.machine.dtypes import STORAGE, Array
from .calls import Call

PRIMITIVES = tuple(name for name in reference.__all__ if name != "KEEP")
_COMBINING = ("reduce", "all_reduce", "inclusive_scan", "exclusive_scan")


def expected(call: Call, src: Array, old_dst: Array | None = None) -> tuple[Array, ...]:
    """dst, and dst_lane if the primitive has one."""
    function = getattr(reference, call.name)
    dtype = STORAGE[call.dst_dtype] if call.dst_dtype else None
    if call.name == "copy_lanes" and old_dst is None:
        old_dst = np.zeros((call.partitions or len(src), *src.shape[1:]), src.dtype)
    known = {
        **vars(call),
        "src": src,
        "predicate": call.mask if call.name == "branch" and call.mask is not None else src,
        "dst": old_dst,
        "op": getattr(np, call.op),
        "dtype": dtype,
        "partitions": call.partitions or len(src),
        "on_true": src,
        "on_false": 1,
        "if_true": lambda x: x * x.dtype.type(2),
        "if_false": lambda x: x + x.dtype.type(1),
    }
    result = function(**{name: known[name] for name in inspect.signature(function).parameters})
    if call.name == "lane_id":
        result = np.broadcast_to(result.reshape(-1, *[1] * (src.ndim - 1)), src.shape).astype(src.dtype)
    dst, *others = result if isinstance(result, tuple) else (result,)
    return dst.astype(dtype or dst.dtype), *others


def tolerance(call: Call, src: Array, wanted: Array) -> Any:
    """How far each element may be from the reference, which works in float64. Zero unless floats are combined."""
    if call.name not in _COMBINING or call.op not in ("add", "multiply") or src.dtype.kind in "iu":
        return 0
    initial = None if call.initial is None else abs(call.initial)
    of_magnitudes = replace(call, initial=initial, dst_dtype="float32")
    magnitude = expected(of_magnitudes, np.abs(src.astype(np.float32)))[0].astype(np.float64)
    # A sum is rounded once for each level of its tree, and a product once for each lane.
    roundings = 16 if call.op == "add" and call.engine == "vector" else 2 * len(src)
    final = ml_dtypes.finfo(wanted.dtype)  # type: ignore[no-untyped-call]
    last_place = np.abs(wanted.astype(np.float64)) * float(final.eps) + float(final.smallest_subnormal)
    return np.nan_to_num(roundings * 2.0**-24 * magnitude + last_place, nan=0, posinf=0)


def mismatch(call: Call, src: Array, results: tuple[Array, ...], old_dst: Array | None = None) -> str | None:
    """How the results differ from the reference's, or None if they agree. Moves must agree bit for bit."""
    for role, got, wanted in zip(("dst", "dst_lane"), results, expected(call, src, old_dst), strict=False):
        if got.shape != wanted.shape or got.itemsize != wanted.itemsize:
            return f"{role} is {got.shape} {got.dtype}, expected {wanted.shape} {wanted.dtype}"
        by_value = call.name in (*_COMBINING, "argmax", "argmin", "topk", "branch") or call.engine == "tensor"
        with np.errstate(all="ignore"):
            if by_value:
                a, b = got.astype(np.float64), wanted.astype(np.float64)
                wrong = ~((a == b) | (np.abs(a - b) <= tolerance(call, src, wanted)) | (np.isnan(a) & np.isnan(b)))
            else:
                wrong = got.view(f"u{got.itemsize}") != wanted.view(f"u{got.itemsize}")
        if wrong.any():
            first = tuple(int(i) for i in np.argwhere(wrong)[0])
            return (
                f"{role}{list(first)} is {got[first]}, expected {wanted[first]} ({wrong.sum()} of {wrong.size} differ)"
            )
    return None
