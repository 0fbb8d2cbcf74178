"""Loops and branches that the device decides on when the kernel runs. See also ``machine/bodies.py``."""

import linecache
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..isa import sequencer
from ..machine.bodies import Body
from ..machine.errors import Rule, Site, find_caller, refuse, warn
from ..machine.options import MAX_INSTRUCTIONS, MAX_WHILE_ITERATIONS
from ..machine.run import Core, current
from ..machine.tensors.calls import fingerprint
from ..machine.tensors.layout import whole
from ..machine.tensors.lowerings import lowering
from ..machine.tensors.scalars import LoopRegister, NkiScalar, RunTimeInteger, VirtualRegister, fitting, new_cell
from ..machine.tensors.tensor import NkiTensor

__tracebackhide__ = True  # pytest shows the user's frames, not these
Integer = RunTimeInteger | int
_WHILE_REGISTER = re.compile(r"\s*while[\s(]+[\w.\[\]]+[\s)]*:")


def _operand(role: str, value: object, dtypes: tuple[str, ...] = ("int32",)) -> NkiTensor | int:
    """A bound or a condition, as a branch instruction takes it."""
    if not isinstance(value, RunTimeInteger):
        return fitting(role, value, "int32")
    if value.dtype not in dtypes:
        refuse(Rule.DTYPE, f"{role} is a scalar of {value.dtype}", "pass an int32 scalar, such as a comparison")
    if value._engine is not None:
        problem = f"only the {value._engine} engine holds {role}, but every engine takes the branch"
        refuse(Rule.ENGINE, problem, "load it without engine=")
    return value._cell


def _body(core: Core, *fixed: object) -> Body:
    """A new body; or, inside a body that has been called before, the one that it had here."""
    if core.visit is None:
        return Body(find_caller().site)
    inner = core.visit.issue(fingerprint("a body", list(fixed), {}), has_body=True).inner
    assert inner is not None
    return inner


def _loop_body(core: Core, *fixed: object) -> Body:
    if core.ordered_block is not None:
        refuse(Rule.ARGUMENT, "a run-time loop cannot be inside nl.no_reorder", "put the block inside the loop's body")
    return _body(core, *fixed)


@contextmanager
def _visiting(core: Core, body: Body, *, is_function: bool = True) -> Iterator[None]:
    """What a function allocates ends with it. A ``for`` statement leaves the tiles of its last iteration behind."""
    visit = core.visit = body.enter(core.visit)
    try:
        yield
        visit.finish()
    finally:
        core.visit, visit.has_ended = visit.outer, is_function


def _branch_back(core: Core) -> None:
    """The end of an iteration. How often that comes is no part of the body around the loop."""
    visit, core.visit = core.visit, None
    sequencer.branch(0)
    core.visit = visit


def _variables(function: Callable[..., Any]) -> dict[str, list[object]]:
    """The variables of enclosing functions that a body can change, with the items of those that are containers."""
    names = getattr(getattr(function, "__code__", None), "co_freevars", ())
    found = {}
    for name, cell in zip(names, getattr(function, "__closure__", None) or (), strict=False):
        try:
            value = cell.cell_contents
        except ValueError:  # it is not assigned yet
            value = None
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        found[name] = [value, *items]
    return found


def _call_checking_state(function: Callable[..., Any], *args: object) -> Any:
    """Call a body at a time when AWS's tracer would not, so that a change to Python's state would be ours alone."""
    before = _variables(function)
    returned = function(*args)
    for name, after in _variables(function).items():
        if list(map(id, after)) != list(map(id, before[name])):
            problem = f"the body changes the Python variable {name!r}, but for a device its Python runs exactly once"
            warn(Rule.TRACED_ONCE, problem, "keep what changes in a tile allocated before the loop or branch")
    return returned


def _call(function: Callable[..., Any], iteration: int, argument: object) -> Any:
    return _call_checking_state(function, argument) if iteration == 1 else function(argument)


def _check_callable(role: str, function: object) -> None:
    if not callable(function):
        refuse(Rule.ARGUMENT, f"{role} is {function!r}", "pass the function itself, without calling it")


def _check_returns_nothing(returned: object) -> None:
    if returned is not None:
        refuse(Rule.ARGUMENT, f"the body returns {returned!r}", "write results to a tile allocated before the body")


def _counted(lower: Integer, upper: Integer, step: object, *, unrolled: bool = False) -> Iterator[int]:
    """The values of a counted loop, with its branches issued between them. The bounds are read once."""
    core, step = current(), whole(step, "step")
    if step < 1:
        refuse(Rule.RANGE, f"step is {step}, but a run-time loop only counts up", "count up, and subtract in the body")
    bounds = _operand("the lower bound", lower), _operand("the upper bound", upper)
    if unrolled and not all(isinstance(bound, int) for bound in bounds):
        refuse(Rule.ARGUMENT, "unroll=True needs bounds known at trace time", "leave unroll out")
    first, end = (lower, upper) if unrolled else sequencer.branch(*bounds)
    values = range(int(first), int(end), step)
    if len(values) > core.run.options.max_instructions:
        problem = f"the loop has {len(values):,} iterations, above {core.run.options.max_instructions:,} instructions"
        refuse(Rule.LIMIT, problem, MAX_INSTRUCTIONS.way_out())
    if not unrolled:
        core.decide(f"runs a counted loop {len(values):,} time(s)")
    for value in values:
        yield value
        if not unrolled:
            _branch_back(core)


def fori_loop(
    lower: Integer, upper: Integer, body_fun: Callable[[Any], None], step: int = 1, unroll: bool | None = None
) -> None:
    """Call ``body_fun(i)`` for i in ``range(lower, upper, step)``. Each i is a run-time scalar."""
    _check_callable("body_fun", body_fun)
    if not isinstance(unroll, bool | None):
        refuse(Rule.ARGUMENT, f"unroll is {unroll!r}", "pass True, False or None")
    core = current()
    body = _loop_body(core, step, [lower, upper] if unroll else None)
    kind = VirtualRegister if isinstance(lower, VirtualRegister) or isinstance(upper, VirtualRegister) else NkiScalar
    for iteration, value in enumerate(_counted(lower, upper, step, unrolled=bool(unroll))):
        with _visiting(core, body):
            _check_returns_nothing(_call(body_fun, iteration, kind(new_cell("int32", value))))


def dynamic_range(start: Integer, stop: Integer | None = None, step: int = 1) -> Iterator[VirtualRegister]:
    """An older spelling of ``fori_loop``, which AWS's library still uses."""
    core = current()
    body = _loop_body(core, step)
    for value in _counted(0, start, step) if stop is None else _counted(start, stop, step):
        with _visiting(core, body, is_function=False):
            yield LoopRegister(new_cell("int32", value))


def _condition(role: str, value: object) -> NkiTensor | int:
    if isinstance(value, bool) or value is None:
        refuse(Rule.ARGUMENT, f"{role} is {value}", "the condition is an int32 scalar, a register or an int")
    return _operand(role, value)


def _goes_on(core: Core, condition: int, iteration: int) -> bool:
    """Whether a while loop that has had so many iterations has another."""
    core.decide(f"{'goes on with' if condition else 'leaves'} a while loop after {iteration:,} iteration(s)")
    if condition and iteration >= core.run.options.max_while_iterations:
        problem = f"the loop has not ended after {iteration:,} iterations"
        refuse(Rule.LIMIT, problem, f"let its condition reach 0; {MAX_WHILE_ITERATIONS.way_out()}")
    return bool(condition)


def while_loop(init: Integer, body_fun: Callable[[Any], Integer]) -> None:
    """``r = init``, and then ``r = body_fun(r)`` for as long as r is not 0."""
    _check_callable("body_fun", body_fun)
    core = current()
    body, kind = _loop_body(core), VirtualRegister if isinstance(init, VirtualRegister) else NkiScalar
    value, iteration = sequencer.branch(_condition("init", init))[0], 0
    while _goes_on(core, value, iteration):
        with _visiting(core, body):
            returned = _call(body_fun, iteration, kind(new_cell("int32", value)))
            value = sequencer.branch(_condition("what the body returns", returned))[0]
        iteration += 1


def if_else(cond: Integer, then_fn: Callable[[], None], else_fn: Callable[[], None] | None = None) -> None:
    """Call ``then_fn`` if ``cond`` is not 0, and otherwise ``else_fn``. A Python int decides at trace time."""
    _check_callable("then_fn", then_fn)
    if else_fn is not None:
        _check_callable("else_fn", else_fn)
    if isinstance(cond, int):
        function = then_fn if cond else else_fn
        _check_returns_nothing(None if function is None else function())
        return
    core = current()
    then_body, else_body = _body(core), _body(core)
    is_true = sequencer.branch(_operand("cond", cond, ("int32", "uint32")))[0]
    core.decide(f"finds the condition of a branch {'true' if is_true else 'false'}")
    function, body = (then_fn, then_body) if is_true else (else_fn, else_body)
    if function is not None:
        with _visiting(core, body):
            _check_returns_nothing(_call_checking_state(function))


@lowering
def test_register(register: VirtualRegister) -> bool:
    """One test of ``while register:``. It ends the iteration before, if there was one, and may begin the next."""
    core, site = current(), find_caller().site
    if not _is_while_statement(site):
        way_out = "branch with nl.if_else(nisa.scalar_load(tile), ...); a register alone can follow `while`"
        refuse(Rule.PYTHON_VALUE, "a Python condition needs the value of a run-time VirtualRegister", way_out)
    last = core.visit
    if last is not None and last.body.site == site:
        body, iteration = last.body, last.iteration + 1
        value = sequencer.branch(register._cell)[0]
        last.finish()
        core.visit = last.outer
    else:
        body, iteration = _loop_body(core), 0
        value = sequencer.branch(register._cell)[0]
    if _goes_on(core, value, iteration):
        core.visit = body.enter(core.visit, iteration)
    return bool(value)


def _is_while_statement(site: Site) -> bool:
    return _WHILE_REGISTER.match(linecache.getline(site.file, site.line)) is not None
