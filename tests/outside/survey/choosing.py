"""Which of the many cases of one of nki-library's tests the survey runs: small ones that differ in their options."""

from enum import Enum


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


def choose(items, limit):
    """From the smallest case up, each that sets some option to a value that no smaller one did."""
    chosen, seen = [], set()
    for item in sorted((each for each in items if not _must_fail(each)), key=_size):
        if not chosen or not _options(item) <= seen:
            chosen.append(item)
            seen |= _options(item)
    return chosen[:limit]
