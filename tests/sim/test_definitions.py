"""The shared rules, tried on every operand of every instruction. The cases are made from the definitions."""

import numpy as np
import pytest

from nkilib_ext import SimulationError, nisa, nl, peek, profile
from nkilib_ext.prices import Kind
from nkilib_ext.sim.isa.declarations import Overlap, Reads, Writes
from nkilib_ext.sim.isa.definition import DEFINITIONS, instruction
from nkilib_ext.sim.isa.outcome import Outcome
from nkilib_ext.sim.machine.dtypes import SIZE, STORAGE
from nkilib_ext.sim.machine.errors import Rule
from nkilib_ext.sim.machine.tensors.operand import Operand
from nkilib_ext.sim.machine.trace.flows import CHECKED_INDEX, ELEMENTWISE, INTO_REGISTERS, Flow
from tests.sim.samples import SAMPLES, TO_REACH_THE_RESULT, T

pytestmark = pytest.mark.embedded


class Case:
    """One operand of one instruction."""

    def __init__(self, name, role):
        self.name, self.role, self.definition, self.sample = name, role, DEFINITIONS[name], SAMPLES[name]
        self.declared, self.tensor = self.definition.operands[role], self.sample.arguments[role]
        self.is_input = isinstance(self.declared, Reads)
        self.of_an_engine = self.declared.rank is not None
        self.outputs = [role for role, each in self.definition.operands.items() if isinstance(each, Writes)]
        self.reaching = TO_REACH_THE_RESULT.get((name, role), {})

    def __str__(self):
        return f"{self.name}-{self.role}"

    def is_refused(self, rule, hostile=False, **changes):
        with pytest.raises(SimulationError) as caught:
            self.sample.run(lambda: self.sample.issue(**changes) and None, hostile)
        return f"rule: {rule.value}" in str(caught.value)

    def breaks(self, rule, **changes):
        """Whether the call is refused by that rule when this operand is changed."""
        return self.is_refused(rule, **{self.role: self.tensor.but(**changes)})

    def other_inputs_in_sbuf(self):
        others = [each for each in OPERANDS if each.name == self.name and each.role != self.role]
        return [each for each in others if each.is_input and each.of_an_engine and each.tensor.buffer is nl.sbuf]


OPERANDS = [
    Case(name, role)
    for name in DEFINITIONS
    if name in SAMPLES
    for role in DEFINITIONS[name].operands
    if isinstance(SAMPLES[name].arguments.get(role), T)
]


def for_each_operand(applies):
    return pytest.mark.parametrize("case", [case for case in OPERANDS if applies(case)], ids=str)


def feeds_a_result(case):
    return case.is_input and case.outputs


@pytest.mark.parametrize("name", DEFINITIONS)
def test_every_instruction_has_a_sample_that_writes_its_outputs_and_is_priced(name):
    sample, operands = SAMPLES[name], DEFINITIONS[name].operands
    assert set(operands) <= set(sample.arguments)

    def kernel():
        made = sample.issue()
        outputs = [made[role] for role, declared in operands.items() if isinstance(declared, Writes)]
        assert not any(np.ma.is_masked(peek(each)) for each in outputs)

    sample.run(kernel, hostile=True)
    rows = profile(sample.kernel(kernel), sample.target)()[1].to_dict()["instructions"]
    assert [row for row in rows if row["name"] == name][-1]["duration_ns"] > 0


@for_each_operand(lambda case: case.of_an_engine)
def test_the_start_lane(case):
    assert case.breaks(Rule.START_LANE, start=16)


@for_each_operand(lambda case: case.is_input and case.of_an_engine and case.other_inputs_in_sbuf())
def test_the_same_start(case):
    assert case.breaks(Rule.SAME_START, start=64)


@for_each_operand(lambda case: {nl.sbuf, nl.psum, nl.private_hbm} - set(case.declared.buffers))
def test_the_buffers(case):
    for buffer in {nl.sbuf, nl.psum, nl.private_hbm} - set(case.declared.buffers):
        assert case.breaks(Rule.BUFFER, buffer=buffer)


@for_each_operand(lambda case: case.role in (case.definition.not_both_in_psum or ())[:1])
def test_at_most_one_of_a_pair_is_in_psum(case):
    pair = {role: case.sample.arguments[role].but(buffer=nl.psum) for role in case.definition.not_both_in_psum}
    for role, tensor in pair.items():
        case.sample.run(lambda role=role, tensor=tensor: case.sample.issue(**{role: tensor}) and None)
    assert case.is_refused(Rule.BUFFER, **pair)


@for_each_operand(lambda case: case.declared.dtypes is not None or case.declared.dtype_of is not None)
def test_the_dtypes(case):
    for dtype in sorted(set(STORAGE) - set(case.declared.dtypes or [case.tensor.dtype])):
        assert case.breaks(Rule.DTYPE, dtype=dtype), dtype


@for_each_operand(lambda case: case.of_an_engine)
def test_the_rank(case):
    assert case.breaks(Rule.RANK, columns=(2,) * case.declared.rank)


@for_each_operand(lambda case: case.declared.like or case.declared.lanes_of)
def test_the_lanes(case):
    assert case.breaks(Rule.SIZE, lanes=case.tensor.lanes // 2 or 2)


@for_each_operand(lambda case: case.declared.like or case.declared.count)
def test_the_elements_a_lane(case):
    assert case.breaks(Rule.SIZE, columns=2 * int(np.prod(case.tensor.free_shape)))


def can_share_the_result(case):
    """Whether the input has a rule of overlap, and the sample's result could lie in the same tile."""
    if not feeds_a_result(case) or case.declared.overlap is Overlap.FREELY:
        return False
    result = case.sample.arguments[case.outputs[0]]
    alike = (result.buffer, result.lanes, result.columns) == (nl.sbuf, case.tensor.lanes, case.tensor.columns)
    return (case.declared.like or case.declared.overlap) and alike and SIZE[result.dtype] == SIZE[case.tensor.dtype]


@for_each_operand(can_share_the_result)
def test_overlap_at_shifted_columns(case):
    result, columns = case.outputs[0], case.tensor.columns

    def kernel():
        both = case.tensor.but(columns=columns + 2).make()
        shifted = both[:, 2:].view(case.sample.arguments[result].dtype)
        case.sample.issue(**{case.role: both[:, :columns], result: shifted})

    with pytest.raises(SimulationError, match=Rule.OVERLAP.value):
        case.sample.run(kernel, hostile=case.declared.overlap is not Overlap.NEVER)


@for_each_operand(feeds_a_result)
def test_an_uninitialised_input_spoils_every_output_or_stops_the_instruction(case):
    changes = {**case.reaching, case.role: case.tensor.but(fill=None)}
    if case.declared.must_be_written or case.declared.flow is CHECKED_INDEX:
        assert case.is_refused(Rule.UNINITIALISED, **changes)
        return

    def kernel():
        # The outputs start out written, so only the input can be what spoils them.
        written = {role: case.sample.arguments[role].but(fill=0) for role in case.outputs}
        made = case.sample.issue(**written, **changes)
        return [role for role in case.outputs if not np.ma.is_masked(peek(made[role]))]

    assert case.sample.run(kernel) == (["dst"] if case.declared.flow is INTO_REGISTERS else [])


def carries_values(case):
    is_control = isinstance(case.declared.flow, Flow) and case.declared.flow.is_control if case.is_input else True
    return feeds_a_result(case) and not is_control and case.tensor.buffer is nl.sbuf


@for_each_operand(carries_values)
def test_the_work_that_made_an_input_is_useful_if_the_result_is_stored(case):
    def kernel():
        tensor = case.tensor.make()
        nisa.tensor_scalar(tensor, tensor, nl.maximum, 0.0)
        result = case.sample.issue(**case.reaching, **{case.role: tensor})[case.outputs[0]]
        stored = nl.ndarray(result.shape, result.dtype, nl.shared_hbm)
        nl.store(stored, nl.copy(result) if result.buffer is nl.psum else result)
        return stored

    rows = profile(case.sample.kernel(kernel), case.sample.target)()[1].to_dict()["instructions"]
    assert next(row for row in rows if row["op"] == "maximum")["lane_slots"]["useful"] > 0


@pytest.mark.parametrize(
    ("operands", "message"),
    [
        ({"dst": Writes(rank=2)}, r"takes the tensors \['dst', 'src'\], but declares \['dst'\]"),
        ({"dst": Writes(rank=2), "src": ELEMENTWISE}, "must declare src with Reads or Writes"),
        ({"dst": Writes(rank=2), "src": Reads(ELEMENTWISE, rank=2, like="out")}, "refers to out"),
    ],
)
def test_a_definition_that_lacks_a_part_fails_at_import(operands, message):
    def twice(dst: Operand, src: Operand) -> Outcome:
        return Outcome(dst.cast(2 * src.floats()))

    with pytest.raises(TypeError, match=message):
        instruction(engine="vector", cost=Kind.COPY, arithmetic=True, **operands)(twice)
    assert "twice" not in DEFINITIONS
