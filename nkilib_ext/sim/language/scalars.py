"""The functions of ``nki.isa`` on scalars and registers, with AWS's signatures."""

from collections.abc import Callable

from ..isa import enums, rules, sequencer
from ..isa.operators import operator_name
from ..isa.sequencer import COMPARISONS, OPERATIONS
from ..machine.errors import Rule, find_caller, refuse
from ..machine.run import current, warn_or_refuse
from ..machine.tensors.lowerings import lowering
from ..machine.tensors.scalars import LoopRegister, NkiScalar, VirtualRegister, fitting, new_cell
from ..machine.tensors.tensor import NkiTensor
from .elementwise import divide, fmod

_SCALAR_DTYPES = ("int32", "uint32", "int64")
_AT_64_BITS = ("add", "subtract", "multiply")
_SEQUENCERS = ("sync", "tensor", "vector", "scalar", "gpsimd")


def _sequencer(engine: object) -> str | None:
    """The one sequencer that is named, or None for all of them."""
    return None if engine is None or engine is enums.engine.unknown else rules.pick_engine(engine, _SEQUENCERS)


def _internal(role: str, tensor: object) -> NkiTensor:
    """A tensor that a scalar can be loaded from or stored to. Whether the kernel returns it is known only later."""
    if not isinstance(tensor, NkiTensor):
        refuse(Rule.ARGUMENT, f"{role} must be a tensor, got {type(tensor).__name__}", "pass a (1, 1) tile")
    if tensor.dtype not in _SCALAR_DTYPES:
        refuse(Rule.DTYPE, f"{role} is {tensor.dtype}", "use int32, uint32 or int64")
    if not tensor._allocation.on_chip:
        current().run.deferred.scalar_homes.setdefault(tensor._allocation, find_caller().site)
    return tensor


def scalar_load(src: NkiTensor, engine: enums.engine | None = None) -> NkiScalar:
    """The one element of ``src`` as a scalar. With ``engine``, only that engine's sequencer holds it."""
    scalar = NkiScalar(new_cell(_internal("src", src).dtype), _sequencer(engine))
    sequencer.scalar_load(scalar._cell, src)
    return scalar


def scalar_store(dst: NkiTensor, value: NkiScalar, engine: enums.engine | None = None) -> None:
    """Write a scalar to a tensor of one element."""
    if not isinstance(value, NkiScalar):
        refuse(Rule.ARGUMENT, f"value is {value!r}", "pass an NkiScalar; nisa.memset writes a constant")
    if _internal("dst", dst).dtype != value.dtype:
        refuse(Rule.DTYPE, f"dst is {dst.dtype} but value is {value.dtype}", "store at the scalar's own dtype")
    if value._engine not in (_sequencer(engine), None):
        problem = f"only the {value._engine} engine holds value"
        refuse(Rule.ENGINE, problem, f"pass engine=nisa.engine.{value._engine}")
    sequencer.scalar_store(dst, value._cell)


def scalar_alu(
    data1: NkiScalar | int, data2: NkiScalar | int, op: Callable[..., object], name: str | None = None
) -> NkiScalar | int:
    """An operation on two integers, which wraps. Division rounds towards zero, and a comparison gives 0 or 1."""
    operation = "divide" if op is divide else "fmod" if op is fmod else operator_name("op", op, OPERATIONS)
    return combine_scalars(data1, data2, operation)


@lowering
def combine_scalars(data1: object, data2: object, operation: str) -> NkiScalar | int:
    if isinstance(data1, int) and isinstance(data2, int):
        return OPERATIONS[operation](data1, data2)
    scalars = [each for each in (data1, data2) if isinstance(each, NkiScalar)]
    dtype = scalars[0].dtype if scalars else "int32"
    if scalars and scalars[-1].dtype != dtype:
        refuse(Rule.DTYPE, f"the scalars are {dtype} and {scalars[-1].dtype}", "load both from tiles of one dtype")
    if dtype == "int64" and operation not in _AT_64_BITS:
        refuse(Rule.DTYPE, f"nl.{operation} has no 64-bit form", "use int32 scalars")
    engines = sorted({each._engine for each in scalars if each._engine is not None})
    if len(engines) > 1:
        problem = f"the scalars are held by different engines, {' and '.join(engines)}"
        refuse(Rule.ENGINE, problem, "load them with the same engine=, or with none")
    operands = [
        each._cell if isinstance(each, NkiScalar) else fitting("an operand", each, dtype) for each in (data1, data2)
    ]
    result = NkiScalar(new_cell("int32" if operation in COMPARISONS else dtype), engines[0] if engines else None)
    sequencer.scalar_alu(result._cell, *operands, operation)
    return result


def _register(role: str, register: object) -> NkiTensor:
    if not isinstance(register, VirtualRegister):
        way_out = "pass a register from nisa.register_alloc; an NkiScalar goes with scalar_load and scalar_store"
        refuse(Rule.ARGUMENT, f"{role} is {register!r}", way_out)
    if role == "dst" and isinstance(register, LoopRegister):
        refuse(Rule.ARGUMENT, "the variable of nl.dynamic_range cannot be written", "to stop early, use nl.while_loop")
    return register._cell


def _at_most_32_bits(tensor: NkiTensor) -> NkiTensor:
    if isinstance(tensor, NkiTensor) and tensor.dtype == "int64":
        refuse(Rule.DTYPE, "a register holds 32 bits, but the tensor is int64", "use nisa.scalar_load and scalar_store")
    return tensor


def register_alloc(x: int | NkiTensor | None = None) -> VirtualRegister:
    """A new register, which is unwritten unless ``x`` is given. NKI 0.2 also took a tensor to load it from."""
    register = VirtualRegister(new_cell("int32"))
    if isinstance(x, NkiTensor):
        warn_or_refuse(Rule.ARGUMENT, "x is a tensor, which NKI no longer takes", "load it with nisa.register_load")
        register_load(register, x)
    elif x is not None:
        register_move(register, x)
    return register


def register_move(dst: VirtualRegister, src: VirtualRegister | int) -> None:
    value = src._cell if isinstance(src, VirtualRegister) else fitting("the value", src, "int32")
    sequencer.scalar_alu(_register("dst", dst), value, 0, "add")


def register_load(dst: VirtualRegister, src: NkiTensor) -> None:
    sequencer.scalar_load(_register("dst", dst), _at_most_32_bits(src))


def register_store(dst: NkiTensor, src: VirtualRegister) -> None:
    sequencer.scalar_store(_at_most_32_bits(dst), _register("src", src))


def rank_id(name: str | None = None) -> VirtualRegister:
    """The number of this chip. NKI 0.7 gives a register, and announces that a later release will give a scalar."""
    return register_alloc(current().run.rank)
