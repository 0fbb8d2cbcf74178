"""Operators and comparisons that are exact for tiles of any dtype."""

import nki.isa as nisa
import nki.language as nl

from ..primitives.core.copies import convert, fill
from ..primitives.core.dtypes import WORD_INTEGERS
from ..primitives.core.operators import Op, Operator, make_operator, operator_name
from ..primitives.core.scratch import with_scratch
from ..primitives.core.tiles import columns
from .checks import FLOATS, check_column, check_constant
from .scratch import Scratch, Tile

VECTOR, SCALAR, GPSIMD = nisa.engine.vector, nisa.engine.scalar, nisa.engine.gpsimd


def is_trn1() -> bool:
    return bool(nisa.get_nc_version() == nisa.nc_version.gen2)


def operator_for(op: Op, dtype: str) -> Operator:
    return Operator.of(operator_name("op", op), dtype)


def partial_dtype(name: str, op: Op, dst: Tile, src: Tile) -> str:
    """Check that ``op`` suits both tiles, and return the dtype of its partial results."""
    dtype = make_operator(name, op, dst.dtype, src.dtype).dtype
    return nl.float32 if dtype in FLOATS else dtype


def combine(dst: Tile, left: Tile, right: Tile, op: Op, scratch: Scratch) -> None:
    """``dst = left op right``. 32-bit integers must all be of one dtype, and in SBUF."""
    operator = operator_for(op, dst.dtype)
    with_scratch(scratch.alloc, lambda taken: operator.prepare(columns(dst), taken))(dst, left, right)


def are_nan(values: Tile, scratch: Scratch) -> Tile:
    """A predicate."""
    flags = scratch.tile(values.shape, nl.uint16)
    nisa.tensor_tensor(dst=flags, data1=values, data2=values, op=nl.not_equal, engine=VECTOR)
    return flags


def are_equal(left: Tile, right: Tile, scratch: Scratch) -> Tile:
    """1 or 0 in bfloat16. Comparisons are made in float32, so 32-bit integers are compared by their bits."""
    flags = scratch.tile(left.shape, nl.bfloat16)
    if left.dtype in WORD_INTEGERS:
        differences = scratch.tile(left.shape, left.dtype)
        nisa.tensor_tensor(differences, left, right, nl.bitwise_xor, engine=VECTOR)
        nisa.tensor_scalar(flags, differences, nl.equal, 0.0, engine=VECTOR)
    else:
        nisa.tensor_tensor(flags, left, right, nl.equal, engine=VECTOR)
    return flags


def check_initial(name: str, initial: Tile | float | None, dst: Tile) -> None:
    if isinstance(initial, nl.NkiTensor):
        check_column(name, "initial", initial, FLOATS if dst.dtype in FLOATS else (dst.dtype,))
    elif initial is not None:
        check_constant(name, "initial", initial, dst.dtype)


def write_initial(dst: Tile, initial: Tile | float) -> None:
    """Into one element. Every lane of a column has the value, so the first will do."""
    if isinstance(initial, nl.NkiTensor):
        convert(dst, initial[0:1])
    else:
        fill(dst, initial)
