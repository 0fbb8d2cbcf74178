"""The modelled cost of one call, or of its baseline: its own instructions alone, on tiles already in SBUF."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..profiler.schedule import Schedule, schedule
from ..sim.dtypes import FLOATS, STORAGE, Array
from ..sim.launch import launch
from ..sim.targets import LANES
from ..sim.trace import KEEP, Instruction
from .baselines import call_baseline
from .calls import Call, call_primitive
from .expectations import expected

_FIXED_MOVES = ("permute", "shuffle_xor", "shuffle_up", "shuffle_down", "rotate", "flip", "copy_lanes")


@dataclass
class Price:
    instructions: list[Instruction]
    timing: Schedule

    @property
    def plain(self) -> float:
        return self.timing.plain.total

    @property
    def cautious(self) -> float:
        return self.timing.cautious.total

    def to_dict(self) -> dict[str, Any]:
        return {
            "instructions": len(self.instructions),
            "modelled_ns": self.plain,
            "cautious_ns": self.cautious,
            "unpriced": self.timing.priced.count(False),
        }


def price_kernel(kernel: Any, args: tuple[Any, ...], target: str | None) -> Price:
    trace = launch(kernel, args, {}, target, record=True)[1]
    own = [instruction for instruction in trace.instructions if instruction.engine != "dma"]
    return Price(own, schedule(own, trace.target))


def blank_dst(call: Call, src: Array) -> Array:
    """Zeros in the shape and dtype of the call's dst. Bad arguments are left for the primitive to name."""
    lanes, free, dtype = call.partitions or len(src), src.shape[1:], src.dtype
    if call.name in ("reduce", "argmax", "argmin"):
        lanes = -(-len(src) // max(call.width or len(src), 1))
    elif call.name in ("permute", "topk"):
        lanes = len(call.lanes) if call.name == "permute" else call.k
    elif call.name == "broadcast_column":
        free = (len(src),)
    if call.name == "ballot":
        dtype = np.dtype(np.uint32)
    elif call.name.endswith(("reduce", "scan")) and call.op in ("add", "multiply") and dtype.kind in "iu":
        dtype = np.dtype(f"{dtype.kind}4")
    return np.zeros((lanes, *free), STORAGE[call.dst_dtype] if call.dst_dtype else dtype)


def price(call: Call, shape: tuple[int, ...], dtype: str, target: str | None = None) -> Price:
    src = np.zeros(shape, STORAGE[dtype])
    return price_kernel(call_primitive, (src, blank_dst(call, src), call), target)


def baselines_for(call: Call, dtype: str) -> list[str]:
    """The hand-written forms that do this call's work on 128 lanes."""
    whole = call.width in (None, LANES) and call.mask is None
    sums_floats = call.op == "add" and dtype in ("float32", "bfloat16", "float16")
    if call.name in _FIXED_MOVES or (call.name == "broadcast" and not whole):
        return ["shuffle per pair"]
    if call.name in ("stream_shuffle_broadcast", "broadcast"):
        return ["four shuffles"]
    if call.name in ("reduce", "all_reduce") and whole:
        return ["plain butterfly", "ones matmul"] if sums_floats else ["plain butterfly"]
    return ["plain ladder"] if call.name.endswith("scan") and whole and call.op == "add" and dtype in FLOATS else []


def moved_lanes(call: Call, lanes: int) -> tuple[int, ...]:
    """A fixed move as its list of source lanes, padded to a whole tile."""
    without_fill = replace(call, fill=None)
    numbers = np.arange(lanes).reshape(-1, 1)
    sources = expected(without_fill, numbers, blank_dst(call, numbers) + KEEP)[0][:, 0].tolist()
    return (*sources, *[KEEP] * (LANES - len(sources)))


def price_baseline(name: str, call: Call, shape: tuple[int, ...], dtype: str, target: str | None = None) -> Price:
    lanes = moved_lanes(call, shape[0]) if name == "shuffle per pair" else ()
    src = np.zeros((LANES, int(np.prod(shape[1:]))), STORAGE[dtype])
    return price_kernel(call_baseline, (src, name, call.op, lanes), target)
