"""The matrix product and the transpose."""

from ...chips import LANES, QUADRANT
from ..isa import symbols
from ..isa.enums import engine
from ..isa.matmul import nc_matmul, nc_transpose
from ..machine.dtypes import FLOATS, SIZE
from ..machine.errors import Rule, refuse
from ..machine.run import current
from ..machine.tensors.allocator import ndarray
from ..machine.tensors.tensor import NkiTensor
from ..machine.trace.events import MemoryRegion
from .shapes import checked_tile


def _checked_matrix(role: str, tile: NkiTensor) -> NkiTensor:
    if checked_tile(role, tile).ndim != 2:
        refuse(Rule.RANK, f"{role} {tile.shape} does not have two axes", "merge the free axes with .reshape")
    return tile


def matmul(x: NkiTensor, y: NkiTensor, transpose_x: bool = False) -> NkiTensor:
    """``x.T @ y``, with ``transpose_x``, as a float32 tile in PSUM."""
    x, y = _checked_matrix("x", x), _checked_matrix("y", y)
    if not transpose_x:
        problem = "AWS documents transpose_x=False, but its known issues say that it does not compile"
        refuse(Rule.ARGUMENT, problem, "write nl.matmul(nl.copy(nl.transpose(x)), y, transpose_x=True)")
    if x.shape[0] != y.shape[0]:
        problem = f"x {x.shape} with transpose_x=True cannot multiply y {y.shape}"
        refuse(Rule.SIZE, problem, f"give y {x.shape[0]} lanes")
    result = ndarray((x.shape[1], y.shape[1]), "float32", MemoryRegion.psum)
    nc_matmul(result, x, y, accumulate=False)
    return result


def transpose(x: NkiTensor, dtype: str | None = None) -> NkiTensor:
    """``x.T``: in PSUM, as in AWS's example, unless it takes a cast or a dtype that the Tensor Engine lacks."""
    lanes, columns = _checked_matrix("x", x).shape
    if columns > LANES:
        refuse(Rule.SIZE, f"x {x.shape} has more than {LANES} columns", f"transpose {LANES} columns at a time")
    if x.dtype in FLOATS and SIZE[x.dtype] > 1 and x.buffer is MemoryRegion.sbuf:
        on_trn1 = current().run.target.generation == 2
        result = ndarray((columns, lanes), "float32" if on_trn1 else x.dtype, MemoryRegion.psum)
        nc_transpose(result, x, engine.tensor)
    else:
        result = ndarray((columns, lanes), x.dtype)
        for across in _quadrants(lanes):
            for along in _quadrants(columns):
                nc_transpose(result[along, across], x[across, along], engine.vector)
    dtype = dtype or x.dtype
    return result if result.dtype == dtype else symbols.copy(result, dtype)


def _quadrants(size: int) -> list[slice]:
    return [slice(first, min(first + QUADRANT, size)) for first in range(0, size, QUADRANT)]
