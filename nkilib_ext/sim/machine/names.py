"""What becomes of a name that the simulator does not define: NKI has it, NKI had it, or it is misspelled."""

import difflib
import dis
import sys
from collections.abc import Callable, Collection
from typing import Any, NoReturn

from .errors import NotModelledError, Rule, describe, find_caller, not_modelled

# Names of NKI 0.6 to 0.8 that may have no definition here. They can be imported, and fail when used.
_OF_NKI = {
    "nki": "MultiRankExecutionError execute multi_rank_execute",
    "nki.isa": """NkiInstruction NkiValidationError dropout nc_matmul_mx quantize_mx rand2 rand_get_state rand_set_state
        rng set_rng_seed""",
    "nki.language": "dropout rand random_seed",
    "nki.collectives": """all_gather_v all_gather_v_prepare all_gather_v_trigger all_to_all_v all_to_all_v_prepare
        all_to_all_v_trigger""",
}
NKI_NAMES = {owner: frozenset(names.split()) for owner, names in _OF_NKI.items()}

_SLICE = "index with slices, as in tile[0:128, 0:512]; nisa.iota makes a tile of indices"
_RUN_TIME_COPY = "use nisa.tensor_copy on a view from .ap(..., scalar_offset=index, indirect_dim=1)"
_SCATTER_ADD = "write nisa.dma_compute(rows, [rows, tile], nl.add), where rows = x.vector_select(0, index)"
_REMOVED = {
    "nki.baremetal": "decorate with @nki.jit, and run on a device with nki.execute",
    "nki.benchmark": "decorate with @nki.jit; nkilib_ext.profile gives the modelled time",
    "nki.profile": "decorate with @nki.jit; nkilib_ext.profile gives the modelled time",
    "nki.tensor": "use nl.NkiTensor",
    "nki.kernels": "import AWS's kernels from nkilib",
    "nki.language.arange": _SLICE,
    "nki.language.mgrid": _SLICE,
    "nki.language.par_dim": "put the lanes first in the shape, as in (128, blocks, 512)",
    "nki.language.nc": "launch on two cores with kernel[2]",
    "nki.language.spmd_dim": "launch on two cores with kernel[2]",
    "nki.language.loop_reduce": "combine the tiles in the loop, as in total[...] = nl.add(total, tile)",
    "nki.language.atomic_rmw": _SCATTER_ADD,
    "nki.language.all_reduce": "use nki.collectives.all_reduce between chips, or nkilib_ext.all_reduce across lanes",
    "nki.language.fp32": "write the limit as a number, such as -3.4028235e38",
    "nki.isa.tensor_copy_dynamic_src": _RUN_TIME_COPY,
    "nki.isa.tensor_copy_dynamic_dst": _RUN_TIME_COPY,
    "NkiTensor.astype": "write nl.copy(x, dtype)",
    "NkiTensor.broadcast_to": "write nl.broadcast_to(x, shape)",
    "NkiTensor.expand_dims": "write x.expand_dim(axis)",
    "NkiTensor.assert_shape": "write assert x.shape == shape",
}
# What NumPy and PyTorch lead people to expect.
_HABITS = {
    **dict.fromkeys(["NkiTensor.T", "NkiTensor.transpose"], "write nl.transpose(x)"),
    **dict.fromkeys(["NkiTensor.numpy", "NkiTensor.item", "NkiTensor.tolist"], "write nkilib_ext.peek(x) to debug"),
    **{f"NkiTensor.{name}": f"write nl.{name}(x, 1)" for name in ("sum", "max", "min", "mean", "prod", "var", "all")},
    "NkiTensor.to": "write nl.copy(x, dtype)",
    "nki.language.float64": "use nl.float32, the widest float of a NeuronCore",
    "nki.language.range": "use Python's range",
}
_ALIASES = {"nki.language": "nl", "nki.isa": "nisa"}


class Unmodelled:
    """Stands for a name of NKI that the simulator does not model."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"{self._name}, which is not modelled by the embedded simulator"

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        not_modelled(self._name)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        not_modelled(self._name)

    def __or__(self, other: object) -> Any:
        return self  # in an annotation, such as `ReplicaGroup | None`

    __ror__ = __or__

    def __instancecheck__(self, instance: object) -> bool:
        return False  # nothing can have made one


def module_getattr(module: str, namespace: dict[str, Any]) -> Callable[[str], Any]:
    """The ``__getattr__`` of one of NKI's modules, given its ``globals()``."""
    stand_ins = {name: Unmodelled(f"{module}.{name}") for name in NKI_NAMES.get(module, ())}

    def look_up(name: str) -> Any:
        if name in stand_ins:
            return stand_ins[name]
        try:
            no_such_name(module, name, namespace.get("__all__", ()))
        except NotModelledError as error:
            # `from module import name` would replace an AttributeError, and with it the way out, by its own words.
            caller = sys._getframe(1)
            if caller.f_code.co_code[caller.f_lasti] == dis.opmap["IMPORT_FROM"]:
                raise ImportError(str(error), name=module) from None
            raise

    return look_up


def no_such_name(owner: str, name: str, defined: Collection[str]) -> NoReturn:
    """The body of a ``__getattr__``. Python's own probes, such as ``__path__``, get the plain error."""
    if name.startswith("_"):
        raise AttributeError(f"{owner} has no attribute {name!r}")
    full_name, of_nki = f"{owner}.{name}", NKI_NAMES.get(owner, frozenset())
    if name in of_nki:
        not_modelled(full_name)
    if full_name in _REMOVED:
        problem, way_out = f"{full_name} was removed from NKI", _REMOVED[full_name]
    else:
        problem = f"{owner} has no {name!r}"
        way_out = _HABITS.get(full_name) or _nearest(owner, name, [*defined, *of_nki])
    raise NotModelledError(describe(Rule.NAME, problem, way_out, find_caller().site))


def _nearest(owner: str, name: str, known: list[str]) -> str:
    for module, alias in _ALIASES.items():
        if owner.startswith("nki") and module != owner and name in getattr(sys.modules.get(module), "__all__", ()):
            return f"it is in {module}: write {alias}.{name}"
    close = difflib.get_close_matches(name, [each for each in known if not each.startswith("_")], n=1)
    if close:
        return f"did you mean {_ALIASES.get(owner, owner)}.{close[0]}?"
    return "check the spelling; if a newer NKI has it, run this kernel on AWS's simulator (NKILIB_EXT_BACKEND=sdk)"
