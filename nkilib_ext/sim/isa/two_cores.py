"""The instructions of ``nki.lnc``, by which the two cores of a launch wait for each other and exchange tiles."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...chips import Feature
from ...prices import Kind
from ..machine.errors import Rule, refuse
from ..machine.regions import MemoryRegion
from ..machine.run import warn_or_refuse
from ..machine.tensors.operand import Operand
from ..machine.tensors.tensor import NkiTensor
from ..machine.trace.flows import CONTROL, SENT
from ..machine.turns import CoreId, Parties
from . import enums, rules
from .declarations import Reads, Writes
from .definition import instruction
from .dma import check_priority
from .exchanges import REDUCING_OPERATORS, Payload, reduced, rendezvous
from .operators import Function, operator_name
from .outcome import Outcome, Rendezvous
from .rules import SBUF

_GPSIMD_DMA_ELEMENTS = 256
_OWN_MEMORY = (SBUF, MemoryRegion.private_hbm)


@instruction(
    data=Reads(CONTROL, rank=None, buffers=tuple(MemoryRegion), named_only=True),
    engine="gpsimd",
    cost=Kind.BARRIER,
    arithmetic=False,
)
def core_barrier(
    data: Operand, cores: Sequence[int], engine: enums.engine = enums.engine.gpsimd, name: str | None = None
) -> Outcome:
    """Wait until both cores are here. After that, each may use what the other wrote to ``data`` before."""
    rules.needs(Feature.PAIRED_CORES, "launch on one core, and leave the barrier out")
    rules.member("engine", engine, enums.engine)
    if data.buffer is not MemoryRegion.shared_hbm and data.core.run.programs > 1:
        warn_or_refuse(
            Rule.BUFFER, f"{data} is in {data.buffer.value}", "name the shared_hbm tensor that both cores use"
        )
    listed = list(cores) if isinstance(cores, list | tuple) else [cores]
    if data.core.run.programs == 1 and listed == [0]:
        warn_or_refuse(
            Rule.ARGUMENT, f"cores is {cores!r}, but only (0, 1) is supported", "leave the barrier out on one core"
        )
        return Outcome(None)
    if listed != [0, 1]:
        refuse(Rule.ARGUMENT, f"cores is {cores!r}", "pass (0, 1)")
    return Outcome(None, rendezvous=rendezvous("barrier", _both_cores(data), barrier_on=[data.memory]))


def _both_cores(operand: Operand) -> Parties:
    run = operand.core.run
    if run.programs == 1:
        problem = "deadlock: core 0 waits for core 1, but the kernel was launched on one core"
        refuse(Rule.DEADLOCK, problem, "launch it as kernel[2], or do this only if nl.num_programs(0) == 2")
    return frozenset([CoreId(run.rank, 0), CoreId(run.rank, 1)])


class _Message(NamedTuple):
    payload: Payload
    to: int
    operator: str | None


def _exchange(src: Operand, send_to: object, receive_from: object, operator: str | None) -> Rendezvous:
    """The n-th exchange of one core pairs with the n-th of the other."""
    rules.needs(Feature.PAIRED_CORES, "launch on one core, and do all the work there")
    parties, me = _both_cores(src), src.core.program
    sender = CoreId(src.core.run.rank, _core_number("recv_from_rank", receive_from))
    mine = _Message(Payload.of(src), _core_number("send_to_rank", send_to), operator)

    def receive(messages: dict[CoreId, Any]) -> Payload:
        theirs: _Message = messages[sender]
        if theirs.to != me:
            problem = f"deadlock: core {me} receives from core {sender.program}, which sends to core {theirs.to}"
            refuse(Rule.DEADLOCK, problem, "pass 1 - nl.program_id(0) as both ranks")
        tiles = [f"{each.payload.values.shape} {each.payload.dtype}" for each in (mine, theirs)]
        if tiles[0] != tiles[1] or theirs.operator != operator:
            problem = f"core {me} exchanges {tiles[0]}, but the matching call of core {sender.program} has {tiles[1]}"
            problem += " and another reduction" * (theirs.operator != operator)
            refuse(Rule.SIZE, problem, "make the same exchanges, in the same order, on both cores")
        return theirs.payload if operator is None else reduced([mine.payload, theirs.payload], operator)

    return rendezvous("exchange", parties, mine, receive)


def _core_number(role: str, value: object) -> int:
    number = rules.number(role, value)
    if not isinstance(number, int) or number not in (0, 1):
        refuse(Rule.RANGE, f"{role} is {value!r}", "pass 0 or 1; the other core is 1 - nl.program_id(0)")
    return number


@instruction(
    dst=Writes(rank=None, buffers=[SBUF]),
    src=Reads(SENT, rank=None, buffers=[SBUF], like="dst", dtype_of="dst"),
    engine="dma",
    cost=Kind.EXCHANGE,
    arithmetic=False,
)
def sendrecv(
    src: Operand,
    dst: Operand,
    send_to_rank: int,
    recv_from_rank: int,
    dma_engine: enums.dma_engine = enums.dma_engine.dma,
    name: str | None = None,
    priority: int | None = None,
) -> Outcome:
    """Send src to one core, and receive into dst what one core sends."""
    check_priority(priority)
    if rules.member("dma_engine", dma_engine, enums.dma_engine) is enums.dma_engine.gpsimd_dma:
        if priority is not None:
            refuse(Rule.ARGUMENT, "GpSimd's DMA has no priority", "leave priority out")
        if src.count > _GPSIMD_DMA_ELEMENTS:
            problem = f"{src} has more than the {_GPSIMD_DMA_ELEMENTS} elements a lane that GpSimd's DMA takes"
            refuse(Rule.SIZE, problem, "leave dma_engine out")
    return Outcome(None, rendezvous=_exchange(src, send_to_rank, recv_from_rank, None))


@instruction(
    dst=Writes(rank=None, buffers=_OWN_MEMORY),
    src=Reads(SENT, rank=None, buffers=_OWN_MEMORY, like="dst", dtype_of="dst"),
    engine="dma",
    cost=Kind.EXCHANGE,
    arithmetic=False,
)
def sendrecv_compute(
    src: Operand,
    dst: Operand,
    send_to_rank: int,
    recv_from_rank: int,
    reduce_op: Function,
    name: str | None = None,
    priority: int | None = None,
) -> Outcome:
    """As ``sendrecv``, but dst gets ``reduce_op`` of src and what is received."""
    check_priority(priority)
    operator = operator_name("reduce_op", reduce_op, REDUCING_OPERATORS)
    if src.buffer is not dst.buffer:
        problem = f"{src} is in {src.buffer.value} but {dst} in {dst.buffer.value}"
        refuse(Rule.BUFFER, problem, "put both in SBUF, or both in private_hbm")
    return Outcome(None, (operator,), rendezvous=_exchange(src, send_to_rank, recv_from_rank, operator))


def sendrecv_with_pipe_id(
    src: NkiTensor,
    dst: NkiTensor,
    send_to_rank: int,
    recv_from_rank: int,
    pipe_id: int,
    dma_engine: enums.dma_engine = enums.dma_engine.dma,
    name: str | None = None,
) -> None:
    """``nki.isa.sendrecv``, the older spelling. NKI ignores its ``pipe_id``."""
    sendrecv(src, dst, send_to_rank, recv_from_rank, dma_engine, name)


sendrecv_with_pipe_id.__code__ = sendrecv_with_pipe_id.__code__.replace(co_name="sendrecv")  # for error messages
