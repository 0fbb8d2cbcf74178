"""The fixed-size collectives, by which the ranks of ``nki.multi_rank_simulate`` combine their tensors."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import chain
from typing import Any, NamedTuple

from ...prices import Kind
from ..machine.errors import Rule, not_modelled, refuse
from ..machine.regions import MemoryRegion
from ..machine.run import current, warn_or_refuse
from ..machine.tensors.layout import whole, wholes
from ..machine.tensors.objects import NKIObject
from ..machine.tensors.operand import Operand
from ..machine.tensors.tensor import NkiTensor
from ..machine.trace.flows import SENT
from ..machine.turns import CoreId, Parties
from .declarations import SBUF_OR_HBM, Reads, Writes
from .definition import instruction
from .dma import check_priority
from .exchanges import REDUCING_OPERATORS, Payload, joined, reduced, rendezvous
from .operators import Function, operator_name
from .outcome import Outcome
from .rules import SBUF

Tensors = Sequence[NkiTensor]


class rg_partition_op(Enum):
    div = "div"
    mod = "mod"
    bitwise_and = "and"


_PARTITIONS: dict[rg_partition_op, Callable[[int, int], int]] = {
    rg_partition_op.div: int.__floordiv__,
    rg_partition_op.mod: int.__mod__,
    rg_partition_op.bitwise_and: int.__and__,
}


@dataclass(frozen=True)
class ReplicaGroup(NKIObject):
    """Lists of ranks. A collective runs within each list by itself."""

    _lists: Sequence[Sequence[int]]  # AWS's pages give the field no name

    def __post_init__(self, *init_only_fields: Any) -> None:
        if not isinstance(self._lists, Sequence) or not all(isinstance(each, Sequence) for each in self._lists):
            refuse(Rule.ARGUMENT, f"{self._lists!r} is no list of lists of ranks", "write ReplicaGroup([[0, 1]])")
        lists = tuple(wholes(each, "the ranks") for each in self._lists)
        ranks = list(chain.from_iterable(lists))
        if len(set(ranks)) != len(ranks) or min(ranks, default=-1) < 0:
            refuse(Rule.ARGUMENT, f"the rank-lists are {self._lists!r}", "name ranks from 0 up, each at most once")
        object.__setattr__(self, "_lists", lists)

    @staticmethod
    def from_partition_op(world_size: int, op: rg_partition_op, operand: int) -> "ReplicaGroup":
        """The ranks with the same ``op(rank, operand)`` form one list."""
        if op not in _PARTITIONS or whole(operand, "operand") < (op is not rg_partition_op.bitwise_and):
            problem = f"{op!r} with operand {operand} does not partition ranks"
            refuse(Rule.ARGUMENT, problem, "pass a member of rg_partition_op, and a positive operand")
        return _partition(whole(world_size, "world_size"), op, int(operand))


# Every rank asks the same of the same lists. The answers are kept, or the time would grow with the square of the ranks.
@functools.lru_cache
def _partition(world_size: int, op: rg_partition_op, operand: int) -> ReplicaGroup:
    lists = defaultdict(list)
    for rank in range(world_size):
        lists[_PARTITIONS[op](rank, operand)].append(rank)
    return ReplicaGroup(list(lists.values()))


@functools.lru_cache
def _lists_by_rank(lists: Sequence[Sequence[int]]) -> dict[int, Sequence[int]]:
    """In ascending order of rank."""
    return dict(sorted((rank, each) for each in lists for rank in each))


@functools.lru_cache(maxsize=2048)
def _parties(ranks: Sequence[int], program: int) -> Parties:
    return frozenset(CoreId(rank, program) for rank in ranks)


class Plan(NamedTuple):
    """How a rank makes its result from every rank's source. All the ranks of a list must have the same plan."""

    name: str
    operator: str | None = None  # it reduces the sources with this; otherwise it joins them in the order of the list
    scatters: bool = False  # it takes only its own share of each source
    dim: int = 0  # the axis along which sources are shared out and joined
    senders: Sequence[int] | None = None  # for each rank of the list, the one rank whose source it takes


def my_list(replica_group: object) -> Sequence[int]:
    run = current().run
    if not isinstance(replica_group, ReplicaGroup):
        refuse(Rule.ARGUMENT, f"replica_group is {replica_group!r}", "pass nki.collectives.ReplicaGroup([[0, 1]])")
    lists = _lists_by_rank(replica_group._lists)
    last = next(reversed(lists))
    if last >= run.ranks:
        problem = f"replica_group names rank {last}, but {run.ranks} rank(s) are running"
        refuse(Rule.LAUNCH, problem, f"run the kernel with nki.multi_rank_simulate and world_size={last + 1}")
    mine = lists.get(run.rank)
    if mine is None:
        refuse(Rule.ARGUMENT, f"rank {run.rank} is in no list of replica_group", "put every rank in one list")
    return mine


def run_collective(
    plan: Plan,
    srcs: Tensors,
    dsts: Tensors,
    replica_group: ReplicaGroup,
    priority: int | None,
    second: NkiTensor | None = None,
) -> None:
    """``second`` is reduced with the only source before that is sent."""
    check_priority(priority)
    ranks = my_list(replica_group)
    if not (isinstance(srcs, list | tuple) and isinstance(dsts, list | tuple) and len(srcs) == len(dsts) > 0):
        refuse(Rule.ARGUMENT, "srcs and dsts must be lists of the same length", "write srcs=[src], dsts=[dst]")
    sources, results = [Operand("srcs", each) for each in srcs], [Operand("dsts", each) for each in dsts]
    seconds = [] if second is None else [Operand("srcs1", second)]
    _check_buffers(plan, sources + seconds, results)
    # The two cores of a rank share such tensors, so they do the collective together.
    shared = [each.memory for each in sources + seconds + results if each.buffer is MemoryRegion.shared_hbm]
    core = current()
    programs = range(core.run.programs) if shared else [core.program]
    together = frozenset(CoreId(core.run.rank, program) for program in programs)
    rendezvous("collective", together, barrier_on=shared).wait()
    for src, dst in zip(srcs, dsts, strict=True):
        collective(dst, src, plan, ranks, second)
    rendezvous("collective", together, barrier_on=shared).wait()


def _check_buffers(plan: Plan, sources: list[Operand], results: list[Operand]) -> None:
    on_chip = [each.region.allocation.on_chip for each in sources + results]
    if any(on_chip) and (not all(on_chip) or len(results) > 1 or plan.name in ("all_to_all", "collective_permute")):
        way_out = "put them all in HBM; all_reduce, all_gather and reduce_scatter also take one pair of SBUF tiles"
        refuse(Rule.BUFFER, "the tensors are not all in HBM", way_out)
    for role, tensors in (("srcs", sources), ("dsts", results)):
        if len({each.buffer for each in tensors}) > 1:
            refuse(Rule.BUFFER, f"{role} mixes private_hbm and shared_hbm", "use one of them")
    shared_on_one_core = sources[0].buffer is MemoryRegion.shared_hbm and current().run.programs == 1
    if shared_on_one_core and plan.name in ("all_reduce", "all_gather"):
        warn_or_refuse(Rule.BUFFER, "on one core, srcs may not be in shared_hbm", "allocate them in nl.private_hbm")
    if plan.dim not in ((0, 1) if on_chip[0] and plan.name == "all_gather" else (0,)):
        refuse(Rule.ARGUMENT, f"collective_dim is {plan.dim}", "pass 0; an all_gather of SBUF tiles also takes 1")


@dataclass
class _Contribution:
    terms: tuple[Plan, Sequence[int], tuple[int, ...], str]  # which all the ranks must agree on
    payload: Payload
    results: list[Payload] | None = None  # of all the ranks; whichever goes on first leaves them with the first


@instruction(
    dst=Writes(rank=None, buffers=SBUF_OR_HBM),
    src=Reads(SENT, rank=None, buffers=SBUF_OR_HBM, dtype_of="dst"),
    second=Reads(SENT, rank=None, buffers=SBUF_OR_HBM, like="src", dtype_of="dst", optional=True),
    engine="dma",
    cost=Kind.COLLECTIVE,
    arithmetic=False,
)
def collective(dst: Operand, src: Operand, plan: Plan, ranks: Sequence[int], second: Operand | None) -> Outcome:
    """One pair of tensors of any collective."""
    core = src.core
    axis = plan.dim if src.buffer is SBUF else 1  # a tensor in HBM counts as one long lane
    _check_shapes(dst, src, plan, len(ranks), axis)
    terms = (plan, ranks, src.shape, src.dtype)

    def receive(contributions: dict[CoreId, Any]) -> Payload:
        first: _Contribution = contributions[CoreId(ranks[0], core.program)]
        if first.results is None:
            for party, contribution in contributions.items():
                if contribution.terms != terms:
                    problem = f"rank {core.run.rank} has {_in_words(*terms)}, but rank {party.rank} has"
                    way_out = "make the same collectives, in the same order, on every rank"
                    refuse(Rule.SIZE, f"{problem} {_in_words(*contribution.terms)}", way_out)
            payloads = [contributions[CoreId(rank, core.program)].payload for rank in plan.senders or ranks]
            first.results = _results(plan, payloads, axis)
        return first.results[ranks.index(core.run.rank)]

    sent = Payload.of(src)
    if second is not None and plan.operator is not None:
        sent = reduced([sent, Payload.of(second)], plan.operator)
    meeting = rendezvous("collective", _parties(ranks, core.program), _Contribution(terms, sent), receive)
    return Outcome(None, tuple(filter(None, (plan.name, plan.operator))), rendezvous=meeting)


def _results(plan: Plan, payloads: list[Payload], axis: int) -> list[Payload]:
    """What each rank of the list gets."""
    ranks = len(payloads)
    if plan.senders is not None:
        return payloads
    whole = joined(payloads, axis) if plan.operator is None else reduced(payloads, plan.operator)
    if not plan.scatters:
        return [whole] * ranks
    if plan.operator is None:  # all_to_all, in HBM: from the order of the senders to that of the receivers
        values, marks = (each.reshape(ranks, ranks, -1).swapaxes(0, 1).reshape(each.shape) for each in whole[1:])
        whole = Payload(whole.dtype, values, marks)
    return [whole.part(index, ranks, axis) for index in range(ranks)]


def _in_words(plan: Plan, ranks: Sequence[int], shape: tuple[int, ...], dtype: str) -> str:
    return f"{plan.name}{f' by nl.{plan.operator}' if plan.operator else ''} of {shape} {dtype} among {list(ranks)}"


def _check_shapes(dst: Operand, src: Operand, plan: Plan, ranks: int, axis: int) -> None:
    sizes = [src.lanes, src.count]
    if plan.scatters:
        if src.shape[0] % ranks:
            refuse(Rule.SIZE, f"{src} cannot be shared among {ranks} ranks", f"make axis 0 a multiple of {ranks}")
        sizes[axis] //= ranks
    if plan.operator is None and plan.senders is None:
        sizes[axis] *= ranks
    if [dst.lanes, dst.count] != sizes:
        wanted = tuple(sizes) if dst.buffer is SBUF else (src.shape[0] * sizes[1] // src.count, *src.shape[1:])
        refuse(Rule.SIZE, f"{src} on {ranks} ranks does not give {dst}", f"make dst {wanted}")


def all_reduce(
    srcs: Tensors,
    dsts: Tensors,
    replica_group: ReplicaGroup,
    op: Function,
    priority: int | None = None,
    name: str | None = None,
) -> None:
    """Every rank gets the sum, maximum or minimum of all the ranks' sources."""
    run_collective(Plan("all_reduce", operator_name("op", op, REDUCING_OPERATORS)), srcs, dsts, replica_group, priority)


def all_gather(
    srcs: Tensors,
    dsts: Tensors,
    replica_group: ReplicaGroup,
    collective_dim: int,
    priority: int | None = None,
    name: str | None = None,
) -> None:
    """Every rank gets all the ranks' sources, one after the other."""
    run_collective(Plan("all_gather", dim=whole(collective_dim, "collective_dim")), srcs, dsts, replica_group, priority)


def reduce_scatter(
    srcs: Tensors,
    dsts: Tensors,
    replica_group: ReplicaGroup,
    collective_dim: int,
    op: Function,
    priority: int | None = None,
    name: str | None = None,
) -> None:
    """The i-th rank gets the i-th part of what ``all_reduce`` gives."""
    operator, dim = operator_name("op", op, REDUCING_OPERATORS), whole(collective_dim, "collective_dim")
    run_collective(Plan("reduce_scatter", operator, scatters=True, dim=dim), srcs, dsts, replica_group, priority)


def all_to_all(
    srcs: Tensors,
    dsts: Tensors,
    replica_group: ReplicaGroup,
    collective_dim: int,
    priority: int | None = None,
    name: str | None = None,
) -> None:
    """The i-th rank gets the i-th part of every rank's source, one after the other."""
    plan = Plan("all_to_all", scatters=True, dim=whole(collective_dim, "collective_dim"))
    run_collective(plan, srcs, dsts, replica_group, priority)


def collective_permute(
    srcs: Tensors,
    dsts: Tensors,
    source_target_pairs: Sequence[tuple[int, int]],
    priority: int | None = None,
    name: str | None = None,
) -> None:
    """For each pair of ranks, the second gets the first one's source."""
    pairs = source_target_pairs
    listed = isinstance(pairs, Sequence) and all(issubclass(kind, Sequence) for kind in set(map(type, pairs)))
    if not listed or set(map(len, pairs)) - {2}:
        refuse(Rule.ARGUMENT, f"source_target_pairs is {pairs!r}", "pass pairs of ranks, as in [(0, 1), (1, 0)]")
    senders, everyone = _permutation(wholes(chain.from_iterable(pairs), "the ranks"), current().run.ranks)
    if isinstance(srcs, Sequence) and len(srcs) > 1:
        refuse(Rule.ARGUMENT, f"srcs holds {len(srcs)} tensors", "call it once for each")
    run_collective(Plan("collective_permute", senders=senders), srcs, dsts, everyone, priority)


@functools.lru_cache
def _permutation(pairs: tuple[int, ...], ranks: int) -> tuple[Sequence[int], ReplicaGroup]:
    """Each rank's sender, and the group of all ranks. ``pairs`` holds a source, its target, the next source..."""
    sources, targets, everyone = pairs[::2], pairs[1::2], list(range(ranks))
    if sorted(sources) != everyone or sorted(targets) != everyone:
        not_modelled("a collective_permute in which a rank does not send and receive exactly once")  # AWS is silent
    return [source for _, source in sorted(zip(targets, sources, strict=True))], ReplicaGroup([everyone])
