"""Loads, stores and assignment to a slice."""

from ...chips import Feature
from ..isa import rules
from ..isa.copies import memset, tensor_copy
from ..isa.dma import dma_copy
from ..isa.dma_transforms import dma_transpose
from ..machine.dtypes import SIZE
from ..machine.errors import Rule, refuse
from ..machine.tensors.allocator import ndarray
from ..machine.tensors.indirect_operands import shape_of
from ..machine.tensors.lowerings import lowering
from ..machine.tensors.tensor import NkiTensor


def _check_side(role: str, tensor: NkiTensor, on_chip: bool) -> None:
    shape_of(role, tensor)  # refuses whatever is not a tensor that this core can use
    if tensor._allocation.on_chip != on_chip:
        problem = f"{role} is in {tensor.buffer.name}, but must be {'a tile' if on_chip else 'in HBM'}"
        refuse(Rule.BUFFER, problem, "nl.load reads HBM and nl.store writes it; copy tiles with nisa.tensor_copy")


def load(src: NkiTensor, dtype: str | None = None) -> NkiTensor:
    """A new SBUF tile holding ``src``. One axis alone becomes a row, as in AWS's page on broadcasts."""
    _check_side("src", src, on_chip=False)
    tile = ndarray(src.shape if src.ndim > 1 else (1, *src.shape), dtype or src.dtype)
    dma_copy(tile, src)
    return tile


def load_transpose2d(src: NkiTensor, dtype: str | None = None) -> NkiTensor:
    """A new SBUF tile holding the transpose of ``src``: by a transposing DMA, or failing that by a strided one."""
    _check_side("src", src, on_chip=False)
    if src.ndim != 2:
        refuse(Rule.RANK, f"src {src.shape} does not have two axes", "select or merge the others first")
    if not rules.has(Feature.DMA_TRANSPOSE) or SIZE[src.dtype] not in (2, 4) or src.is_indirect():
        return load(src.permute((1, 0)), dtype)
    tile = ndarray(src.shape[::-1], src.dtype)
    dma_transpose(tile, src)
    if dtype in (None, src.dtype):
        return tile
    converted = ndarray(tile.shape, dtype)
    tensor_copy(converted, tile)  # a transposing DMA cannot convert
    return converted


def store(dst: NkiTensor, value: NkiTensor) -> None:
    """Write a tile to HBM."""
    _check_side("dst", dst, on_chip=False)
    _check_side("value", value, on_chip=True)
    if [size for size in dst.shape if size > 1] != [size for size in value.shape if size > 1]:
        refuse(Rule.SIZE, f"dst {dst.shape} and value {value.shape} differ in shape", "slice both alike")
    dma_copy(dst, value)


@lowering
def assign(dst: NkiTensor, value: NkiTensor | float) -> None:
    """``dst[...] = value``. On chip it is a compute instruction, and so starts only on a legal lane."""
    if not isinstance(value, NkiTensor):
        memset(dst, value)
    elif dst._allocation.on_chip and value._allocation.on_chip:
        tensor_copy(dst, value)
    else:
        dma_copy(dst, value)
