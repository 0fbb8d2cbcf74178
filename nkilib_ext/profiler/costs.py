"""What one instruction costs, by AWS's published formulas."""

import math

from ..sim.machine.dtypes import SIZE
from ..sim.machine.events import Event, MemoryRegion, Region
from ..sim.machine.targets import LANES, Target
from ..sim.machine.work import Kind

MIN_CYCLES = 64
_HALF_FLOATS = ("bfloat16", "float16")


def _in_psum(*regions: Region) -> int:
    return sum(region.allocation.buffer is MemoryRegion.psum for region in regions)


def _innermost_stride(region: Region) -> int:
    """In bytes."""
    for size, stride in zip(reversed(region.shape), reversed(region.strides), strict=True):
        if size > 1:
            return stride
    return SIZE[region.dtype]


def _contiguous(*regions: Region) -> bool:
    return all(_innermost_stride(region) == SIZE[region.dtype] for region in regions)


def _all_of(dtypes: tuple[str, ...], *regions: Region) -> bool:
    return all(region.dtype in dtypes for region in regions)


def _copy_rate(instruction: Event, generation: int) -> float:
    operands = instruction.outputs[0], instruction.inputs[0]
    if generation < 3 or not _all_of(_HALF_FLOATS, *operands):
        return 1
    if instruction.engine == "scalar":
        return 1 / 2 if generation >= 4 and _contiguous(*operands) else 1
    in_psum = _in_psum(*operands)
    if _contiguous(*operands):
        return (1 / 4, 1 / 2, 1)[in_psum]
    return 1 if in_psum else 1 / 2


def _tensor_tensor_rate(instruction: Event, generation: int) -> float:
    operands = *instruction.outputs, *instruction.inputs
    if _in_psum(*instruction.inputs) or (generation >= 3 and _all_of(_HALF_FLOATS, *operands)):
        return 1
    packed = instruction.op in ("add", "subtract", "multiply") and _all_of(("bfloat16",), *operands)
    return 1 if packed and _contiguous(*operands) else 2


def _rate(instruction: Event, generation: int) -> float | None:
    """Cycles for each element of a lane, on the Vector and Scalar engines."""
    out = instruction.outputs[0]
    match instruction.cost.kind:
        case Kind.COPY | Kind.TENSOR_SCALAR:
            return _copy_rate(instruction, generation)
        case Kind.TENSOR_TENSOR:
            return _tensor_tensor_rate(instruction, generation)
        case Kind.SCALAR_TENSOR_TENSOR:
            packed = instruction.op == "subtract, multiply" and _all_of(("bfloat16",), out, *instruction.inputs[:2])
            return 1 if packed and out.elements % 2 == 0 else 2
        case Kind.PREDICATED_COPY:
            return 1 if _in_psum(*instruction.inputs) else 2
        case Kind.REDUCE:
            packed = instruction.op in ("add", "maximum") and _all_of(("bfloat16",), out, *instruction.inputs)
            return 1 / 2 if packed else 1
        case Kind.MEMSET:
            return 1 / 2 if instruction.cost.zero and out.dtype in _HALF_FLOATS else 1
        case Kind.SCAN:
            return 2
        case Kind.RECIPROCAL:
            return 8
        case Kind.SHUFFLE | Kind.TRANSPOSE | Kind.ACTIVATION | Kind.SEARCH:
            return 1
    return None


def _tensor_engine_cycles(instruction: Event, generation: int) -> float:
    out, data = instruction.outputs[0], instruction.inputs[0]
    streamed = max(min(MIN_CYCLES, out.lanes), out.elements)
    if data.dtype != "float32":
        return streamed
    halved = instruction.cost.onezero if instruction.cost.kind is Kind.MATMUL else generation >= 3
    return streamed * (2 if halved else 4)


def cycles(instruction: Event, generation: int) -> float | None:
    """Cycles of the instruction's own engine; None where AWS has published no cost."""
    if instruction.engine == "tensor":
        return max(MIN_CYCLES, _tensor_engine_cycles(instruction, generation))
    if instruction.engine == "gpsimd":
        published = instruction.cost.kind in (Kind.IOTA, Kind.AFFINE_SELECT)
        return 150 + instruction.outputs[0].elements if published else None
    rate = _rate(instruction, generation)
    if rate is None:
        return None
    if generation == 2 and any(abs(_innermost_stride(each)) > 16 for each in instruction.inputs + instruction.outputs):
        rate *= 2  # Trn1's memories stream at half their rate
    streamed = (instruction.inputs or instruction.outputs)[0].elements
    reads_out_sums = instruction.cost.kind is Kind.ACTIVATION and len(instruction.outputs) > 1
    return max(MIN_CYCLES, rate * streamed) + MIN_CYCLES * reads_out_sums


def dma_ns(dma: Event, target: Target) -> float:
    """How long a transfer holds the queue. One DMA engine serves 8 lanes; within HBM, all sixteen can."""
    sides = dma.outputs[0], dma.inputs[0]
    size = max(side.lanes * side.elements * SIZE[side.dtype] for side in sides)
    lanes = next((side.lanes for side in sides if side.allocation.on_chip), LANES)
    return size / (target.dma_bytes_per_ns * math.ceil(lanes / 8))
