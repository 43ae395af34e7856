"""A running function, and the state of one path through it."""

from __future__ import annotations

import builtins
import functools
import itertools
from collections import ChainMap
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import Any, NamedTuple

from ...graph import Tensor
from ...sizes import serials
from ..comparisons import implied
from ..heap import Snapshot
from .bytecode import HANDLED
from .flow import Program

# The places of a path that has returned, raised, yielded, or come back to the header of the current loop.
RETURNED, RAISED, YIELDED, REPEATS = -1, -2, -3, -4


@dataclass(frozen=True)
class Progress:
    """How far a path has come in a loop that is unrolled so far."""

    since: int
    turns: int = 0
    # The turns whose end depended on the data, and the failed attempts to roll the loop.
    forks: int = 0
    failures: int = 0
    error: Exception | None = None


@dataclass(eq=False)
class State:
    place: int
    stack: list[Any]
    variables: dict[str, Any]
    decided: dict[Tensor, bool] = field(default_factory=dict)
    # The outcomes of the tests that the current operation has asked for so far.
    answers: list[bool] = field(default_factory=list)
    # While another path runs, what the journalled objects hold on this one.
    heap: Snapshot = field(default_factory=dict)
    # Whether the path is taken only for an empty input, or a loop without turns.
    is_unusual: bool = False
    loops: dict[int, Progress] = field(default_factory=dict)

    def copy(self, **changes: Any) -> State:
        fields = "stack", "variables", "decided", "answers", "heap", "loops"
        return replace(self, **{name: getattr(self, name).copy() for name in fields} | changes)

    def truth_of(self, condition: Tensor) -> bool | None:
        if condition.op != "Not":
            return self.decided.get(condition, implied(condition, self.decided))
        return None if (truth := self.truth_of(condition.inputs[0])) is None else not truth

    def learn(self, condition: Tensor, truth: bool) -> None:
        if condition.op == "Not":
            return self.learn(condition.inputs[0], not truth)
        self.decided[condition] = truth


class Swallowing(functools.partial[Any]):
    """The `__exit__` of a context manager that may swallow an exception."""


class Exit(NamedTuple):
    """One way in which some code ends. The conditions of its exits exclude each other."""

    condition: Tensor
    state: State


class Outcomes(BaseException):
    """Makes a caller fork, since the paths through a function could not be merged."""

    def __init__(self, exits: list[Exit]) -> None:
        self.exits = exits


@dataclass(eq=False)
class Frame:
    function: FunctionType
    program: Program
    state: State
    # How many of the state's answers the current operation has used.
    answered: int = 0
    # For a generator, what it has yielded.
    yielded: list[Any] | None = None
    may_suspend: bool = False
    is_library: bool = False
    # Those of the loops that it is in, outermost first.
    headers: list[int] = field(default_factory=list)
    since: int = field(default_factory=lambda: next(serials))

    @property
    def line(self) -> tuple[str, int]:
        return self.program.code.co_filename, self.program.ops[max(self.state.place, 0)].line

    @property
    def namespaces(self) -> tuple[dict[str, Any], ...]:
        """Where a global name is looked up."""
        return self.function.__globals__, vars(builtins)

    def may_catch(self, kind: type[BaseException]) -> bool:
        """Whether a handler of the current operation does more with such an exception than raise it again."""
        ops = self.program.ops
        handler = ops[self.state.place].handler if self.state.place >= 0 else None
        while handler:
            opening = itertools.takewhile(lambda op: op.target is None, ops[handler.target :][:16])
            if any(op.arg == ("leave",) for op in opening):
                if any(isinstance(each, Swallowing) for each in self.state.stack):
                    return True
            elif ops[handler.target].kind == "take" and self._may_match(handler.target, kind):
                return True
            handler = ops[handler.target].handler
        return False

    def _may_match(self, place: int, kind: type[BaseException]) -> bool:
        """Reads the classes of the `except` clauses from `place` on, as far as they are global names."""
        classes: list[Any] = []
        for op in self.program.ops[place:]:
            if op.kind == "load_global":
                classes.append(ChainMap(*self.namespaces).get(op.arg))
            elif op.kind == "apply" and op.arg[0] == "get_attribute" and classes:
                classes[-1] = getattr(classes[-1], op.arg[1], None)
            elif op.kind == "branch" and classes and op.target and op.arg is False:
                may_match = any(not isinstance(each, type) or issubclass(kind, each) for each in classes)
                return may_match or (
                    self.program.ops[op.target].kind != "throw" and self._may_match(op.target, kind)
                )
            elif op.arg not in (HANDLED, ("matches",), ("build_tuple",)) and op.kind not in (
                "swap",
                "copy",
                "pop",
                "const",
            ):
                break
        return True
