"""What a program can see of the package: names, signatures, and the keys of what it prints as JSON.

Like `float_bits.py`, this also runs on release 0.1.0, which is where the JSON files beside it come from.
"""

import enum
import importlib
import inspect

import numpy as np

import nkilib_ext
from nkilib_ext import nisa, nki, nl

KERNELS = """column_argmax column_cumsum column_reduce column_rmsnorm column_softmax divergent rope router_topk
    scale_bias""".split()  # noqa: SIM905
# The manual imports these two from inside the package.
IN_THE_MANUAL = {
    "nkilib_ext.primitives.previous.checks": "check_same_tile",
    "nkilib_ext.primitives.previous.router": "route",
}


def _default(value):
    if isinstance(value, enum.Enum):
        return value.name
    return getattr(value, "__name__", None) or repr(value)


def parameters(function):
    """Each as `name`, `name=default`, `*name` or `**name`, after `keyword:` if it has no position."""
    marks = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    marks[inspect.Parameter.KEYWORD_ONLY] = "keyword:"
    return [
        marks.get(each.kind, "") + each.name + ("" if each.default is each.empty else f"={_default(each.default)}")
        for each in inspect.signature(function).parameters.values()
    ]


def small_report():
    def kernel(x_hbm):
        x = nl.load(x_hbm)
        nkilib_ext.all_reduce(x, x, nl.add)
        nl.store(x_hbm, x)

    return nkilib_ext.profile(kernel)(np.ones((32, 4), np.float32))[1]


def namespaces():
    """Everything that holds public names, by the name under which a program reaches it."""
    modules = [*IN_THE_MANUAL, "nki.typing", *(f"kernels.{name}" for name in KERNELS)]
    return {
        "nkilib_ext": nkilib_ext,
        "nkilib_ext.reference": nkilib_ext.reference,
        "report": type(small_report()),
        "nki": nki,
        "nki.isa": nisa,
        "nki.language": nl,
        "tile": nl.NkiTensor,
        **{name: importlib.import_module(name) for name in modules},
    }


def key_paths(value, path=""):
    """The keys of a JSON value, as paths such as `/memory/sbuf/peak_bytes`. The items of a list share one path."""
    if isinstance(value, dict):
        return {each for key, item in value.items() for each in (f"{path}/{key}", *key_paths(item, f"{path}/{key}"))}
    return {each for item in value for each in key_paths(item, path)} if isinstance(value, list) else set()
