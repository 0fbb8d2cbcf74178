"""Our simulator's signatures against AWS's API stubs."""

import ast
import enum
import inspect
import subprocess
from unittest.mock import ANY

import pytest

from nkilib_ext import nisa, nki, nl

pytestmark = pytest.mark.embedded
MODULES = {"nki": (nki, ""), "nisa": (nisa, "isa/"), "nl": (nl, "language/")}
RELEASE = "v2.32.0"  # NKI 0.6
NOT_IN_STUBS = {"collectives", "isa", "language", "typing", "simulate_kernel", "dtype"}  # submodules and older names
# AWS's repository has no stubs after 0.6, so what 0.7 and 0.8 added or changed cannot be compared.
NEWER = {
    *("NkiScalar", "if_else", "scalar_alu", "scalar_load", "scalar_store", "lnc", "multi_rank_simulate"),
    *("sendrecv_compute", "grid_element_offset"),
    *("NkiBlockGrid", "NkiGrid", "NkiTileGrid", "alloc_blocks", "alloc_tiles", "blocks", "tiles", "empty_like", "data"),
    *("compiler", "int64", "log1p", "profiler_region_close", "profiler_region_open", "psum_fmax_bytes"),
}
NEWER_PARAMETERS = {
    "dma_copy": ("dma_engines",),
    "fori_loop": ("unroll",),
    **dict.fromkeys(("activation", "activate2", "tensor_reduce"), ("engine",)),
    "scalar_tensor_tensor": ("reduce_cmd", "reduce_op", "reduce_res"),
    "topk": ("sorted",),
}


def members(body):
    """What a module or class defines, by name."""
    found = {}
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            found[node.name] = node
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            found[ast.unparse(node.target if isinstance(node, ast.AnnAssign) else node.targets[0])] = node
    return found


@pytest.fixture
def stubs(sdk):
    def read(alias):
        command = ["git", "-C", sdk, "show", f"{RELEASE}:nki/api/nki/{MODULES[alias][1]}__init__.py"]
        shown = subprocess.run(command, capture_output=True, text=True)
        assert shown.returncode == 0, f"the checkout needs the tag {RELEASE}: {shown.stderr}"
        return members(ast.parse(shown.stdout).body)

    return read


def assert_same_parameters(function, stub):
    names = [argument.arg for argument in (*stub.args.args, stub.args.kwarg) if argument]
    newer = NEWER_PARAMETERS.get(stub.name, ())
    ours = [each for each in inspect.signature(function).parameters.values() if each.name not in newer]
    assert [each.name for each in ours] == names, stub.name
    scope = {**vars(nl), **vars(nisa)}
    defaults = [eval(ast.unparse(default), scope) for default in stub.args.defaults]
    defaults = [ANY if default is ... else default for default in defaults]  # the stubs leave some values out
    assert [each.default for each in ours if each.default is not each.empty] == defaults, stub.name


@pytest.mark.parametrize("alias", MODULES)
def test_everything_that_we_offer_is_as_aws_declares_it(stubs, alias):
    module, declared = MODULES[alias][0], stubs(alias)
    for name in set(module.__all__) - NOT_IN_STUBS - NEWER:
        ours, stub = getattr(module, name), declared[name]
        if isinstance(stub, ast.FunctionDef):
            assert_same_parameters(ours, stub)
        elif isinstance(ours, enum.EnumType):
            values = {member: ast.literal_eval(node.value) for member, node in members(stub.body).items()}
            assert {member.name: member.value for member in ours} == values


@pytest.mark.parametrize("alias", MODULES)
def test_every_name_that_aws_declares_can_be_imported(stubs, alias):
    assert [name for name in stubs(alias) if name[0] != "_" and not hasattr(MODULES[alias][0], name)] == []


def test_so_are_the_methods_of_a_tensor_and_the_tile_sizes(stubs):
    declared = stubs("nl")
    methods = members(declared["NkiTensor"].body)
    for name, ours in vars(nl.NkiTensor).items():
        if not name.startswith("_") and name not in NEWER and isinstance(methods[name], ast.FunctionDef):
            assert_same_parameters(ours, methods[name])
    sizes = {name for name in dir(nl.tile_size) if not name.startswith("_")}
    assert sizes - NEWER == set(members(declared["_TileSize"].body))
