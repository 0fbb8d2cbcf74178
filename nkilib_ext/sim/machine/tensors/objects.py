"""``NKIObject``: the base class of the records that kernels build and pass around."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

_SIMULATOR = __name__.partition("machine.")[0]


class NKIObject:
    """A dataclass, decorated or not. A field that is left out is None, and a keyword that is no field becomes one."""

    __slots__ = ()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # @dataclass runs after this hook, so its initialiser can be relaxed only when the first instance is made.
        # The simulator's own subclasses are made too often to pay for that.
        if cls.__new__ is object.__new__ and not cls.__module__.startswith(_SIMULATOR):
            cls.__new__ = staticmethod(_new_record)  # type: ignore[assignment]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        fields = list({name: None for kind in reversed(type(self).__mro__) for name in inspect.get_annotations(kind)})
        if len(args) > len(fields):
            raise TypeError(f"{type(self).__name__} has {len(fields)} field(s), but was given {len(args)}")
        defaults = {name: getattr(type(self), name, None) for name in fields}
        for name, value in (defaults | dict(zip(fields, args, strict=False)) | kwargs).items():
            setattr(self, name, value)
        self.__post_init__()

    def __post_init__(self, *init_only_fields: Any) -> None:
        """For subclasses to finish themselves in."""


def _new_record(cls: type[Any], /, *args: Any, **kwargs: Any) -> Any:
    for kind in cls.__mro__:
        initialiser = vars(kind).get("__init__")
        if dataclasses.is_dataclass(kind) and _is_generated(initialiser):
            kind.__init__ = _relaxed(initialiser)  # type: ignore[method-assign, arg-type]
    return object.__new__(cls)


def _is_generated(function: object) -> bool:
    """Whether @dataclass wrote this initialiser. One that the user wrote keeps Python's rules."""
    return inspect.isfunction(function) and "__create_fn__" in function.__code__.co_qualname


def _relaxed(initialiser: Callable[..., None]) -> Callable[..., None]:
    parameters = list(inspect.signature(initialiser).parameters.values())[1:]
    declared = {each.name for each in parameters}

    @functools.wraps(initialiser)
    def initialise(self: object, /, *args: Any, **kwargs: Any) -> None:
        for name in [name for name in kwargs if name not in declared]:
            object.__setattr__(self, name, kwargs.pop(name))
        omitted = {each.name: None for each in parameters[len(args) :] if each.default is each.empty}
        initialiser(self, *args, **omitted | kwargs)

    return initialise
