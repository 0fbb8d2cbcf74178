"""What a price table holds. The tables themselves are in ``chips.py``. All times are in nanoseconds."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple


class Kind(Enum):
    """The kinds of work that instructions do. A table has a price for each kind, and knows no instruction by name."""

    COPY = auto()
    SHUFFLE = auto()
    MEMSET = auto()
    IOTA = auto()
    TENSOR_SCALAR = auto()
    TENSOR_TENSOR = auto()
    SCALAR_TENSOR_TENSOR = auto()
    PREDICATED_COPY = auto()
    SELECT = auto()  # by a predicate or a range, on the Vector Engine
    AFFINE_SELECT = auto()
    REDUCE = auto()
    PARTITION_REDUCE = auto()
    SCAN = auto()  # along a lane
    RECIPROCAL = auto()
    ACTIVATION = auto()
    SEARCH = auto()  # for the eight largest elements of a lane, or for their places
    STATISTICS = auto()  # means and variances along a lane
    MERGED_STATISTICS = auto()  # those of several parts of a lane, made into one
    EXPONENTIAL = auto()  # on the Vector Engine
    GATHER = auto()  # by indices, on GpSimd
    NONZERO = auto()  # GpSimd looks along a lane for flagged elements or for boundaries
    TOPK = auto()
    MATMUL = auto()
    TRANSPOSE = auto()
    REGISTER = auto()  # a sequencer loads, stores or computes one integer
    BARRIER = auto()  # between cores; its input is the tensor that they share
    # The DMA engines do the rest. The source is the first input that is not an index.
    DMA = auto()
    DMA_TRANSPOSE = auto()
    DMA_COMPUTE = auto()  # each source is moved once
    EXCHANGE = auto()  # with the other core
    COLLECTIVE = auto()  # with other chips


class Basis(Enum):
    MEASURED = "measured"
    AWS = "AWS's"
    ASSUMED = "assumed"


class Source(NamedTuple):
    basis: Basis
    origin: str  # who measured or published it, or what it is assumed from


class Form(Enum):
    """What about its operands can give an instruction another price. A table need not tell them all apart."""

    PLAIN = ""
    SBUF = "within SBUF"
    PSUM = "from PSUM"
    HALF = "16-bit, within SBUF"
    HALF_INDIRECT = "16-bit, strided or with one side in PSUM"
    WIDENING = "16-bit to 32-bit, within SBUF"
    PAIRED = "16-bit, in pairs"
    NUMBER = "of a number"
    FLOAT32 = "float32"
    FLOAT32_ONEZERO = "float32, with a onezero hint"
    FLOAT32_SHORT = "float32, over at most 64 lanes"
    FLOAT32_SHORT_ONEZERO = "float32, over at most 64 lanes, with a onezero hint"


class Line(NamedTuple):
    """A time that grows with the elements of a lane."""

    start: float
    each: float = 0
    least: float = 0

    def at(self, elements: float) -> float:
        return max(self.least, self.start + self.each * elements)

    def times(self, factor: float) -> "Line":
        return Line(self.start * factor, self.each * factor, self.least * factor)

    def plus(self, ns: float) -> "Line":
        return Line(self.start + ns, self.each, self.least and self.least + ns)


class Price(NamedTuple):
    result: Line  # from an instruction's start until its result can be read
    hold: Line  # from its start until its engine can start another
    source: Source
    cold_hold: Line = Line(0)  # the least that it holds a Tensor Engine that is still warming up

    def times(self, factor: float, source: Source) -> "Price":
        return Price(self.result.times(factor), self.hold.times(factor), source, self.cold_hold.times(factor))


class Figure(NamedTuple):
    """A price that is a single number."""

    value: float
    source: Source


class Row(NamedTuple):
    kind: Kind
    engine: str
    form: Form = Form.PLAIN


class Term(Enum):
    """The prices that belong to no one instruction. Each value says what the figure means."""

    LAUNCH = "Launching a kernel"
    HANDOFF = "From a result to the start of its reader"
    TABLE_LOAD = "Loading a function table"
    VECTOR_LANE_OPERAND = "Each (P, 1) operand, on the Vector Engine"
    SCALAR_LANE_OPERAND = "Each (P, 1) operand, on the Scalar Engine"
    VECTOR_READ_OUT = "Reading out the Vector Engine's sums"
    SCALAR_READ_OUT = "Reading out the Scalar Engine's sums"
    QUADRANT_CHANGE = "A Vector transpose that changes quadrants holds its engine longer by"
    WIDE_STRIDE_FACTOR = "A wide stride multiplies n by, on the Scalar and Tensor Engines"
    VECTOR_WIDE_STRIDE_FACTOR = "A wide stride multiplies n by, on the Vector and GpSimd Engines"
    WARM_UP = "A cold Tensor Engine runs at half speed for"
    DMA_ISSUE = "Issuing a DMA"
    DMA_ISSUE_STATIC = "Issuing a DMA with static descriptors"
    DMA_ISSUE_SOFTWARE = "Issuing a DMA with descriptors from GpSimd"
    DMA_ISSUE_SOFTWARE_EACH = "Each descriptor from GpSimd adds"
    GPSIMD_WAKE_UP = "An idle GpSimd starts on descriptors after"
    DMA_ISSUE_TRANSPOSE = "Issuing a transposing DMA with descriptors from hardware"
    DMA_RUN_TIME_ADDRESS = "A run-time address adds, with descriptors from hardware"
    DESCRIPTOR = "A descriptor, besides its bytes"
    SHORTEST_DESCRIPTOR = "The shortest descriptor, with its bytes"
    # These three do not overlap between DMA engines.
    TINY_LOAD = "A descriptor that loads under 4 bytes"
    TINY_STORE = "A descriptor that stores under 4 bytes"
    SMALL_STORE = "A descriptor that stores under 32 bytes"
    # In bytes a nanosecond, for each of 16 DMA engines
    LOAD_RATE = "Rate of a load"
    STORE_RATE = "Rate of a store"
    SBUF_RATE = "Rate within SBUF"
    HBM_RATE = "Rate within HBM"
    TWO_CORE_SHARE = "Share of its rate to or from HBM that each of two cores keeps"
    TRANSPOSING_LOAD_SHARE = "Share of its rate that a transposing load keeps"
    TRANSPOSING_SBUF_SHARE = "Share of its rate that a transposing DMA within SBUF keeps"
    # From a DMA's issue to its data, besides the transfer
    LOAD_LATENCY = "Latency of a load"
    STORE_LATENCY = "Latency of a store"
    SBUF_LATENCY = "Latency within SBUF"
    EXCHANGE_LATENCY = "Latency to the other core"
    COLLECTIVE_LATENCY = "A collective, besides its bytes"
    COLLECTIVE_RATE = "Bytes a nanosecond in a collective"


# A larger figure is a slower machine, except for these
SPEEDS = frozenset(term for term in Term if term.name.endswith(("_RATE", "_SHARE")))


@dataclass(frozen=True, eq=False)
class Table:
    """Every price of one target."""

    rows: dict[Row, Price]
    terms: dict[Term, Figure]
    cautious: bool = False  # whether a fast form needs a measurement, or AWS's word, for those very operands

    def __getitem__(self, term: Term) -> float:
        return self.terms[term].value

    def price(self, kind: Kind, engine: str, forms: tuple[Form, ...]) -> Price:
        """The price of the first of ``forms`` that the table tells apart, or else the plain one."""
        for form in (*forms, Form.PLAIN):
            if (price := self.rows.get(Row(kind, engine, form))) is not None:
                return price
        usual = next(price for row, price in self.rows.items() if row.kind is kind and row.form is Form.PLAIN)
        return usual._replace(source=Source(Basis.ASSUMED, "as on the engine that usually does it"))

    def with_assumptions_doubled(self) -> "Table":
        rows = {
            row: price.times(2, price.source) if price.source.basis is Basis.ASSUMED else price
            for row, price in self.rows.items()
        }
        terms = {
            term: Figure(value * (1 / 2 if term in SPEEDS else 2) if source.basis is Basis.ASSUMED else value, source)
            for term, (value, source) in self.terms.items()
        }
        return replace(self, rows=rows, terms=terms, cautious=True)
