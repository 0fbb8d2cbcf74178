"""What a launch owes to torch's autograd and compiler, neither of which can see into a kernel."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, ParamSpec, TypeVar

__tracebackhide__ = True  # pytest shows the user's frames, not these
P = ParamSpec("P")
Result = TypeVar("Result")


def hidden_from_dynamo(function: Callable[P, Result]) -> Callable[P, Result]:
    """Under ``torch.compile``, break the graph and run the function as plain Python."""

    @functools.wraps(function)
    def launch(*args: P.args, **kwargs: P.kwargs) -> Result:
        if "torch._dynamo" not in sys.modules:  # nothing is being compiled, and importing it takes seconds
            return function(*args, **kwargs)
        disabled: Callable[P, Result] = sys.modules["torch"].compiler.disable(function)
        return disabled(*args, **kwargs)

    return launch


def without_gradient(output: Any, inputs: Sequence[Any], kernel: str) -> Any:
    """The output, tied to the inputs so that ``backward`` through it raises. Untied, its share would be left out."""
    if not any(each.requires_grad for each in inputs):
        return output
    import torch

    class Undifferentiable(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: object, *inputs: object) -> Any:
            return output.clone()

        @staticmethod
        def backward(context: object, *gradients: object) -> NoReturn:
            raise RuntimeError(
                f"the NKI kernel {kernel} has no gradient. Call it in the forward of a torch.autograd.Function, "
                "and write that function's backward; or detach its inputs to leave it out"
            )

    return Undifferentiable.apply(*inputs)


def overwrite(tensor: Any, values: Any) -> None:
    """In place. A parameter is updated as by an optimiser; any other tensor takes on the history of the values."""
    base = tensor if tensor._base is None else tensor._base
    if base.is_leaf and base.requires_grad:
        tensor, values = tensor.detach(), values.detach()
    tensor.copy_(values.reshape(tensor.shape))
