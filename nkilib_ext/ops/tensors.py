"""The tensors that an op takes and returns."""

from collections.abc import Iterator
from contextlib import contextmanager

import nki.language as nl

from ..block.checks import NUMBERS, check_dtype, check_range
from ..block.scratch import Tile, private
from ..block.transfers import dma
from .cores import core_count, is_repeated, meet

MAX_ELEMENTS = 2**31 - 2**24  # so that every index fits int32, and the keys that argmax makes of them are normal floats


def check_tensor(name: str, role: str, tensor: object, dtypes: tuple[str, ...] = NUMBERS) -> None:
    assert isinstance(tensor, nl.NkiTensor), f"{name}: {role} must be a tensor, got {type(tensor).__name__}"
    assert nl.is_hbm(tensor.buffer), f"{name}: {role} must be in HBM, got a tile. For a tile, use nkilib_ext.block"
    assert not tensor.is_indirect(), (
        f"{name}: {role} must not be a view at a run-time index. Copy it to a tensor of its own with nisa.dma_copy"
    )
    check_dtype(name, role, tensor, dtypes)
    assert tensor.size <= MAX_ELEMENTS, f"{name}: {role} may have at most {MAX_ELEMENTS} elements, got {tensor.size}"
    assert core_count() == 1 or tensor.buffer == nl.shared_hbm, (
        f"{name}: two cores share the work, so {role} must be in nl.shared_hbm, got a tensor in nl.private_hbm"
    )


def check_matrix(name: str, role: str, tensor: Tile, dtypes: tuple[str, ...]) -> None:
    check_tensor(name, role, tensor, dtypes)
    assert len(tensor.shape) == 2, f"{name}: {role} must have two axes, got shape {tensor.shape}"


def check_result(name: str, role: str, rows: int, width: int) -> None:
    assert rows * width <= MAX_ELEMENTS, (
        f"{name}: {role} may have at most {MAX_ELEMENTS} elements, got {rows} rows of {width}"
    )


def check_axis(name: str, axis: object, tensor: Tile) -> int:
    """The axis, counted from the front."""
    rank = len(tensor.shape)
    return check_range(name, f"axis, for shape {tuple(tensor.shape)},", axis, -rank, rank - 1) % rank


def output(shape: tuple[int, ...], dtype: str) -> Tile:
    """A tensor that both cores see. Pass it to ``meet`` before one core reads what the other wrote."""
    return nl.ndarray(shape, dtype=dtype, buffer=nl.shared_hbm)


@contextmanager
def drafts(*results: Tile) -> Iterator[list[Tile]]:
    """Where to write results that may be overwritten on the way. Afterwards both cores may read the results.

    Trn1's cores each write everything, and one's first attempt must not replace what the other has finished.
    """
    written = [private(each.shape, each.dtype) if is_repeated() else each for each in results]
    yield written
    if is_repeated():
        for result, draft in zip(results, written, strict=True):
            dma(result.reshape((result.size,)), draft.reshape((result.size,)))
    meet(*results)


def reshaped(tensor: Tile, shape: tuple[int, ...]) -> Tile:
    """An input in another shape. A view with gaps, which only a calling kernel can pass, is copied first."""
    if tuple(tensor.shape) == shape:
        return tensor
    if not tensor.is_contiguous():
        copy = private(tensor.shape, tensor.dtype)
        dma(copy, tensor)
        tensor = copy
    return tensor.reshape(shape)
