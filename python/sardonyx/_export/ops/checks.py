"""Run-time assertions.

ONNX has none, so a Gather goes out of range, and its node is named after the message.
"""

import functools
from collections.abc import Sequence

import numpy as np

from ..graph import Tensor, constant, node, recording, shared
from .complex_parts import by_parts
from .elementwise import cast, equal
from .measure import scalar
from .shapes import number, reshape, unsqueeze


@by_parts
def _behind(x: Tensor, index: Tensor, message: str) -> Tensor:
    # Of each slice that it gathers, ONNX Runtime copies only the first string.
    axis = x.ndim if x.kind in "OU" else 0
    return node("Gather", [unsqueeze(x, axis), index], x.type, axis=axis, name=message)


def checked(x: Tensor, failed: Tensor, message: str) -> Tensor:
    """Return `x` behind an assertion that `failed` is false."""
    if number(failed) is not None and not number(failed):
        return x
    return _behind(x, cast(reshape(failed, ()), np.int64), message)


def require(failed: Tensor, message: str) -> None:
    """Fail any run that reaches the current scope with `failed` true."""
    failed, scope = shared(reshape(failed, ())), recording().scope
    if (number(failed) is None or number(failed)) and not any(
        failed in each.checks for each in scope.chain()
    ):
        scope.checks[failed] = message


def token() -> Tensor | None:
    """An int64 zero that is computed from the current scope's checks so far, if it has any."""
    scope = recording().scope
    for axis in scope.filled:
        require(equal(scalar(axis), 0), f"the export needs {axis} >= 1")
    parts = [checked(constant(0), failed, message) for failed, message in scope.checks.items()] + scope.tokens
    return functools.reduce(Tensor.__add__, parts) if parts else None


def guarded(outputs: Sequence[Tensor]) -> list[Tensor]:
    """The outputs of the current scope, each behind all of its checks."""
    scope, zero = recording().scope, token()
    if zero is not None and len(scope.checks) == 1 and not scope.tokens:
        [(failed, message)] = scope.checks.items()
        return [checked(x, failed, message) for x in outputs]
    return [shared(x) if zero is None else _behind(x, zero, "checked") for x in outputs]
