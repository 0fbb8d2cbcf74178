"""``nki.multi_rank_simulate``: one kernel on several chips at once."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from ....arrays import is_array
from ..errors import Rule, refuse
from ..options import Options
from .containers import converted
from .launch import Call, Function, as_kernel, launch_on_ranks
from .torch_calls import hidden_from_dynamo

__tracebackhide__ = True  # pytest shows the user's frames, not these
MAX_RANKS = 1024  # a core that waits for others takes a thread
Inputs = tuple[tuple[Any, ...], dict[str, Any]]


@hidden_from_dynamo
def multi_rank_simulate(
    kernel: Function, *, world_size: int, per_rank_inputs: Mapping[int, Inputs] | Sequence[Inputs]
) -> list[Any]:
    """Run the kernel with each rank's ``(args, kwargs)``, and return the ranks' results in order."""
    prepared, calls = as_kernel(kernel), checked_calls(world_size, per_rank_inputs)
    by_parameter = [inspect.signature(prepared.function).bind(*call.args, **call.kwargs).arguments for call in calls]
    for rank, arguments in enumerate(by_parameter):
        _check_same_specialisation(rank, arguments, by_parameter[0])
    return [result for result, _ in launch_on_ranks(prepared, calls, Options())]


def checked_calls(world_size: int, per_rank_inputs: Mapping[int, Inputs] | Sequence[Inputs]) -> list[Call]:
    if type(world_size) is not int or not 1 <= world_size <= MAX_RANKS:
        refuse(Rule.LIMIT, f"world_size is {world_size!r}", f"pass an int from 1 to {MAX_RANKS}")
    by_rank = dict(enumerate(per_rank_inputs)) if isinstance(per_rank_inputs, Sequence) else per_rank_inputs
    if not isinstance(by_rank, Mapping) or set(by_rank) != set(range(world_size)):
        problem = f"per_rank_inputs does not hold just the ranks 0 to {world_size - 1}"
        refuse(Rule.LAUNCH, problem, "pass a list with one (args, kwargs) pair for each rank")
    for rank, pair in by_rank.items():
        if not (isinstance(pair, tuple | list) and [type(each) for each in pair] == [tuple, dict]):
            refuse(Rule.LAUNCH, f"the inputs of rank {rank} are not a tuple and a dict", "write them as ((x,), {})")
    return [Call(*by_rank[rank]) for rank in range(world_size)]


def _check_same_specialisation(rank: int, arguments: dict[str, Any], first: dict[str, Any]) -> None:
    """On a device all ranks run one compiled program, so only the contents of their arrays may differ."""
    for name in arguments.keys() | first.keys():
        theirs, ours = (_without_contents(each.get(name, "nothing")) for each in (first, arguments))
        if theirs != ours and not (type(theirs) is type(ours) and repr(theirs) == repr(ours)):
            problem = f"rank {rank} passes {ours!r} as {name}, but rank 0 passes {theirs!r}"
            way_out = "give all ranks the same shapes, dtypes and constants; pass what differs inside an array"
            refuse(Rule.LAUNCH, problem, way_out)


def _without_contents(value: Any) -> Any:
    return converted(value, "", is_array, lambda array, _: f"a {tuple(array.shape)} {array.dtype} array")
