"""What the benchmark keeps of a run. A sweep makes thousands, and their traces would fill the memory."""

from typing import NamedTuple

from nkilib_ext.catalog.pricing import Price
from nkilib_ext.profiler.floor import floor_facts

from .tables import microseconds

FLOOR_HEADINGS = ["Floor", "Set by", "HBM alone"]


class Times(NamedTuple):
    """In nanoseconds."""

    instructions: int
    plain: float
    in_order: float
    cautious: float

    @staticmethod
    def of(price: Price) -> "Times":
        return Times(len(price.instructions), price.plain, price.in_order, price.cautious)

    @property
    def both(self) -> tuple[float, float]:
        return self.plain, self.cautious


class Floor(NamedTuple):
    """As in the profiler's report, in nanoseconds."""

    least: float
    set_by: str
    hbm: float

    @staticmethod
    def of(price: Price) -> "Floor":
        floor = floor_facts(price.instructions, price.timing)["floor"]
        return Floor(floor["ns"], "HBM" if floor["hbm_ns"] >= floor["engine_ns"] else floor["engine"], floor["hbm_ns"])

    def cells(self) -> list[str]:
        return [microseconds(self.least), self.set_by, microseconds(self.hbm)]
