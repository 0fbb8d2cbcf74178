"""What might stop a first run on AWS's SDK, and shows only when the primitives are traced."""

import ast
import importlib.machinery
import importlib.util
import sys

import pytest

from nkilib_ext.catalog.entries import ENTRIES, cases_on
from nkilib_ext.catalog.entry import Form
from nkilib_ext.catalog.pricing import price_case
from tests.device_code import LIBRARY

pytestmark = pytest.mark.embedded


def sliced(value, start, stop, step):
    if isinstance(value, list | tuple):
        assert max(start or 0, stop or 0) <= len(value), f"[{start}:{stop}] passes the end of {len(value)} entries"
    return value[start:stop:step]


class CheckSlices(ast.NodeTransformer):
    def visit_Subscript(self, node):
        self.generic_visit(node)
        if not (isinstance(node.slice, ast.Slice) and isinstance(node.ctx, ast.Load)):
            return node
        bounds = [each or ast.Constant(None) for each in (node.slice.lower, node.slice.upper, node.slice.step)]
        return ast.copy_location(ast.Call(ast.Name("sliced", ast.Load()), [node.value, *bounds], []), node)


@pytest.fixture(scope="module")
def checked_library():
    """A second copy of the primitives, which refuses to slice a list past its end, as the parser may."""

    class Loader(importlib.machinery.SourceFileLoader):
        def exec_module(self, module):
            tree = ast.fix_missing_locations(CheckSlices().visit(ast.parse(self.get_data(self.path))))
            module.sliced = sliced
            exec(compile(tree, self.path, "exec"), module.__dict__)

    class Finder:
        def find_spec(self, name, path, target=None):
            package, *parts = name.split(".")
            if package != "checked":
                return None
            place = LIBRARY[0].parent.joinpath(*parts)
            file = place / "__init__.py" if place.is_dir() else place.with_suffix(".py")
            return importlib.util.spec_from_file_location(name, file, loader=Loader(name, str(file)))

    def find(function):
        module = importlib.import_module(function.__module__.replace("nkilib_ext.primitives", "checked"))
        return getattr(module, function.__name__)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "meta_path", [Finder(), *sys.meta_path])
        yield find


def test_the_check_of_slices_can_fail(checked_library):
    checked_library(ENTRIES["flip"].function)
    with pytest.raises(AssertionError, match="passes the end of 3 entries"):
        sys.modules["checked.core.groups"].Groups(lanes=4, width=4, count=1, active=[True] * 3).is_empty(0)


def short_repeating_transposes(instructions):
    """AWS's kernels give the Vector Engine's transpose an input that repeats only as a whole square."""
    inputs = [each.inputs[0] for each in instructions if each.name == "nc_transpose" and each.engine == "vector"]
    return [each for each in inputs if each.elements > 1 and 0 in each.strides and each.lanes * each.elements < 32 * 32]


@pytest.mark.parametrize("entry", ENTRIES.values(), ids=list(ENTRIES))
def test_no_list_is_sliced_past_its_end_and_no_short_column_is_repeated(checked_library, entry):
    for tile, target in ((Form((45, 3), "float32"), "trn2"), (Form((100, 40), "int32"), "trn1")):
        for case in cases_on(entry, tile):
            if case.is_taken and tile.dtype in entry.dtypes:
                instructions = price_case(case, target, checked_library(entry.function)).instructions
                assert short_repeating_transposes(instructions) == []
