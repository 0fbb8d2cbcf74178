"""What each chip has and what it costs, with sources. The routes, the simulator and the profiler all read this."""

import os
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

from .prices import SPEEDS, Basis, Figure, Form, Kind, Line, Price, Row, Source, Table, Term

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
    PARALLEL_ACCESS = 3, "engines that use one memory at the same time"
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


@dataclass(frozen=True, eq=False)
class Target:
    """One chip."""

    name: str
    aliases: tuple[str, ...]  # among them the name of its ``nisa.nc_version``
    generation: int  # what nisa.get_nc_version reports; rules ask `has` instead
    physical_sbuf_bytes: int  # a lane
    gigahertz: dict[str, float]
    dma_bytes_per_ns: int  # of each of the 16 DMA engines
    prices: Table

    @property
    def sbuf_bytes(self) -> int:
        """What a kernel may use of each lane."""
        return self.physical_sbuf_bytes - _RESERVED_SBUF_BYTES

    def has(self, feature: Feature) -> bool:
        return self.generation >= feature.since

    @cached_property
    def cautious_prices(self) -> Table:
        """Every doubt settled against the kernel. Trn2 is the best measured, so no guess may beat its prices."""
        cautious = _TRN2.with_assumptions_doubled()
        return cautious if self.prices is _TRN2 else _no_faster_than(self.prices, cautious)


VOYAGER = Source(Basis.MEASURED, "voyager-compiler")
NEFF_DOC = Source(Basis.MEASURED, "neuron-neff-doc")
BOTH = Source(Basis.MEASURED, "voyager-compiler, neuron-neff-doc")
ENGINESMITH = Source(Basis.MEASURED, "enginesmith")
VLLM_NEURON = Source(Basis.MEASURED, "vllm-neuron")
INFERENCE_X = Source(Basis.MEASURED, "InferenceX")
TRN3_BENCH = Source(Basis.MEASURED, "trn3-bench")
AWS_REFERENCE = Source(Basis.AWS, "API reference")
AWS_GUIDE = Source(Basis.AWS, "guides")
SCALED = Source(Basis.ASSUMED, "Trn2's, scaled by the clocks")
AS_ON_TRN2 = Source(Basis.ASSUMED, "as on Trn2")

_OVERLAP_NS = 83  # of consecutive Vector or Scalar instructions (neuron-neff-doc)
_MASK_LOAD_NS = 26  # a shuffle overlaps nothing, and its successor's mask has to be loaded (neuron-neff-doc)


_TRN1_CLOCKS = {"tensor": 2.8, "vector": 1.12, "scalar": 1.4, "gpsimd": 1.4}  # in gigahertz
_TRN2_CLOCKS = {"tensor": 2.4, "vector": 0.96, "scalar": 1.2, "gpsimd": 1.2}
_TRN3_CLOCKS = {"tensor": 2.4, "vector": 1.2, "scalar": 1.2, "gpsimd": 1.2}


def _assumed(like: str) -> Source:
    return Source(Basis.ASSUMED, like)


def _pipelined(start: float, each: float, source: Source) -> Price:
    return Price(Line(start, each), Line(start - _OVERLAP_NS, each), source)


def _blocking(start: float, each: float, source: Source) -> Price:
    return Price(Line(start, each), Line(start, each), source)


def _matmul(cycles: float, latency: float, source: Source) -> Price:
    """The engine runs at half speed until it is warm. A lone result takes that long, and ``latency`` more."""
    each = cycles / _TRN2_CLOCKS["tensor"]
    return Price(Line(latency, 2 * each), Line(0, each), source, cold_hold=Line(0, 2 * each))


_ONE_A_CYCLE = _pipelined(155, 1.04, _assumed("one element a cycle, as a reduction"))
_GPSIMD_ARITHMETIC = _blocking(177, 2.137, _assumed("as its float32 tensor_tensor"))
_GPSIMD_STREAM = _blocking(177, 0.85, _assumed("as affine_select"))
_GPSIMD_LOOKUP = _blocking(177, 3.33, _assumed("four cycles an element, as topk"))

_TRN2_ROWS = {
    Row(Kind.SHUFFLE, "vector"): Price(Line(143, 1.05), Line(143 + _MASK_LOAD_NS, 1.05), BOTH),
    Row(Kind.COPY, "vector"): _pipelined(156, 1.05, VOYAGER),
    Row(Kind.COPY, "vector", Form.SBUF): _pipelined(154, 0.53, VOYAGER),
    Row(Kind.COPY, "vector", Form.WIDENING): _pipelined(153, 0.80, VOYAGER),
    Row(Kind.COPY, "vector", Form.HALF): _pipelined(156, 0.27, VOYAGER),
    Row(Kind.COPY, "vector", Form.HALF_INDIRECT): _pipelined(156, 0.53, AWS_GUIDE),
    Row(Kind.TENSOR_SCALAR, "vector"): _pipelined(156, 1.05, AWS_REFERENCE),
    Row(Kind.TENSOR_SCALAR, "vector", Form.SBUF): _pipelined(154, 0.53, VOYAGER),
    Row(Kind.TENSOR_SCALAR, "vector", Form.HALF): _pipelined(156, 0.27, AWS_GUIDE),
    Row(Kind.TENSOR_SCALAR, "vector", Form.HALF_INDIRECT): _pipelined(156, 0.53, AWS_GUIDE),
    Row(Kind.TENSOR_TENSOR, "vector"): _pipelined(157, 1.02, BOTH),
    Row(Kind.TENSOR_TENSOR, "vector", Form.HALF): _pipelined(161, 0.52, VOYAGER),
    Row(Kind.SCALAR_TENSOR_TENSOR, "vector"): _ONE_A_CYCLE,
    Row(Kind.PREDICATED_COPY, "vector"): _ONE_A_CYCLE,
    Row(Kind.PREDICATED_COPY, "vector", Form.NUMBER): _pipelined(156, 1.11, VOYAGER),
    Row(Kind.SELECT, "vector"): _pipelined(155, 1.04, AWS_REFERENCE),
    Row(Kind.REDUCE, "vector"): _pipelined(153, 1.04, VOYAGER),
    Row(Kind.SCAN, "vector"): _pipelined(158, 2.083, VOYAGER),
    Row(Kind.RECIPROCAL, "vector"): _pipelined(152, 6.25, VOYAGER),
    Row(Kind.SEARCH, "vector"): _pipelined(170, 1.04, VLLM_NEURON),
    Row(Kind.STATISTICS, "vector"): _pipelined(155, 1.04, AWS_REFERENCE),
    Row(Kind.MERGED_STATISTICS, "vector"): _pipelined(155, 4.51, AWS_REFERENCE),
    Row(Kind.EXPONENTIAL, "vector"): _ONE_A_CYCLE,
    Row(Kind.MEMSET, "vector"): _blocking(57, 0.83, VOYAGER),
    # Measured at 32 columns alone. The slope is AWS's, of one cycle a column.
    Row(Kind.TRANSPOSE, "vector"): Price(Line(199.72, 1.04), Line(59.72, 1.04), VOYAGER),
    Row(Kind.COPY, "scalar"): _pipelined(189, 0.84, VOYAGER),
    Row(Kind.COPY, "scalar", Form.PSUM): _pipelined(167, 0.84, VOYAGER),
    Row(Kind.TENSOR_SCALAR, "scalar"): _pipelined(205, 0.83, AWS_REFERENCE),
    Row(Kind.ACTIVATION, "scalar"): _pipelined(205, 0.83, BOTH),
    Row(Kind.MATMUL, "tensor"): _matmul(cycles=1, latency=203, source=VOYAGER),
    Row(Kind.MATMUL, "tensor", Form.FLOAT32): _matmul(cycles=4, latency=381, source=VOYAGER),
    Row(Kind.MATMUL, "tensor", Form.FLOAT32_ONEZERO): _matmul(cycles=2, latency=381, source=AWS_REFERENCE),
    Row(Kind.MATMUL, "tensor", Form.FLOAT32_SHORT): Price(Line(381, 4.656), Line(0, 3.334), VOYAGER),
    Row(Kind.MATMUL, "tensor", Form.FLOAT32_SHORT_ONEZERO): Price(Line(381, 2.328), Line(0, 1.667), AWS_REFERENCE),
    Row(Kind.TRANSPOSE, "tensor"): _matmul(cycles=1, latency=203, source=AWS_REFERENCE),
    # Measured at 128 x 128 alone: a result after 479 ns, and a hold of 168, or 213 when cold. AWS's rate gives 107.
    Row(Kind.TRANSPOSE, "tensor", Form.FLOAT32): Price(
        result=Line(203, (479 - 203) / 128), hold=Line(0, 168 / 128), cold_hold=Line(0, 213 / 128), source=VOYAGER
    ),
    Row(Kind.AFFINE_SELECT, "gpsimd"): _blocking(177, 0.85, VOYAGER),
    Row(Kind.IOTA, "gpsimd"): _blocking(125, 0.833, AWS_REFERENCE),
    Row(Kind.TENSOR_TENSOR, "gpsimd"): _GPSIMD_ARITHMETIC,
    Row(Kind.TENSOR_TENSOR, "gpsimd", Form.FLOAT32): _blocking(177, 2.137, NEFF_DOC),
    Row(Kind.TENSOR_SCALAR, "gpsimd"): _GPSIMD_ARITHMETIC,
    Row(Kind.ACTIVATION, "gpsimd"): _GPSIMD_ARITHMETIC,
    Row(Kind.COPY, "gpsimd"): _GPSIMD_STREAM,
    Row(Kind.MEMSET, "gpsimd"): _GPSIMD_STREAM,
    Row(Kind.GATHER, "gpsimd"): _GPSIMD_LOOKUP,
    Row(Kind.NONZERO, "gpsimd"): _GPSIMD_LOOKUP,
    Row(Kind.PARTITION_REDUCE, "gpsimd"): _blocking(177, 13.33, _assumed("a cycle for each of a processor's 16 lanes")),
    # AWS gives "4n + k cycles per partition". With n for all 16 lanes of a group, one instruction of its chunked_topk
    # would take longer than the whole kernel was measured to. The "elements" here are the cycles.
    Row(Kind.TOPK, "gpsimd"): _blocking(125, 0.833, _assumed("AWS's formula, read as for one lane")),
    Row(Kind.REGISTER, "sync"): _blocking(100, 0, _assumed("as a sequencer's write to a register")),
    Row(Kind.BARRIER, "gpsimd"): _blocking(275, 0, _assumed("as on Trn3")),
}

_TRN2_TERMS = {
    Term.LAUNCH: Figure(9400, VOYAGER),
    Term.HANDOFF: Figure(35, NEFF_DOC),
    Term.TABLE_LOAD: Figure(1283, BOTH),
    Term.VECTOR_LANE_OPERAND: Figure(65, NEFF_DOC),
    Term.SCALAR_LANE_OPERAND: Figure(91, BOTH),
    Term.VECTOR_READ_OUT: Figure(67, AWS_REFERENCE),
    Term.SCALAR_READ_OUT: Figure(293, NEFF_DOC),
    Term.QUADRANT_CHANGE: Figure(141, VOYAGER),
    Term.WIDE_STRIDE_FACTOR: Figure(2, VOYAGER),
    Term.VECTOR_WIDE_STRIDE_FACTOR: Figure(1, _assumed("no slower, as nobody has timed it")),
    Term.WARM_UP: Figure(6800, ENGINESMITH),
    Term.DMA_ISSUE: Figure(600, BOTH),
    Term.DMA_ISSUE_STATIC: Figure(170, NEFF_DOC),
    Term.DMA_ISSUE_SOFTWARE: Figure(560, NEFF_DOC),
    Term.DMA_ISSUE_SOFTWARE_EACH: Figure(0.75, NEFF_DOC),
    Term.GPSIMD_WAKE_UP: Figure(550, NEFF_DOC),
    Term.DMA_ISSUE_TRANSPOSE: Figure(1317, NEFF_DOC),
    Term.DMA_RUN_TIME_ADDRESS: Figure(650, ENGINESMITH),
    Term.DESCRIPTOR: Figure(6, NEFF_DOC),
    Term.SHORTEST_DESCRIPTOR: Figure(12, NEFF_DOC),
    Term.TINY_LOAD: Figure(3.6, NEFF_DOC),
    Term.TINY_STORE: Figure(26, NEFF_DOC),
    Term.SMALL_STORE: Figure(11, NEFF_DOC),
    Term.LOAD_RATE: Figure(23, AWS_GUIDE),
    Term.STORE_RATE: Figure(23, AWS_GUIDE),
    Term.SBUF_RATE: Figure(23, _assumed("as to and from HBM")),
    Term.HBM_RATE: Figure(23 / 2, _assumed("half of a load's, about as on Trn3")),
    Term.TWO_CORE_SHARE: Figure(657 / (2 * 16 * 23), ENGINESMITH),  # together they stream at most 657 GB/s
    Term.TRANSPOSING_LOAD_SHARE: Figure(0.9, AWS_GUIDE),
    Term.TRANSPOSING_SBUF_SHARE: Figure(0.5, AWS_GUIDE),
    # Each is the measured time of a small DMA, less what this table charges for its transfer.
    Term.LOAD_LATENCY: Figure(1300, BOTH),
    Term.STORE_LATENCY: Figure(1080, BOTH),
    Term.SBUF_LATENCY: Figure(1100, NEFF_DOC),
    Term.EXCHANGE_LATENCY: Figure(1300, _assumed("as a load")),
    Term.COLLECTIVE_LATENCY: Figure(7200, _assumed("as an all-reduce of 64 ranks in trn3-bench")),
    Term.COLLECTIVE_RATE: Figure(223, _assumed("as an all-reduce of 64 ranks in trn3-bench")),
}

_TRN2 = Table(_TRN2_ROWS, _TRN2_TERMS)


def _scaled_from_trn2(clocks: dict[str, float], dma_bytes_per_ns: int) -> Table:
    """Trn2's prices, as the same numbers of cycles on another target's clocks."""
    rows = {
        row: price.times(_TRN2_CLOCKS.get(row.engine, 1) / clocks.get(row.engine, 1), SCALED)
        for row, price in _TRN2_ROWS.items()
    }
    terms = {term: Figure(figure.value, AS_ON_TRN2) for term, figure in _TRN2_TERMS.items()}
    for term in (Term.VECTOR_LANE_OPERAND, Term.VECTOR_READ_OUT, Term.QUADRANT_CHANGE):
        terms[term] = Figure(_TRN2[term] * _TRN2_CLOCKS["vector"] / clocks["vector"], SCALED)
    terms[Term.LOAD_RATE] = terms[Term.STORE_RATE] = Figure(dma_bytes_per_ns, AWS_GUIDE)
    terms[Term.SBUF_RATE] = Figure(dma_bytes_per_ns, _TRN2_TERMS[Term.SBUF_RATE].source)
    terms[Term.HBM_RATE] = Figure(dma_bytes_per_ns / 2, _TRN2_TERMS[Term.HBM_RATE].source)
    return Table(rows, terms)


def _trn3() -> Table:
    """Trn2's prices scaled, but for what AWS's guide says is faster and the few that have been measured."""
    table = _scaled_from_trn2(_TRN3_CLOCKS, 33)
    rows, terms = table.rows, table.terms
    rows[Row(Kind.COPY, "vector", Form.PSUM)] = Price(Line(106, 0.833), Line(13, 0.833), INFERENCE_X)
    scalar_copy = Price(Line(115, 0.833), Line(7, 0.833), INFERENCE_X)
    rows[Row(Kind.COPY, "scalar", Form.PSUM)] = scalar_copy
    for kind in (Kind.COPY, Kind.TENSOR_SCALAR):
        rows[Row(kind, "scalar")] = scalar_copy._replace(source=_assumed("as its copy from PSUM"))
        rows[Row(kind, "scalar", Form.HALF)] = Price(Line(115, 0.417), Line(7, 0.417), AWS_GUIDE)
    # Of these two, only the hold was measured. The result is taken to follow it as late as that of the engine's copy.
    rows[Row(Kind.ACTIVATION, "scalar")] = Price(Line(126, 0.833), Line(18, 0.833), INFERENCE_X)
    rows[Row(Kind.EXPONENTIAL, "vector")] = Price(Line(114, 0.417, 140), Line(21, 0.417, 47), INFERENCE_X)
    rows[Row(Kind.BARRIER, "gpsimd")] = _blocking(275, 0, INFERENCE_X)
    for form in (Form.PLAIN, Form.FLOAT32):  # two transposes can run at once
        alone = rows[Row(Kind.TRANSPOSE, "tensor", form)]
        halved = alone.times(1 / 2, AWS_GUIDE)
        rows[Row(Kind.TRANSPOSE, "tensor", form)] = halved._replace(result=alone.result)
    measured = {
        Term.SCALAR_LANE_OPERAND: 1,
        Term.DMA_ISSUE: 165,
        Term.DMA_ISSUE_STATIC: 120,
        Term.DMA_ISSUE_SOFTWARE: 594,
        Term.DESCRIPTOR: 3.4,
        Term.LOAD_RATE: 38.3,
        Term.STORE_RATE: 38.3,
        Term.LOAD_LATENCY: 590,  # each is half of a store and a load in a row
        Term.STORE_LATENCY: 590,
    }
    terms.update({term: Figure(value, INFERENCE_X) for term, value in measured.items()})
    terms[Term.TWO_CORE_SHARE] = Figure(1, TRN3_BENCH)
    terms[Term.SBUF_LATENCY] = Figure(590, _assumed("as a load"))
    terms[Term.HBM_RATE] = Figure(15.6, TRN3_BENCH)
    return table


# Cycles for each element of a lane, by AWS's formulas
_TRN1_CYCLES = {
    Row(Kind.SHUFFLE, "vector"): 1,
    Row(Kind.COPY, "vector"): 1,
    Row(Kind.TENSOR_SCALAR, "vector"): 1,
    Row(Kind.TENSOR_TENSOR, "vector"): 2,
    Row(Kind.TENSOR_TENSOR, "vector", Form.PSUM): 1,
    Row(Kind.TENSOR_TENSOR, "vector", Form.PAIRED): 1,
    Row(Kind.SCALAR_TENSOR_TENSOR, "vector"): 2,
    Row(Kind.SCALAR_TENSOR_TENSOR, "vector", Form.PAIRED): 1,
    Row(Kind.PREDICATED_COPY, "vector"): 2,
    Row(Kind.PREDICATED_COPY, "vector", Form.PSUM): 1,
    Row(Kind.REDUCE, "vector"): 1,
    Row(Kind.REDUCE, "vector", Form.PAIRED): 1 / 2,
    Row(Kind.SCAN, "vector"): 2,
    Row(Kind.RECIPROCAL, "vector"): 8,
    Row(Kind.SEARCH, "vector"): 1,
    Row(Kind.MEMSET, "vector"): 1,
    Row(Kind.MEMSET, "vector", Form.PAIRED): 1 / 2,
    Row(Kind.TRANSPOSE, "vector"): 1,
    Row(Kind.COPY, "scalar"): 1,
    Row(Kind.TENSOR_SCALAR, "scalar"): 1,
    Row(Kind.ACTIVATION, "scalar"): 1,
}
_FEWEST_CYCLES = 64
_DEPENDENCY_CYCLES = 100  # what AWS adds before a result can be read


def _trn1() -> Table:
    scaled = _scaled_from_trn2(_TRN1_CLOCKS, 17)
    published = {(row.kind, row.engine) for row in _TRN1_CYCLES}
    rows = {row: price for row, price in scaled.rows.items() if (row.kind, row.engine) not in published}
    for row, cycles in _TRN1_CYCLES.items():
        hold = Line(0, cycles, _FEWEST_CYCLES).times(1 / _TRN1_CLOCKS[row.engine])
        rows[row] = Price(hold.plus(_DEPENDENCY_CYCLES / _TRN1_CLOCKS[row.engine]), hold, AWS_REFERENCE)
    # AWS's formula ignores how many lanes are contracted, and Trn1 has no faster mode for transposes.
    for form in (Form.FLOAT32_SHORT, Form.FLOAT32_SHORT_ONEZERO):
        del rows[Row(Kind.MATMUL, "tensor", form)]
    rows[Row(Kind.TRANSPOSE, "tensor", Form.FLOAT32)] = rows[Row(Kind.MATMUL, "tensor", Form.FLOAT32)]
    for row, price in rows.items():
        if row.engine == "tensor" or row.kind is Kind.IOTA:
            rows[row] = price._replace(source=AWS_REFERENCE)
    rows[Row(Kind.AFFINE_SELECT, "gpsimd")] = rows[Row(Kind.IOTA, "gpsimd")]
    unlisted = (Term.HANDOFF, Term.VECTOR_LANE_OPERAND, Term.SCALAR_LANE_OPERAND, Term.QUADRANT_CHANGE, Term.WARM_UP)
    terms = scaled.terms | dict.fromkeys(unlisted, Figure(0, AWS_REFERENCE))
    terms[Term.SCALAR_READ_OUT] = Figure(_FEWEST_CYCLES / _TRN1_CLOCKS["scalar"], AWS_REFERENCE)
    terms[Term.WIDE_STRIDE_FACTOR] = terms[Term.VECTOR_WIDE_STRIDE_FACTOR] = Figure(2, AWS_GUIDE)
    terms[Term.LOAD_LATENCY] = Figure(1300, AWS_GUIDE)
    return Table(rows, terms)


def _no_faster_than(table: Table, other: Table) -> Table:
    """Each price that is not measured, made at least as slow as its like in ``other``."""

    def slower(first: Line, second: Line) -> Line:
        return Line(*map(max, first, second))

    rows, terms = dict(table.rows), dict(table.terms)
    for row, price in rows.items():
        if price.source.basis is not Basis.MEASURED:
            like = other.price(row.kind, row.engine, (row.form,))
            rows[row] = price._replace(
                result=slower(price.result, like.result),
                hold=slower(price.hold, like.hold),
                cold_hold=slower(price.cold_hold, like.cold_hold),
            )
    for term, (value, source) in terms.items():
        if source.basis is not Basis.MEASURED:
            terms[term] = Figure((min if term in SPEEDS else max)(value, other[term]), source)
    return Table(rows, terms, cautious=True)


TRN1 = Target("trn1", ("inf2", "gen2"), 2, 192 * 1024, _TRN1_CLOCKS, 17, _trn1())
TRN2 = Target("trn2", ("gen3",), 3, 224 * 1024, _TRN2_CLOCKS, 23, _TRN2)
TRN3 = Target("trn3", ("gen4",), 4, 256 * 1024, _TRN3_CLOCKS, 33, _trn3())
CHIPS = (TRN1, TRN2, TRN3)
TARGETS = {name: chip for chip in CHIPS for name in (chip.name, *chip.aliases)}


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
