"""The state of one trace, and the tests of the data that a rule may ask for."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import CodeType
from typing import TYPE_CHECKING, Any

from .. import ops
from ..graph import Refusal, Tensor, shared
from .heap import Heap

if TYPE_CHECKING:
    from .comparisons import Comparison
    from .interpreter.frames import Frame

# An operation: its function's code, and its place in that.
Site = tuple[CodeType, int]


@dataclass
class Context:
    # A cautious trace keeps Python's constants constant: it rolls no static loop, and merges no two
    # constants.
    is_cautious: bool
    # The size of each dynamic axis in the samples.
    sample_sizes: Mapping[str, int]
    # The operations that make a dict or a set which gets traced keys. A trace adds to them, for the next.
    table_sites: set[Site]
    # Whether a cautious trace would have differed so far.
    was_bold: bool = False
    heap: Heap = field(default_factory=Heap)
    frames: list[Frame] = field(default_factory=list)
    # The tracer of each real array that the code has reached, by the array's id.
    captured: dict[int, tuple[Any, Any]] = field(default_factory=dict)
    # The objects that a library has made from constants during the trace, by their ids.
    made_eagerly: dict[int, Any] = field(default_factory=dict)
    managers: ExitStack = field(default_factory=ExitStack)
    # NumPy makes every new array C-contiguous until something is transposed or fancy-indexed.
    layouts_are_plain: bool = True
    # Whether a tracer has been asked for its text during the current operation.
    made_text: bool = False
    has_dynamic_lists: bool = False
    comparisons: dict[Tensor, Comparison] = field(default_factory=dict)
    # Whether the trace has done more than apply ufuncs, which check their operands' sizes by themselves.
    relies_on_sizes: bool = False
    # For each loop that is being rolled, whether it could be unrolled too.
    rolling: list[bool] = field(default_factory=list)
    # Whether None may be merged with a value, as it is once the first turn of a loop has been peeled in vain.
    merges_none: bool = False
    # The operation that made each dict and set, by its id.
    sites: dict[int, Site] = field(default_factory=dict)
    # The ids of the random generators that the traced code has seeded.
    seeded: set[int] = field(default_factory=set)
    # The cursors that a generator has used up before their time, by their ids.
    overrun: dict[int, Any] = field(default_factory=dict)
    # The cursor of each iterator that native code has made, by the iterator's id.
    cursors: dict[int, Any] = field(default_factory=dict)


CONTEXT: ContextVar[Context] = ContextVar("context")


def context() -> Context:
    if current := CONTEXT.get(None):
        return current
    raise Refusal("a traced value was used after its trace, or on another thread")


class Undecided(BaseException):
    """Makes the interpreter fork, and repeat the current operation once for each outcome of a test."""

    def __init__(self, condition: Tensor, usually: bool | None) -> None:
        self.condition, self.usually = condition, usually


def decide(condition: Tensor, usually: bool | None = None) -> bool:
    """The truth of a scalar on the current path.

    `usually` is its truth for inputs that are not odd in size.
    """
    if (known := ops.number(condition)) is not None:
        return bool(known)
    frame = context().frames[-1]
    if frame.answered < len(frame.state.answers):
        truth = frame.state.answers[frame.answered]
    elif (found := frame.state.truth_of(shared(condition))) is None:
        raise Undecided(shared(condition), usually)
    else:
        frame.state.answers.append(truth := found)
    frame.answered += 1
    return truth


def is_rare(holds: Any) -> bool:
    """Test a scalar that is seldom true. If the path for that cannot be exported, the model fails on it."""
    return decide(holds.tensor, False) if hasattr(holds, "tensor") else bool(holds)


def is_caught(kind: type[BaseException]) -> bool:
    """Whether an exception from the current operation may reach an `except`."""
    return any(frame.may_catch(kind) for frame in context().frames)


def raise_if(condition: Tensor, error: Exception) -> None:
    """Raise as the real function would. Unless the traced code may catch the error, that is only a check."""
    condition = ops.reshape(condition, ())
    if ops.number(condition) is None and not is_caught(type(error)):
        if context().frames[-1].state.truth_of(shared(condition)) is not False:
            ops.require(condition, failure(error))
    elif decide(condition):
        raise error


def failure(error: BaseException) -> str:
    if isinstance(error, Refusal):
        return f"the export does not cover this input, for which {str(error).splitlines()[0]}"
    return f"the function raises {type(error).__name__}: {error}".removesuffix(": ")
