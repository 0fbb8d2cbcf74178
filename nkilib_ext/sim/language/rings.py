"""The implicit permutes, which pass tensors around a ring of ranks.

A device chooses the ring of each channel when the kernel runs. Here even channels go forwards through the rank-list,
and odd ones backwards, so that a kernel which confuses its channels gives a wrong result.
Four channels are allowed, though AWS gives most groups only two.
"""

from collections.abc import Sequence

from ..isa.collectives import Plan, ReplicaGroup, Tensors, my_list, run_collective
from ..isa.exchanges import REDUCING_OPERATORS
from ..isa.operators import Function, operator_name
from ..machine.errors import Rule, refuse
from ..machine.run import current
from ..machine.tensors.layout import whole
from ..machine.tensors.scalars import VirtualRegister
from .scalars import register_alloc

MAX_CHANNELS = 4


def _behind(ranks: Sequence[int], steps: int, channel: int) -> Sequence[int]:
    """For each rank of the list, the rank whose data reaches it after so many steps."""
    first = (steps if channel % 2 else -steps) % len(ranks)
    return (*ranks[first:], *ranks[:first])


def _channels(channel_ids: Sequence[int], **by_channel: Sequence[Tensors]) -> range:
    channels = range(len(channel_ids) if isinstance(channel_ids, Sequence) else 0)
    if not 1 <= len(channels) <= MAX_CHANNELS or list(channel_ids) != list(channels):
        refuse(Rule.ARGUMENT, f"channel_ids is {channel_ids!r}", f"count 1 to {MAX_CHANNELS} channels from 0")
    for role, lists in by_channel.items():
        fits = isinstance(lists, Sequence) and len(lists) == len(channels)
        if not fits or not all(isinstance(each, Sequence) and len(each) == 1 for each in lists):
            way_out = "give a list of one tensor for each channel, as in [[first], [second]]"
            refuse(Rule.ARGUMENT, f"{role} does not suit {len(channels)} channel(s)", way_out)
    return channels


def _plan(replica_group: ReplicaGroup, channel: int, operator: str | None = None) -> Plan:
    return Plan("collective_permute_implicit", operator, senders=_behind(my_list(replica_group), 1, channel))


def collective_permute_implicit(
    srcs_by_channel: Sequence[Tensors],
    dsts_by_channel: Sequence[Tensors],
    replica_group: ReplicaGroup,
    channel_ids: Sequence[int] = [0],
    priority: int | None = None,
    name: str | None = None,
) -> None:
    """On each channel, every rank gets the source of the rank before it in the ring."""
    for channel in _channels(channel_ids, srcs_by_channel=srcs_by_channel, dsts_by_channel=dsts_by_channel):
        plan = _plan(replica_group, channel)
        run_collective(plan, srcs_by_channel[channel], dsts_by_channel[channel], replica_group, priority)


def collective_permute_implicit_reduce(
    srcs0_by_channel: Sequence[Tensors],
    srcs1_by_channel: Sequence[Tensors],
    dsts_by_channel: Sequence[Tensors],
    replica_group: ReplicaGroup,
    op: Function,
    channel_ids: Sequence[int] = [0],
    priority: int | None = None,
    name: str | None = None,
) -> None:
    """The same, but each rank sends ``op`` of its two sources."""
    operator = operator_name("op", op, REDUCING_OPERATORS)
    sources = {"srcs0_by_channel": srcs0_by_channel, "srcs1_by_channel": srcs1_by_channel}
    for channel in _channels(channel_ids, **sources, dsts_by_channel=dsts_by_channel):
        plan, (second,) = _plan(replica_group, channel, operator), srcs1_by_channel[channel]
        run_collective(plan, srcs0_by_channel[channel], dsts_by_channel[channel], replica_group, priority, second)


def collective_permute_implicit_current_processing_rank_id(
    iteration_id: int, replica_group: ReplicaGroup, channel_id: int = 0, name: str | None = None
) -> VirtualRegister:
    """The rank whose data this one holds after ``iteration_id`` permutes."""
    steps, channel = whole(iteration_id, "iteration_id"), whole(channel_id, "channel_id")
    if steps < 0 or channel not in range(MAX_CHANNELS):
        way_out = f"count both from 0, with at most {MAX_CHANNELS} channels"
        refuse(Rule.RANGE, f"iteration_id is {steps}, and channel_id {channel}", way_out)
    ranks = my_list(replica_group)
    return register_alloc(_behind(ranks, steps, channel)[ranks.index(current().run.rank)])
