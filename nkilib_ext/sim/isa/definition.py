"""``@instruction``: the one definition of an instruction, and everything that happens when it is issued.

A definition declares the operands, the engine and the kind of cost, and its body computes the values. All the rest is
done here, for every instruction alike: the shared rules, the marks of uninitialised data, the write and the event.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ...chips import Feature
from ...prices import Kind
from ..machine.dtypes import Array
from ..machine.errors import Rule, SimulationError, find_caller, refuse
from ..machine.regions import REGISTERS, MemoryRegion
from ..machine.run import Core, current
from ..machine.tensors.calls import fingerprint
from ..machine.tensors.chosen_columns import ColumnsOperand, ColumnsView
from ..machine.tensors.indirect_operands import IndirectOperand, indirect_operand
from ..machine.tensors.indirect_views import IndirectView
from ..machine.tensors.operand import Marks, Operand
from ..machine.tensors.scalars import RunTimeInteger
from ..machine.tensors.tensor import NkiTensor
from ..machine.trace.events import Event
from ..machine.trace.flows import CONTROL, ELEMENTWISE
from ..machine.trace.work import Cost
from . import rules
from .column_rules import check_columns, columns_operand
from .declarations import Declaration, Reads, Writes
from .large_integers import at_risk, exact_results, stays_small, warn_if_rounded
from .nan_trap import NanTrap
from .outcome import Outcome
from .storing import Read, store

__tracebackhide__ = True  # pytest shows the user's frames, not these
_ELEMENTWISE = (Kind.COPY, Kind.IOTA, Kind.TENSOR_SCALAR, Kind.TENSOR_TENSOR, Kind.SCALAR_TENSOR_TENSOR)
_CLOCK_EVERY = 16  # instructions; reading the clock is a system call
_WITH_INDEX = (IndirectOperand, ColumnsOperand)


@dataclass(frozen=True)
class Definition:
    name: str
    engine: str
    cost: Cost
    arithmetic: bool
    operands: Mapping[str, Declaration]
    not_both_in_psum: tuple[str, str] | None
    positions: Mapping[str, int]  # of each parameter
    switches: tuple[str, ...]  # the parameters that take a bool
    body: Callable[..., Outcome]


DEFINITIONS: dict[str, Definition] = {}


def instruction(
    *,
    engine: str,
    cost: Kind,
    arithmetic: bool,
    not_both_in_psum: tuple[str, str] | None = None,
    **operands: Declaration,
) -> Callable[[Callable[..., Outcome]], Callable[..., Any]]:
    """Define an instruction. Kernels call it with AWS's signature, and the body receives each tensor as an Operand.

    Args:
        engine: The engine that runs it, unless its ``Outcome`` names another.
        cost: The kind of work that the profiler prices it as.
        arithmetic: Whether it computes, rather than moves, fills or chooses.
        not_both_in_psum: Two inputs of which at most one may be in PSUM.
        operands: A ``Writes`` or a ``Reads`` for every parameter that takes a tensor.
    """

    def define(body: Callable[..., Outcome]) -> Callable[..., Any]:
        signature = inspect.signature(body)
        _check_complete(body.__name__, signature, operands, not_both_in_psum or ())
        positions = {role: position for position, role in enumerate(signature.parameters)}
        switches = tuple(role for role, each in signature.parameters.items() if each.annotation in (bool, bool | None))
        definition = DEFINITIONS[body.__name__] = Definition(
            body.__name__, engine, Cost(cost), arithmetic, operands, not_both_in_psum, positions, switches, body
        )

        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                return _issue(definition, list(args), kwargs)
            except (TypeError, SimulationError):
                _check_call(definition, signature, len(args), kwargs)  # if that is wrong, it is the cause
                raise

        call.__code__ = call.__code__.replace(co_name=body.__name__)  # errors name the frame that the user called
        return functools.update_wrapper(call, body)

    return define


def _check_complete(
    name: str, signature: inspect.Signature, operands: Mapping[str, Declaration], named: tuple[str, ...]
) -> None:
    """Fail at import if a definition lacks a part."""
    tensors = {role for role, each in signature.parameters.items() if "Operand" in str(each.annotation)}
    if tensors != set(operands):
        raise TypeError(f"{name} takes the tensors {sorted(tensors)}, but declares {sorted(operands)}")
    for role, declared in operands.items():
        if not isinstance(declared, Reads | Writes):
            raise TypeError(f"{name} must declare {role} with Reads or Writes")
        for other in (declared.like, declared.lanes_of, declared.dtype_of, *named):
            if other is not None and other not in operands:
                raise TypeError(f"{name} refers to {other}, which it does not declare")


def _check_call(definition: Definition, signature: inspect.Signature, given: int, keywords: Mapping[str, Any]) -> None:
    """Fail if the arguments do not fit the parameters, in words that ``removed_arguments`` knows."""
    for keyword in keywords:
        if keyword not in signature.parameters:
            raise TypeError(f"{definition.name}() got an unexpected keyword argument {keyword!r}") from None
    for role, parameter in list(signature.parameters.items())[given:]:
        if parameter.default is parameter.empty and role not in keywords and "dst" in signature.parameters:
            raise TypeError(f"{definition.name}() is missing the argument {role!r}") from None


@dataclass(slots=True)
class _Operands:
    """The tensors of one call, in the order of their declarations."""

    outputs: list[Operand]
    inputs: list[tuple[Operand, Reads]]

    @property
    def has_words(self) -> bool:
        dtypes = [each.dtype for each in self.outputs] + [each.dtype for each, _ in self.inputs]
        return "int32" in dtypes or "uint32" in dtypes


def _issue(definition: Definition, args: list[Any], kwargs: dict[str, Any]) -> Any:
    core = current()
    run = core.run
    number = run.count_instruction()
    if not number % _CLOCK_EVERY:
        core.count_time()
    if core.visit is not None:
        core.visit.issue(fingerprint(definition.name, args, kwargs))
    operands = _bind(definition, args, kwargs, number)
    outputs, inputs = operands.outputs, operands.inputs
    for role in definition.switches:
        position = definition.positions[role]
        if position < len(args) or role in kwargs:
            rules.switch(role, args[position] if position < len(args) else kwargs[role])
    if run.races is not None:
        for operand, declared in inputs:
            if operand.buffer is MemoryRegion.shared_hbm and not declared.named_only:
                run.races.read(operand, core.program)
    outcome = definition.body(*args, **kwargs)
    engine = outcome.engine or definition.engine
    if engine == "gpsimd":
        rules.not_in_psum(*outputs, *(operand for operand, _ in inputs))
    if run.target.has(Feature.TENSOR_INDIRECTION):
        check_columns(definition.operands, outputs, [operand for operand, _ in inputs], engine)
    reads = _flows(definition, operands, outcome)
    if run.trace is not None:
        run.record(_event(definition, core, engine, outputs, reads, outcome))
    received: Marks = None
    if outcome.rendezvous is not None:
        values, received = outcome.rendezvous.wait()
        outcome = outcome._replace(values=values)
    if outputs:
        trap = None
        if run.options.trap_nan:
            trap = NanTrap([each.operand for each in reads], [*args, *kwargs.values()], outcome.operators)
        exact = _exact_integers(definition, args, kwargs, outputs, reads, outcome) if operands.has_words else {}
        store(outputs, reads, outcome, engine, received, trap)
        for output, values_if_exact in exact.items():
            warn_if_rounded(output.values(), values_if_exact, output.defined() & output.mask_of(outcome.written))
    return outcome.returns


def _exact_integers(
    definition: Definition,
    args: list[Any],
    kwargs: dict[str, Any],
    outputs: list[Operand],
    reads: list[Read],
    outcome: Outcome,
) -> dict[Operand, Array]:
    """For each output that may have lost bits in float32, what it would get if it had lost none."""
    inputs = [each.operand for each in reads]
    doubtful = at_risk(outputs, inputs, outcome.operators)
    if doubtful and definition.cost.kind in _ELEMENTWISE and all(each.flow is ELEMENTWISE for each in reads):
        assert outcome.values is not None
        constants = [each for each in (*args, *kwargs.values()) if isinstance(each, int | float)]
        if stays_small([*(each.array for each in inputs), *constants, outcome.values], outcome.operators):
            doubtful = [each for each in doubtful if each is not outputs[0]]
    exact = exact_results(outputs[0], lambda: definition.body(*args, **kwargs)) if doubtful else {}
    return {output: exact[output] for output in doubtful}


def _bind(definition: Definition, args: list[Any], kwargs: dict[str, Any], number: int) -> _Operands:
    """Turn each tensor among the arguments into an Operand, in place, and apply the rules that it was declared with."""
    by_role: dict[str, Operand] = {}
    outputs: list[Operand] = []
    inputs: list[tuple[Operand, Reads]] = []
    for role, declared in definition.operands.items():
        position = definition.positions[role]
        given: Any = args if position < len(args) else kwargs
        key = position if position < len(args) else role
        if given is kwargs and role not in kwargs:
            continue  # it has a default, or the call to the body will say that it is missing
        value = given[key]
        if value is None and declared.optional:
            continue
        if isinstance(declared, Reads) and declared.number and not isinstance(value, NkiTensor):
            if not (isinstance(value, RunTimeInteger) and REGISTERS in declared.buffers):
                given[key] = rules.number(role, value)
                continue
            value = value._cell
        if isinstance(declared, Reads) and declared.many:
            if not isinstance(value, list | tuple):
                refuse(Rule.ARGUMENT, f"{role} must be a list of tensors", "put them in brackets")
            given[key] = [_operand(f"{role}[{i}]", each, declared, number) for i, each in enumerate(value)]
            inputs += [(each, declared) for each in given[key]]
            continue
        given[key] = by_role[role] = operand = _operand(role, value, declared, number)
        if isinstance(declared, Reads):
            inputs.append((operand, declared))
        else:
            outputs.append(operand)
    operands = _Operands(outputs, inputs)
    try:
        _check_together(definition, by_role, operands)
    except KeyError as missing:
        raise TypeError(f"{definition.name}() needs a tensor as {missing}") from None
    return operands


def _operand(role: str, tensor: object, declared: Declaration, number: int) -> Operand:
    operand: Operand
    if isinstance(tensor, IndirectView):
        operand = indirect_operand(role, tensor)
        declared.check_indirect(operand)
        operand.index.region.allocation.last_use = number
    elif isinstance(tensor, ColumnsView):
        operand = columns_operand(role, tensor, declared)
        operand.index.region.allocation.last_use = number
    else:
        operand = Operand(role, tensor)
    declared.check_alone(operand)
    allocation = operand.region.allocation
    if allocation.first_use is None:
        allocation.first_use = number
    allocation.last_use = number
    return operand


def _check_together(definition: Definition, by_role: dict[str, Operand], operands: _Operands) -> None:
    for role, operand in by_role.items():
        definition.operands[role].check_among(operand, by_role)
    for operand, declared in operands.inputs:
        if operands.outputs and operand.memory is operands.outputs[0].memory:
            declared.check_against(operand, operands.outputs[0])
        if declared.must_be_written:
            rules.written(operand)
    if len(operands.inputs) > 1:
        pair = definition.not_both_in_psum
        if pair is not None and pair[0] in by_role and pair[1] in by_role:
            rules.not_both_psum(by_role[pair[0]], by_role[pair[1]])
        rules.same_start([operand for operand, declared in operands.inputs if declared.rank is not None])


def _flows(definition: Definition, operands: _Operands, outcome: Outcome) -> list[Read]:
    given = outcome.flows or {}
    result_dtype = operands.outputs[0].dtype if operands.outputs else None
    reads = []
    for operand, declared in operands.inputs:
        flow = given.get(operand, declared.flow)
        if isinstance(flow, type):
            raise TypeError(f"{definition.name} must give the {flow.__name__} flow of {operand.role} in its Outcome")
        reads.append(Read(operand, flow, declared.moved and operand.dtype == result_dtype))
    if given:
        reads += [Read(operand, given[operand], moves_bits=False) for operand in operands.outputs if operand in given]
    return reads


def _event(
    definition: Definition, core: Core, engine: str, outputs: list[Operand], reads: list[Read], outcome: Outcome
) -> Event:
    caller = find_caller()
    for operand in (*outputs, *[read.operand for read in reads]):
        if isinstance(operand, _WITH_INDEX):  # its index was found to be written, so it carried no marks
            reads = [*reads, Read(operand.index, CONTROL, moves_bits=False)]
    return Event(
        name=definition.name,
        engine=engine,
        cost=outcome.cost or definition.cost,
        operators=outcome.operators,
        outputs=tuple([each.region for each in outputs]),
        inputs=tuple([read.operand.region for read in reads]),
        flows=tuple([read.flow for read in reads]),
        written=outcome.written,
        arithmetic=definition.arithmetic if outcome.arithmetic is None else outcome.arithmetic,
        moves_bits=any([read.moves_bits for read in reads]),  # noqa: C419, a list is faster than a generator
        accumulates=outcome.accumulation is not None and outcome.accumulation.adds,
        meeting=None if outcome.rendezvous is None else outcome.rendezvous.meeting,
        site=caller.site,
        primitive=caller.library_function,
        program=core.program,
        profiler_regions=core.run.deferred.open_regions[core.program],
        ordered_block=core.ordered_block,
    )
