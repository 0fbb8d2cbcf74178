"""Functions that change a tile's shape or rearrange its elements."""

from collections.abc import Sequence

from ...chips import QUADRANT
from ..isa import symbols
from ..isa.copies import nc_n_gather, nc_stream_shuffle
from ..machine.errors import Rule, not_modelled, refuse
from ..machine.tensors.allocator import ndarray
from ..machine.tensors.layout import checked_shape, whole
from ..machine.tensors.tensor import BadView, NkiTensor
from ..machine.trace.events import KEEP


def checked_tile(role: str, tile: object) -> NkiTensor:
    """Check an argument before its shape is relied on. The instructions check the rest."""
    if not isinstance(tile, NkiTensor):
        refuse(Rule.ARGUMENT, f"{role} must be a tile, got {type(tile).__name__}", "make one with nl.load or nl.full")
    if isinstance(tile, BadView):
        tile._refuse_use()
    if not tile._allocation.on_chip:
        refuse(Rule.BUFFER, f"{role} {tile.shape} is in HBM, but must be a tile", f"pass nl.load({role})")
    return tile


def expand_dims(x: NkiTensor, axis: int) -> NkiTensor:
    """A view with a new axis of size 1."""
    axis = whole(axis, "axis")
    if not isinstance(x, NkiTensor):
        checked_tile("x", x)
    return x.expand_dim(axis + x.ndim + 1 if -x.ndim - 1 <= axis < 0 else axis)


def broadcast_to(x: NkiTensor, shape: Sequence[int], dtype: str | None = None) -> NkiTensor:
    """A tile in which the axes of size 1, the lane axis too, are repeated to fill ``shape``."""
    x, shape = checked_tile("x", x), checked_shape(shape)
    if len(shape) != x.ndim:
        refuse(Rule.RANK, f"x {x.shape} and shape {shape} differ in rank", "add axes to x with nl.expand_dims")
    if any(have not in (1, want) for have, want in zip(x.shape, shape, strict=True)):
        refuse(Rule.SIZE, f"x {x.shape} cannot be broadcast to {shape}", "slice each axis that differs to size 1")
    if shape == x.shape and dtype in (None, x.dtype):
        return x
    for axis in range(1, x.ndim):
        if x.shape[axis] != shape[axis]:
            x = x.broadcast(axis, shape[axis])
    rows = symbols.copy(x, dtype)
    return rows if rows.shape == shape else _on_every_lane(rows, shape)


def _on_every_lane(row: NkiTensor, shape: tuple[int, ...]) -> NkiTensor:
    result = ndarray(shape, row.dtype)
    for first in range(0, shape[0], QUADRANT):
        lanes = min(QUADRANT, shape[0] - first)
        nc_stream_shuffle(result[first : first + lanes], row, [0] * lanes + [KEEP] * (QUADRANT - lanes))
    return result


def gather_flattened(data: NkiTensor, indices: NkiTensor, axis: int = 0, dtype: str | None = None) -> NkiTensor:
    """In each lane, the elements of ``data`` at the uint32 ``indices``, which count along its flattened free axes."""
    data, indices = checked_tile("data", data), checked_tile("indices", indices)
    if axis != 0:  # AWS describes only what the default does
        not_modelled(f"nl.gather_flattened with axis={axis!r}", "leave axis out: it gathers within each lane")
    result = ndarray(indices.shape, data.dtype)
    nc_n_gather(result, data, indices)
    return result if dtype in (None, data.dtype) else symbols.copy(result, dtype)
