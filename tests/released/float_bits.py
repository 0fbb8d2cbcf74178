"""Seeded float sums, products and scans on the default engine, and a digest of the bits that each gives.

This file uses only public names, so that it also runs on release 0.1.0, which is where `float_bits.json` comes from.
"""

import hashlib
import itertools
import zlib
from typing import NamedTuple

import ml_dtypes
import numpy as np

import nkilib_ext
from nkilib_ext import nl, simulate

FUNCTIONS = ("reduce", "all_reduce", "inclusive_scan", "exclusive_scan")
DTYPES = {"float32": np.float32, "bfloat16": ml_dtypes.bfloat16, "float16": np.float16}
MASKS = {
    "none": None,
    "odd": tuple(range(1, 128, 2)),
    "sparse": tuple(range(0, 128, 7)),
    "ragged": tuple(lane for lane in range(128) if lane * lane % 11 < 6),
    "upper": tuple(range(40, 128)),
}
_LANES = (1, 2, 3, 7, 16, 31, 32, 33, 45, 63, 64, 65, 80, 96, 97, 100, 127, 128, 128, 128)
_WIDTHS = (None, None, None, None, 2, 3, 4, 5, 8, 12, 16, 24, 31, 32, 33, 48, 64, 96, 100, 128)
_COLUMNS = (1, 1, 2, 3, 8, 17, 32, 33, 64, 100, 128, 129, 256, 301, 512)


class Case(NamedTuple):
    function: str
    lanes: int
    columns: int
    dtype: str = "float32"
    dst_dtype: str = "float32"
    op: str = "add"
    width: int | None = None
    mask: str = "none"
    reverse: bool = False
    initial: str = "none"  # or "number", or "row"
    in_place: bool = False
    target: str = "trn2"

    def __str__(self):
        changed = [
            f"{name}={getattr(self, name)}"
            for name, default in self._field_defaults.items()
            if getattr(self, name) != default
        ]
        return " ".join([self.function, f"{self.lanes}x{self.columns}", *changed])


def _pick(choices, *key):
    """A choice that depends on the key alone, and on no library's random numbers."""
    return choices[int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:4]) % len(choices)]


def _mixed_case(function, number):
    def pick(name, choices):
        return _pick(choices, function, number, name)

    dtype = pick("dtype", ("float32", "float32", "bfloat16", "float16"))
    dst_dtype = pick("dst_dtype", ("float32", "float32", dtype))
    case = Case(
        function,
        lanes=pick("lanes", _LANES),
        columns=pick("columns", _COLUMNS),
        dtype=dtype,
        dst_dtype=dst_dtype,
        op=pick("op", ("add", "add", "add", "multiply")),
        width=pick("width", _WIDTHS),
        in_place=function != "reduce" and dtype == dst_dtype and pick("in_place", (False, False, True)),
        target=pick("target", ("trn1", "trn2", "trn2", "trn3")),
    )
    if function.endswith("reduce"):
        return case._replace(mask=pick("mask", ("none", "none", *MASKS)))
    initial = pick("initial", ("none", "none", "number", "row"))
    return case._replace(reverse=pick("reverse", (False, False, True)), initial=initial)


def cases(function):
    """Every number of lanes, a whole tile at the widths where routes change, and a mix of all the arguments."""
    first = 1 if function in ("all_reduce", "inclusive_scan") else 2
    yield from (Case(function, lanes, 6) for lanes in range(first, 129, first * first))
    for columns, dtype in itertools.product((1, 16, 64, 128, 512, 2048), ("float32", "bfloat16")):
        yield Case(function, 128, columns, dtype=dtype)
    yield Case(function, 100, 4500)
    yield from (_mixed_case(function, number) for number in range(70))


def _values(case, shape):
    """Floats whose sum depends on the order of adding. PCG64 promises the same raw stream in every NumPy."""
    raw = np.random.PCG64(zlib.crc32(repr((str(case), shape)).encode())).random_raw(shape)
    fraction, sign = (raw >> 40) / 2.0**24, 1 - 2.0 * (raw & 1)
    spread = 2.0 ** (((raw >> 1) & 7) - 4.0) if case.op == "add" else 1
    values = sign * (0.6 + fraction) * spread
    if shape[1] >= 6:
        values[:, 1] = -0.0
        values[shape[0] // 2, 4] = np.inf
    return values.astype(DTYPES[case.dtype])


def _kernel(src_hbm, row_hbm, case):
    src = nl.load(src_hbm)
    lanes = -(-case.lanes // (case.width or case.lanes)) if case.function == "reduce" else case.lanes
    dst = src if case.in_place else nl.ndarray((lanes, case.columns), getattr(nl, case.dst_dtype), nl.sbuf)
    function, op = getattr(nkilib_ext, case.function), getattr(nl, case.op)
    if case.function.endswith("reduce"):
        function(dst, src, op, case.width, MASKS[case.mask])
    else:
        initial = nl.load(row_hbm) if case.initial == "row" else {"none": None, "number": 0.3}[case.initial]
        function(dst, src, op, case.width, case.reverse, initial)
    result = nl.ndarray(dst.shape, dst.dtype, nl.shared_hbm)
    nl.store(result, dst)
    return result


def digest(case):
    src = _values(case, (case.lanes, case.columns))
    row = _values(case, (1, case.columns)).astype(DTYPES[case.dst_dtype])
    result = simulate(lambda src, row: _kernel(src, row, case), case.target, hostile=True)(src, row)
    result = result.astype(np.float32)
    result[np.isnan(result)] = np.nan  # the contract exempts NaN payloads
    return hashlib.sha256(result.astype("<f4").tobytes()).hexdigest()[:12]
