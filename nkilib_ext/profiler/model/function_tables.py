"""Which activation functions the Scalar Engine can hold at once.

The sets are the compiler's, as neuron-neff-doc lists them. A function that is not named here has a table to itself.
"""

# These are in every table, so they never cause a load.
_IN_EVERY_TABLE = frozenset(("copy", "multiply", "add", "relu", "prelu", "square", "sign", "abs"))
_SHARED_TABLES = (
    frozenset(("exp", "tanh")),
    frozenset(("exp", "log")),
    frozenset(("sigmoid", "tanh", "erf", "arctan")),
    frozenset(("gelu", "gelu_dx", "tanh")),
    frozenset(("gelu_apprx_tanh", "tanh")),
    frozenset(("gelu_apprx_sigmoid", "tanh")),
    frozenset(("gelu_apprx_sigmoid_dx", "tanh")),
    frozenset(("silu", "tanh", "sin")),
    frozenset(("silu_dx", "tanh", "sin")),
    frozenset(("sin", "arctan")),
)

Tables = frozenset[frozenset[str]]


def tables_with(function: str | None) -> Tables | None:
    """The tables that hold a function, or None if any will do."""
    if function is None or function in _IN_EVERY_TABLE:
        return None
    return frozenset(table for table in _SHARED_TABLES if function in table) or frozenset([frozenset([function])])
