"""DMAs that transpose or add what they move."""

from collections.abc import Callable, Sequence

import numpy as np

from ...chips import LANES, Feature
from ...prices import Kind
from ..machine.dtypes import SIZE, Array
from ..machine.errors import Rule, refuse
from ..machine.regions import Region
from ..machine.run import warn_or_refuse
from ..machine.tensors.indirect_operands import IndexedOperand, IndirectOperand
from ..machine.tensors.layout import wholes
from ..machine.tensors.operand import Operand
from ..machine.trace.flows import IN_ORDER, Flow
from ..machine.trace.work import Cost
from . import enums, rules
from .declarations import SBUF_OR_HBM, Overlap, Reads, Writes
from .definition import instruction
from .dma import check_pair, check_priority
from .dma_indices import check_indexed_copy, check_run_time_descriptors, in_range
from .operators import operator_name
from .outcome import Outcome

_AXES = {2: (1, 0), 3: (2, 1, 0), 4: (3, 1, 2, 0)}
_ROWS_AT_ONCE = 16  # that the transposing hardware takes
_MOST_SOURCES = 16


class EndsSwapped(Flow):
    """The first and the last axis of a tensor of this shape change places."""

    crossing = "lanes become columns"

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape

    def forward(self, marks: Array, source: Region, result: Region) -> Array:
        return marks.reshape(*self.shape, -1).swapaxes(0, -2).reshape(result.lanes, result.elements, -1)

    def backward(self, wanted: Array, source: Region, result: Region) -> Array:
        swapped = (self.shape[-1], *self.shape[1:-1], self.shape[0])
        wanted = np.broadcast_to(wanted, (result.lanes, result.elements)).reshape(swapped)
        return wanted.swapaxes(0, -1).reshape(source.lanes, source.elements)


@instruction(
    dst=Writes(rank=None, buffers=[rules.SBUF]),
    src=Reads(
        EndsSwapped, rank=None, buffers=SBUF_OR_HBM, dtype_of="dst", moved=True, indexed=True, overlap=Overlap.NEVER
    ),
    engine="dma",
    cost=Kind.DMA_TRANSPOSE,
    arithmetic=False,
)
def dma_transpose(
    dst: Operand,
    src: Operand,
    axes: Sequence[int] | None = None,
    priority: int | None = None,
    dge_mode: enums.dge_mode = enums.dge_mode.unknown,
    oob_mode: enums.oob_mode = enums.oob_mode.error,
    name: str | None = None,
) -> Outcome:
    """Copy into SBUF, bit for bit, with the first and the last axis swapped."""
    descriptors = rules.member("dge_mode", dge_mode, enums.dge_mode)
    _check_transposed_shape(dst, src, axes)
    check_priority(priority)
    check_run_time_descriptors(descriptors, dst, src)
    _check_skip_has_an_index(oob_mode, src)
    run_length = None
    if isinstance(src, IndexedOperand):
        _check_gathered_transpose(src)
        run_length = src.count // src.shape[0]
    else:
        _check_direct_transpose(src, descriptors)
    flow, moved = EndsSwapped(src.shape), in_range(oob_mode, dst, src)
    if moved is not None:
        moved = flow.forward(moved, src.region, dst.region)[:, :, 0]
    values = src.array.reshape(src.shape).swapaxes(0, -1)
    cost = Cost(Kind.DMA_TRANSPOSE, descriptors=descriptors.name, run_length=run_length)
    return Outcome(values, cost=cost, flows={src: flow}, written=moved)


def _check_transposed_shape(dst: Operand, src: Operand, axes: Sequence[int] | None) -> None:
    order = _AXES.get(len(src.shape))
    if order is None:
        refuse(Rule.RANK, f"{src} must have 2, 3 or 4 axes", "reshape it")
    if axes is not None and wholes(axes, "axes") != order:
        refuse(Rule.ARGUMENT, f"axes is {axes!r}, but {src} can only be transposed by {order}", "leave axes out")
    shape = tuple(src.shape[axis] for axis in order)
    if dst.shape != shape:
        # AWS's older kernels leave out axes of size 1, which NKI refuses from 0.4 on.
        sizes = [[size for size in each[1:] if size > 1] for each in (dst.shape, shape)]
        complain = warn_or_refuse if dst.lanes == shape[0] and sizes[0] == sizes[1] else refuse
        complain(Rule.SIZE, f"{dst} is not the transpose of {src}", f"give dst the shape {shape}")


def _check_skip_has_an_index(oob_mode: object, *operands: Operand) -> None:
    if oob_mode is enums.oob_mode.skip and not any(isinstance(each, IndirectOperand) for each in operands):
        refuse(Rule.ARGUMENT, "oob_mode.skip needs a run-time index", "leave oob_mode out")


def _check_narrow_rows(src: Operand, maker: str) -> None:
    if SIZE[src.dtype] != 2:
        refuse(Rule.DTYPE, f"src is {src.dtype}, but {maker} takes 2-byte elements", "use bfloat16 or float16")
    if src.shape[-1] > LANES:
        refuse(Rule.SIZE, f"{src} has more than {LANES} elements on its last axis", "split that axis")


def _check_direct_transpose(src: Operand, descriptors: enums.dge_mode) -> None:
    if not rules.has(Feature.DMA_TRANSPOSE):  # AWS describes it for Trn2, but an older page also lists Trn1
        warn_or_refuse(Rule.ENGINE, "a transposing DMA is described only from Trn2 on", "use nisa.nc_transpose")
    if SIZE[src.dtype] not in (2, 4):
        problem = f"src is {src.dtype}, but AWS describes a transposing DMA only for elements of 2 and 4 bytes"
        warn_or_refuse(Rule.DTYPE, problem, "transpose pairs of elements, through .view(nl.uint16)")
    if descriptors is enums.dge_mode.hwdge:
        rules.needs(Feature.HARDWARE_DESCRIPTORS, "leave dge_mode out")
        _check_narrow_rows(src, "dge_mode.hwdge")
        rows = src.shape[0] * (src.shape[-2] if len(src.shape) > 2 else 1)
        if _ROWS_AT_ONCE % src.shape[0] or rows % _ROWS_AT_ONCE:
            problem = f"dge_mode.hwdge cannot take {src}: axis 0 must be 16, or divide 16 and make up 16s with axis -2"
            refuse(Rule.SIZE, problem, "leave dge_mode out")
    elif not isinstance(src, IndirectOperand) and descriptors is not enums.dge_mode.unknown:
        complain = warn_or_refuse if descriptors is enums.dge_mode.none else refuse  # one of AWS's pages allows `none`
        complain(Rule.ENGINE, f"a direct transpose cannot use dge_mode.{descriptors.name}", "leave dge_mode out")


def _check_gathered_transpose(src: IndexedOperand) -> None:
    rules.needs(Feature.DMA_TRANSPOSE, "gather with nisa.dma_copy, and transpose with nisa.nc_transpose")
    _check_narrow_rows(src, "a transpose with a vector_offset")
    index = src.index
    rules.dtype_in(index, ["uint32"])
    if len(index.shape) != 2:
        refuse(Rule.RANK, f"{index} must have two axes", "reshape it")
    if len(src.shape) == 4 and 1 not in src.shape[1:3]:
        refuse(Rule.SIZE, f"{src} needs the size 1 on axis 1 or axis 2", "merge those two axes")
    if src.shape[0] % _ROWS_AT_ONCE or index.lanes % _ROWS_AT_ONCE:
        refuse(Rule.SIZE, f"{src} and {index} each need a multiple of {_ROWS_AT_ONCE} rows", "pad the indices")
    if index.count > 1 and index.lanes != LANES:
        refuse(Rule.SIZE, f"{index} has several columns, and so needs {LANES} lanes", "pad it, or pass one column")


@instruction(
    dst=Writes(rank=None, buffers=SBUF_OR_HBM, indexed=True),
    srcs=Reads(IN_ORDER, rank=None, buffers=SBUF_OR_HBM, indexed=True, many=True),
    engine="dma",
    cost=Kind.DMA_COMPUTE,
    arithmetic=False,  # it adds, but not on the lanes
)
def dma_compute(
    dst: Operand,
    srcs: Sequence[Operand],
    reduce_op: Callable[..., object],
    scales: Sequence[float] | None = None,
    unique_indices: bool = True,
    oob_mode: enums.oob_mode = enums.oob_mode.error,
    name: str | None = None,
) -> Outcome:
    """The sum of the sources, in float32. With a ``vector_offset``, it adds gathered rows or adds into rows."""
    operator_name("reduce_op", reduce_op, ["add"])
    if not 1 <= len(srcs) <= _MOST_SOURCES:
        refuse(Rule.SIZE, f"srcs has {len(srcs)} tensors", f"pass 1 to {_MOST_SOURCES}")
    if scales is not None and (
        not isinstance(scales, list | tuple) or [rules.number("a scale", each) for each in scales] != [1] * len(srcs)
    ):
        refuse(Rule.ARGUMENT, f"scales is {scales!r}, but can only be 1.0 for each source", "leave scales out")
    for src in srcs:
        check_pair(dst, src)
        if not rules.same_elements(dst, src):
            rules.no_overlap(dst, src)
    _check_skip_has_an_index(oob_mode, dst, *srcs)
    run_length = None
    if any(isinstance(each, IndexedOperand) for each in (dst, *srcs)):
        run_length = _check_read_modify_write(dst, srcs, unique_indices)
    elif len(srcs) > 1 and any(isinstance(each, IndirectOperand) for each in (dst, *srcs)):
        refuse(Rule.LAYOUT, "a sum of several sources cannot have a scalar_offset", "add with nisa.tensor_tensor")
    moved = in_range(oob_mode, dst, *srcs)
    total = srcs[0].floats().reshape(dst.lanes, dst.count)
    for src in srcs[1:]:
        total = total + src.floats().reshape(dst.lanes, dst.count)
    cost = Cost(Kind.DMA_COMPUTE, descriptors="none" if run_length is None else "swdge", run_length=run_length)
    return Outcome(dst.cast(total), operators=("add",), cost=cost, written=moved)


def _check_read_modify_write(dst: Operand, srcs: Sequence[Operand], unique_indices: bool) -> int | None:
    """Returns how many elements each index moves."""
    others = [src for src in srcs if not rules.same_elements(dst, src)]
    if len(srcs) != 2 or len(others) != 1:
        refuse(Rule.ARGUMENT, "with a vector_offset, srcs must be dst and one other tensor", "pass srcs=[dst, rows]")
    tile = others[0] if isinstance(dst, IndexedOperand) else dst
    if tile.buffer is not rules.SBUF:
        refuse(Rule.BUFFER, f"{tile} must be in SBUF, beside a vector_offset", "go through a tile")
    if isinstance(tile, IndirectOperand):
        refuse(Rule.LAYOUT, f"{tile} cannot have a scalar_offset", "copy it into a tile first")
    if not unique_indices:
        refuse(Rule.ARGUMENT, "unique_indices=False is not supported by NKI", "add the repeats in separate calls")
    if isinstance(dst, IndexedOperand) and dst.may_collide():
        places = dst.places()
        if len(np.unique(places)) < places.size:
            problem = f"{dst.index} names the same elements twice, so one of the additions may be lost"
            refuse(Rule.OVERLAP, problem, "add the repeats in separate calls")
    return check_indexed_copy(dst, others[0])
