"""The chips that can be simulated, with AWS's published capacities, rates and features."""

import os
from dataclasses import dataclass
from enum import Enum

TARGET_VARIABLE = "NEURON_PLATFORM_TARGET_OVERRIDE"
LANES = 128
QUADRANT = 32
GROUP = 16  # the lanes that each of GpSimd's eight processors serves
PSUM_BANK_BYTES = 2048
PSUM_BANKS = 8
PSUM_BYTES = PSUM_BANKS * PSUM_BANK_BYTES
_RESERVED_SBUF_BYTES = 16 * 1024 + 8  # reported for Trn2, assumed for the others


class Feature(Enum):
    """Something that only later chips can do: the first generation that can, and its name in error messages."""

    SCALAR_ENGINE_COPY = 3, "a plain copy, sum or product on the Scalar Engine"
    CONSTANT_BIAS = 3, "a constant bias"
    BIAS_WITH_ANY_FUNCTION = 3, "a bias with every activation function"
    HARDWARE_DESCRIPTORS = 3, "hardware descriptor generation"
    DMA_TRANSPOSE = 3, "a transposing DMA"
    EXACT_TRANSPOSE = 3, "a bit-exact Tensor Engine transpose"
    EXACT_WORD_COMPARISON = 3, "exact comparison of 32-bit integers"
    PAIRED_CORES = 3, "a barrier or an exchange between cores"
    RANGE_SELECT = 3, "range_select"
    NONZERO_SEARCH = 3, "nonzero_with_count"
    GPSIMD_ACTIVATION = 3, "an activation on GpSimd"
    GPSIMD_REDUCTION = 3, "a reduction along a lane on GpSimd"
    DOUBLE_ROW = 3, "a double-row matmul"
    QUARTER_TILES = 3, "a matmul tile of 32 rows or columns"
    VECTOR_EXPONENTIAL = 4, "exponential"
    TENSOR_INDIRECTION = 4, "a view from .indirect()"
    ACTIVATE2 = 4, "activate2"
    LOG1P = 4, "nl.log1p"
    ABSOLUTE_EXTREMES = 4, "nl.abs_max or nl.abs_min"
    VECTOR_SQUARE_AND_RELU = 4, "nl.square or nl.relu in this instruction"
    DMA_PRIORITY = 4, "a DMA priority"
    WIDE_MATMUL = 4, "a matmul into several PSUM banks"
    BFLOAT16_MATMUL_RESULT = 4, "a bfloat16 matmul result"
    OCP_FLOAT8_MATMUL = 4, "a matmul of float8_e4m3fn"
    ACCUMULATE_ONTO_ANY_DATA = 4, "accumulating onto data that no matmul wrote"

    def __init__(self, since: int, description: str) -> None:
        self.since = since
        self.description = description


@dataclass(frozen=True)
class Target:
    name: str
    generation: int  # what nisa.get_nc_version reports; rules ask `has` instead
    physical_sbuf_bytes: int  # a lane
    gigahertz: dict[str, float]
    dma_bytes_per_ns: int  # of each of the 16 DMA engines

    @property
    def sbuf_bytes(self) -> int:
        """What a kernel may use of each lane."""
        return self.physical_sbuf_bytes - _RESERVED_SBUF_BYTES

    def has(self, feature: Feature) -> bool:
        return self.generation >= feature.since


TRN1 = Target("trn1", 2, 192 * 1024, {"tensor": 2.8, "vector": 1.12, "scalar": 1.4, "gpsimd": 1.4}, 17)
TRN2 = Target("trn2", 3, 224 * 1024, {"tensor": 2.4, "vector": 0.96, "scalar": 1.2, "gpsimd": 1.2}, 23)
TRN3 = Target("trn3", 4, 256 * 1024, {"tensor": 2.4, "vector": 1.2, "scalar": 1.2, "gpsimd": 1.2}, 33)
TARGETS = {"trn1": TRN1, "inf2": TRN1, "gen2": TRN1, "trn2": TRN2, "gen3": TRN2, "trn3": TRN3, "gen4": TRN3}


def first_target_with(feature: Feature) -> Target:
    return next(target for target in TARGETS.values() if target.has(feature))


def find_target(name: str | None) -> Target:
    """The target of that name; without one, the environment's; failing that, Trn2."""
    origin = "target"
    if name is None:
        name, origin = os.environ.get(TARGET_VARIABLE) or "trn2", TARGET_VARIABLE
    if not isinstance(name, str) or name not in TARGETS:
        raise ValueError(f"{origin} must be one of {', '.join(TARGETS)}, got {name!r}")
    return TARGETS[name]
