"""``nki.jit``'s options, and the number of cores. Options steer AWS's compiler only, so they are just checked."""

import difflib
import os
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from ....chips import TARGET_VARIABLE, Target
from ..errors import Rule, refuse, warn

CORES_VARIABLE = "NEURON_LOGICAL_NC_CONFIG"

AddressRotation = Enum("AddressRotation", {"AUTO": "auto", "ENABLE": "enable", "DISABLE": "disable"})


class Allocation(Enum):
    COLORING = auto()
    LINEAR = auto()


class AllocationMode(Enum):
    RING = auto()
    FAST = auto()
    MAX_REUSE = auto()


class OptLevel(Enum):
    O0 = auto()
    O1 = auto()
    O2 = auto()


class SchedulingHeuristic(Enum):
    ASAP = auto()
    CRITICAL_PATH = auto()
    DMA_PREFETCH = auto()
    TRIVIAL = auto()


@dataclass(frozen=True, kw_only=True)
class CompileConfig:
    """How AWS's compiler allocates, schedules and optimises a kernel. Here None stands for AWS's default."""

    address_rotation: AddressRotation | None = None
    allocation: Allocation | None = None
    barrier_check: bool | None = None
    dead_code_elim: bool | None = None
    dma_copy_elim: bool | None = None
    element_widening: bool | None = None
    engine_balancing: bool | None = None
    experimental_allocation_mode: AllocationMode | None = None
    experimental_hbm_allocation_mode: AllocationMode | None = None
    experimental_psum_allocation_mode: AllocationMode | None = None
    experimental_sbuf_allocation_mode: AllocationMode | None = None
    experimental_scheduling_heuristic: SchedulingHeuristic | None = None
    nki_alloc_fallback: bool | None = None
    non_ssa_legalization: bool | None = None
    opt_level: OptLevel | None = None
    prefetch_auto: bool | None = None
    register_load_reuse: bool | None = None
    remove_overwritten_writes: bool | None = None
    remove_unused_instructions: bool | None = None
    sbuf_allocation_fallback: object = None
    scheduling: bool | None = None
    split_reused_buffers: bool | None = None
    tensor_copy_elim: bool | None = None

    def __post_init__(self) -> None:
        """Raise the errors that AWS documents."""
        for name, kind in CompileConfig.__annotations__.items():
            if kind != bool | None and not isinstance(getattr(self, name), kind):
                raise TypeError(f"{name} must be an nki.compiler.{kind.__args__[0].__name__} or None")
        if self.scheduling and self.allocation is not Allocation.LINEAR:
            raise ValueError("scheduling=True needs allocation=Allocation.LINEAR")


@dataclass(frozen=True, kw_only=True)
class SpecializationConfig:
    allow_nested_config_override: bool | None = None


_CONFIGS = {"compile_config": CompileConfig, "specialization_config": SpecializationConfig}
_IGNORED = ("mode", "debug_kernel", "show_compiler_tb", "experimental_flags")  # AWS's own library passes these


def check_jit_options(options: dict[str, Any]) -> None:
    for name, value in options.items():
        if name in _CONFIGS:
            if not isinstance(value, _CONFIGS[name] | None):
                refuse(Rule.ARGUMENT, f"{name} is {value!r}", f"pass an nki.compiler.{_CONFIGS[name].__name__}")
        elif name == "platform_target":
            way_out = f"leave it out, and set {TARGET_VARIABLE} or pass target= to nkilib_ext.simulate"
            warn(Rule.NAME, "platform_target= was removed from NKI, and does not choose the target", way_out)
        elif name not in _IGNORED:
            close = difflib.get_close_matches(name, [*_CONFIGS, *_IGNORED], n=1)
            way_out = f"did you mean {close[0]}=?" if close else "leave it out"
            warn(Rule.NAME, f"the option {name}= is not in AWS's pages, and is ignored", way_out)


def configured_cores(target: Target) -> int | None:
    """2 if the environment asks for two cores and the target can pair them, else None. ``kernel[n]`` overrides it."""
    value = os.environ.get(CORES_VARIABLE) or "1"
    if value not in ("1", "2"):
        raise ValueError(f"{CORES_VARIABLE} must be 1 or 2, got {value!r}")
    return 2 if value == "2" and target.generation >= 3 else None
