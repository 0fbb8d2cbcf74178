"""The chips that can be simulated, with AWS's published capacities and rates."""

import os
from dataclasses import dataclass

TARGET_VARIABLE = "NEURON_PLATFORM_TARGET_OVERRIDE"
LANES = 128
QUADRANT = 32
PSUM_BANK_BYTES = 2048
PSUM_BYTES = 8 * PSUM_BANK_BYTES
_RESERVED_SBUF_BYTES = 16 * 1024 + 8  # reported for Trn2, assumed for the others


@dataclass(frozen=True)
class Target:
    name: str
    generation: int
    physical_sbuf_bytes: int  # a lane
    gigahertz: dict[str, float]
    dma_bytes_per_ns: int  # of each of the 16 DMA engines

    @property
    def sbuf_bytes(self) -> int:
        """What a kernel may use of each lane."""
        return self.physical_sbuf_bytes - _RESERVED_SBUF_BYTES


TRN1 = Target("trn1", 2, 192 * 1024, {"tensor": 2.8, "vector": 1.12, "scalar": 1.4, "gpsimd": 1.4}, 17)
TRN2 = Target("trn2", 3, 224 * 1024, {"tensor": 2.4, "vector": 0.96, "scalar": 1.2, "gpsimd": 1.2}, 23)
TRN3 = Target("trn3", 4, 256 * 1024, {"tensor": 2.4, "vector": 1.2, "scalar": 1.2, "gpsimd": 1.2}, 33)
TARGETS = {"trn1": TRN1, "inf2": TRN1, "gen2": TRN1, "trn2": TRN2, "gen3": TRN2, "trn3": TRN3, "gen4": TRN3}


def find_target(name: str | None) -> Target:
    """The target of that name; without one, the environment's; failing that, Trn2."""
    origin = "target"
    if name is None:
        name, origin = os.environ.get(TARGET_VARIABLE) or "trn2", TARGET_VARIABLE
    if not isinstance(name, str) or name not in TARGETS:
        raise ValueError(f"{origin} must be one of {', '.join(TARGETS)}, got {name!r}")
    return TARGETS[name]
