"""Which of the many cases of one of nki-library's tests the survey runs: small ones that differ in their options."""

from enum import Enum

# These test files have only cases the size of a whole model. Their parameters are cut down to these values.
_EXPERTS = {"hidden": 1024, "tokens": 1024, "intermediate": 1024, "expert": 8, "block_size": 512}
_EXPERTS_ABBREVIATED = {"hid": 1024, "tok": 1024, "int": 1024, "exp": 8, "bs": 1024}  # the dropping kernel's least
_LOGITS = {"T": 70, "V": 5000, "CS": 2048}
_CEILINGS = {
    "test_moe_cte.py": _EXPERTS,
    "test_bwmm_bwd.py": _EXPERTS,
    "test_moe_cte_unified.py": _EXPERTS_ABBREVIATED,
    "test_bwmm_shard_on_H.py": _EXPERTS_ABBREVIATED,
    "test_fgcc.py": {"m": 256, "K": 1024, "N": 1024},
    "test_transformer_tkg.py": {"H": 1024, "I": 4096},
    "test_cross_entropy_forward.py": _LOGITS,
    "test_cross_entropy_backward.py": _LOGITS,
}


def _leaves(name, value):
    """The plain values inside a parameter, each with its name."""
    if isinstance(value, list | tuple):
        value = dict(enumerate(value))
    elif hasattr(value, "__dict__") and not isinstance(value, Enum) and not callable(value):
        value = vars(value)
    if not isinstance(value, dict):
        return [(name, value)]
    return [leaf for key, each in value.items() for leaf in _leaves(f"{name}.{key}", each)]


def _parameters(item):
    leaves = _leaves("", item.callspec.params if hasattr(item, "callspec") else {})
    return [(name, value) for name, value in leaves if "cycles" not in name.lower() and "_ref" not in name]


def _is_size(value):
    return type(value) is int and value > 2


def _size(item):
    return sum(value for _, value in _parameters(item) if _is_size(value))


def _options(item):
    return {(name, str(value)) for name, value in _parameters(item) if not (_is_size(value) or type(value) is float)}


def _must_fail(item):
    return any("negative" in name and value is True for name, value in _parameters(item))


def _shrink(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    sweep = parameters.get("range_test_options")
    for sizes in [parameters] if sweep is None else sweep.tensors.values():
        for name, ceiling in _CEILINGS.get(item.path.name, {}).items():
            if name in sizes:
                sizes[name] = min(sizes[name], ceiling)


def choose(items, limit):
    """From the smallest case up, each that sets some option to a value that no smaller one did."""
    chosen, seen = [], set()
    for item in items:
        _shrink(item)
    for item in sorted((each for each in items if not _must_fail(each)), key=_size):
        if not chosen or not _options(item) <= seen:
            chosen.append(item)
            seen |= _options(item)
    return chosen[:limit]
