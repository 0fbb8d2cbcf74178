"""The modelled cost of one call, or of its baseline: its own instructions alone, on tiles already in SBUF."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..profiler.schedule import Schedule, schedule
from ..sim.machine.dtypes import STORAGE, Array
from ..sim.machine.events import KEEP, Event
from ..sim.machine.launch import launch
from ..sim.machine.options import Options
from ..sim.machine.targets import LANES
from .baselines import call_baseline
from .calls import WITH_LANES, Call, call_primitive
from .expectations import expected

_FIXED_MOVES = ("permute", "shuffle_xor", "shuffle_up", "shuffle_down", "rotate", "flip", "copy_lanes")
# For the others on a whole tile: the baseline, and whether it is written for floats alone
_BASELINES = {
    **dict.fromkeys(("stream_shuffle_broadcast", "broadcast"), ("four shuffles", False)),
    **dict.fromkeys(("reduce", "all_reduce", "vote_any", "vote_all"), ("plain butterfly", False)),
    **dict.fromkeys(("inclusive_scan", "exclusive_scan"), ("plain ladder", True)),
    **dict.fromkeys(("argmax", "argmin", "topk"), ("two butterflies", True)),
    **dict.fromkeys(("where", "branch"), ("plain select", True)),
    "broadcast_column": ("transposed row", False),
    "ballot": ("shifted bits", False),
    "lane_id": ("iota", False),
}


@dataclass
class Price:
    instructions: list[Event]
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
    trace = launch(kernel, args, {}, Options(target, record=True))[1]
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
    if call.name in _FIXED_MOVES or (call.name == "broadcast" and not whole):
        return ["shuffle per pair"]
    name, needs_floats = _BASELINES[call.name]
    floats = dtype in ("float32", "bfloat16", "float16")
    if not whole or (needs_floats and not floats) or (name == "plain ladder" and call.op != "add"):
        return []
    return [name, "ones matmul"] if call.name.endswith("reduce") and call.op == "add" and floats else [name]


def moved_lanes(call: Call, lanes: int) -> tuple[int, ...]:
    """A fixed move as its list of source lanes, padded to a whole tile."""
    without_fill = replace(call, fill=None)
    numbers = np.arange(lanes).reshape(-1, 1)
    sources = expected(without_fill, numbers, blank_dst(call, numbers) + KEEP)[0][:, 0].tolist()
    return (*sources, *[KEEP] * (LANES - len(sources)))


def price_baseline(name: str, call: Call, shape: tuple[int, ...], dtype: str, target: str | None = None) -> Price:
    lanes = moved_lanes(call, shape[0]) if name == "shuffle per pair" else ()
    src = np.zeros((LANES, int(np.prod(shape[1:]))), STORAGE[dtype])
    dst = np.zeros_like(src)
    if call.name in ("broadcast_column", "ballot", *WITH_LANES):
        dst = blank_dst(replace(call, partitions=None), src)
    return price_kernel(call_baseline, (src, dst, name, call, lanes), target)
