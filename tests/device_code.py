"""Finds the code that runs on the device, and what in it the NKI compiler's Python does not accept."""

import ast
import builtins
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
LIBRARY = sorted((ROOT / "nkilib_ext/primitives").rglob("*.py"))
# These need NKI 0.8, which traces ordinary Python.
_TRACED = {"decode_attention", "gated_recurrence"}
ALL_KERNELS = sorted(path for path in (ROOT / "kernels").glob("*.py") if path.stem != "checking")
KERNELS = [path for path in ALL_KERNELS if path.stem not in _TRACED]
OTHERS = [
    ROOT / "nkilib_ext/catalog/device.py",
    ROOT / "nkilib_ext/catalog/baselines.py",
    ROOT / "nkilib_ext/catalog/experts.py",
    ROOT / "nkilib_ext/catalog/ladders.py",
    ROOT / "tests/harness.py",
]

_NODES = (
    *(ast.arguments, ast.arg, ast.Return, ast.Assign, ast.AugAssign, ast.AnnAssign, ast.For, ast.While, ast.If),
    *(ast.Assert, ast.Expr, ast.Pass, ast.Break, ast.Continue, ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.IfExp),
    *(ast.Dict, ast.Compare, ast.Call, ast.keyword, ast.JoinedStr, ast.FormattedValue, ast.Constant, ast.Attribute),
    *(ast.Subscript, ast.Name, ast.List, ast.Tuple, ast.Slice),
    *(ast.expr_context, ast.operator, ast.boolop, ast.unaryop, ast.cmpop),
)
_BUILTINS = {"len", "min", "max", "divmod", "int", "float", "str", "bool", "list", "tuple", "range", "isinstance"}
_LIST_METHODS = {"append", "extend", "pop", "copy", "index", "remove", "reverse"}
_OTHER_METHODS = {name for kind in (list, dict, int, str) for name in dir(kind)} - _LIST_METHODS
_OPERATOR = re.compile(r"nl\.(add|subtract|multiply|maximum|minimum|(bitwise|logical)_\w+)")
_DECORATORS = {"nki.jit", "staticmethod", "dataclass", "dataclass(frozen=True)"}


def definitions(source, only_kernels=False):
    """The module's classes and functions, but for a kernel's NumPy reference."""
    found = [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    if only_kernels:
        return [node for node in found if "nki.jit" in map(ast.unparse, node.decorator_list)]
    return [node for node in found if node.name != "reference"]


def faults(definition):
    for decorator in definition.decorator_list:
        if ast.unparse(decorator) not in _DECORATORS:
            yield f"decorator {ast.unparse(decorator)}"
    if isinstance(definition, ast.ClassDef):
        if list(map(ast.unparse, definition.bases)) != ["nl.NKIObject"]:
            yield "a class that does not derive from nl.NKIObject alone"
        for member in definition.body:
            if isinstance(member, ast.FunctionDef):
                yield from faults(member)
        return
    nodes = [node for child in (definition.args, *definition.body) for node in ast.walk(child)]
    iterables = [node.iter for node in nodes if isinstance(node, ast.For)]
    for node in nodes:
        if fault := _fault(node, iterables):
            yield f"{definition.name}, line {getattr(node, 'lineno', definition.lineno)}: {fault}"


def constants(source):
    """The names that a module assigns, but for aliases of types. The parser may know them by bare name alone."""
    assignments = [node for node in ast.parse(source).body if isinstance(node, ast.Assign)]
    names = [name for node in assignments for target in node.targets for name in ast.walk(target)]
    return {name.id for name in names if isinstance(name, ast.Name) and name.id.isupper()}


def tuples_of_operators(source):
    """Module constants that would tempt ``op in OPERATORS``."""
    values = [node.value for node in ast.parse(source).body if isinstance(node, ast.Assign)]
    return [ast.unparse(value) for value in values if _lists_an_operator(value)]


def _lists_an_operator(node):
    return isinstance(node, ast.Tuple | ast.List) and any(_OPERATOR.fullmatch(ast.unparse(each)) for each in node.elts)


def _has_attribute_of_item(*nodes):
    """Whether there is an ``x[i].name``, which the parser rewrites into several statements."""
    parts = [part for node in nodes for part in ast.walk(node)]
    return any(isinstance(part, ast.Attribute) and isinstance(part.value, ast.Subscript) for part in parts)


def _fault(node, iterables):
    match node:
        case _ if not isinstance(node, _NODES):
            return type(node).__name__
        case ast.arguments() if node.vararg or node.kwarg or node.kwonlyargs:
            return "star or keyword-only parameters"
        case ast.arg(annotation=ast.BinOp()) | ast.AnnAssign(annotation=ast.BinOp()):
            return "X | Y"
        case ast.keyword(arg=None):
            return "**arguments"
        case ast.For() if node.orelse or not isinstance(node.target, ast.Name):
            return "a loop with else, or with several targets"
        case ast.For(iter=header) | ast.While(test=header) if _has_attribute_of_item(header):
            return "x[i].name in the header of a loop"
        case ast.IfExp() if _has_attribute_of_item(node.body, node.orelse):
            return "x[i].name in an arm of a conditional expression"
        case ast.Compare(ops=[ast.In() | ast.NotIn()]) if _lists_an_operator(node.comparators[0]):
            return "in, with a tuple of operators"
        case ast.Compare(ops=[ast.Is() | ast.IsNot()]) if ast.unparse(node.comparators[0]) != "None":
            return "is, other than against None"
        case ast.Constant(value=int(value)) if value >= 2**31:
            return "an integer beyond 32 bits"
        case ast.Dict() if not all(isinstance(key, ast.Constant) and isinstance(key.value, str) for key in node.keys):
            return "a key that is no string"
        case ast.Slice(step=ast.UnaryOp()):
            return "a negative step"
        case ast.Name(id="np"):
            return "NumPy"
        case ast.Call(func=ast.Name(id="range")) if node not in iterables:
            return "range outside a loop"
        case ast.Call(func=ast.Name(id="isinstance"), args=[_, ast.Tuple() | ast.BinOp()]):
            return "isinstance with several classes"
        case ast.Call(func=ast.Name(id=name)) if hasattr(builtins, name) and name not in _BUILTINS:
            return f"the builtin {name}"
        case ast.Call(func=ast.Attribute(attr=name)) if name in _OTHER_METHODS - {"get"}:
            return f"the method {name}"
    return None
