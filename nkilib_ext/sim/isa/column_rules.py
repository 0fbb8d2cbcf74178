"""What AWS asks of an instruction that gathers or scatters columns through ``.indirect()``."""

from collections.abc import Mapping

from ...chips import GROUP, QUADRANT, Feature
from ..machine.errors import Rule, refuse
from ..machine.tensors.chosen_columns import ColumnsOperand, ColumnsView
from ..machine.tensors.operand import Operand
from . import rules
from .declarations import Declaration


def columns_operand(role: str, view: ColumnsView, declared: Declaration) -> ColumnsOperand:
    rules.needs(Feature.TENSOR_INDIRECTION, "gather with nisa.nc_n_gather or nisa.local_gather")
    if not declared.indirect_on:
        refuse(Rule.LAYOUT, f"{role} cannot come from .indirect()", "gather or scatter with nisa.tensor_copy")
    return ColumnsOperand(role, view, QUADRANT if "tensor" in declared.indirect_on else GROUP)


def check_columns(
    declarations: Mapping[str, Declaration], outputs: list[Operand], inputs: list[Operand], engine: str
) -> None:
    """The rules that depend on the engine, or on the other operands."""
    for operand in (*outputs, *inputs):
        if not isinstance(operand, ColumnsOperand):
            continue
        offered, scatters = declarations[operand.role].indirect_on, operand in outputs
        if engine not in offered:
            way_out = f"pass engine=nisa.engine.{offered[0]}"
            refuse(Rule.ENGINE, f"the {engine} engine cannot reach {operand} through .indirect()", way_out)
        if scatters and engine == "scalar" and operand.buffer is rules.PSUM:
            refuse(Rule.BUFFER, "the Scalar Engine cannot scatter into PSUM", "use a tile in SBUF")
        for other in inputs if scatters else outputs:
            if operand.overlaps(other):
                refuse(Rule.OVERLAP, f"{operand} overlaps {other} at other columns", "write to a separate tile")
        _check_start_of_index(operand.index, inputs[0] if scatters else operand, scatters=scatters)


def _check_start_of_index(index: Operand, data: Operand, *, scatters: bool) -> None:
    """An index lies on the lanes of what is read, unless that is a scatter's source in PSUM."""
    rules.check_start(index, index.lanes)
    binds = not scatters or data.buffer is rules.SBUF or isinstance(data, ColumnsOperand)
    if binds and index.region.start_lane != data.region.start_lane:
        problem = f"{index} starts on lane {index.region.start_lane}, but {data} on lane {data.region.start_lane}"
        refuse(Rule.SAME_START, problem, "copy the offsets to those lanes first")
    if binds:
        rules.stay_together(index, data)
