"""Runs the operations of one path.

An operation changes the stack only once it has succeeded, so it can be repeated.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Container
from typing import Any

from ...graph import recording, refusal
from ..context import context
from . import iterators, operations
from .bytecode import NULL, Op
from .frames import RETURNED, YIELDED, Frame
from .values import received, settled


def run(frame: Frame, stops: Container[int]) -> None:
    """Run at least one operation, and then up to one of `stops` or the end."""
    state, ops = frame.state, frame.program.ops
    while True:
        op, frame.answered = ops[state.place], 0
        target = _STEPS[op.kind](frame, state.stack, op)
        state.place = state.place + 1 if target is None else target
        if state.answers:
            state.answers = []
        if state.place < 0 or state.place in stops:
            return


def _apply(frame: Frame, stack: list[Any], op: Op) -> None:
    first, (name, *fixed) = len(stack) - op.count, op.arg
    context().made_text = False
    for operand in stack[first:] if context().heap.reads else ():
        context().heap.note_read(operand)
    value = getattr(operations, name)(*fixed, *stack[first:])
    if swallowed := recording().refusal:
        raise swallowed
    stack[first:] = [received(value)]


def _load(frame: Frame, stack: list[Any], op: Op) -> None:
    if op.arg not in frame.state.variables:
        raise UnboundLocalError(f"the variable {op.arg} has no value yet")
    stack.append(settled(frame.state.variables[op.arg]))


def _store(frame: Frame, stack: list[Any], op: Op) -> None:
    if op.kind == "store" and (value := stack.pop()) is not NULL:
        frame.state.variables[op.arg] = value
    else:
        frame.state.variables.pop(op.arg, None)


def _load_global(frame: Frame, stack: list[Any], op: Op) -> None:
    for names in frame.namespaces:
        if op.arg in names:
            context().heap.note_read(names, op.arg)
            return stack.append(received(names[op.arg]))
    raise NameError(f"name {op.arg!r} is not defined")


def _swap(_: Frame, stack: list[Any], op: Op) -> None:
    stack[-1], stack[-op.arg] = stack[-op.arg], stack[-1]


def _pop(_: Frame, stack: list[Any], op: Op) -> None:
    stack.pop()


def _branch(_: Frame, stack: list[Any], op: Op) -> int | None:
    truth = operations.truth(stack[-1])
    stack.pop()
    return op.target if truth == op.arg else None


def iterator_on(stack: list[Any]) -> Any:
    return stack[-2] if stack[-1] is NULL else stack[-1]


def _test(_: Frame, stack: list[Any], op: Op) -> int | None:
    if iterators.goes_on(iterator_on(stack)):
        return None
    if sys.version_info < (3, 12):
        stack.pop()
    if sys.version_info >= (3, 12) or op.arg == "send":
        stack.append(None)
    return op.target


def _finish(_: Frame, stack: list[Any], op: Op) -> int:
    del stack[:-1]
    return RETURNED


def _throw(_: Frame, stack: list[Any], op: Op) -> None:
    error = RuntimeError("No active exception to reraise") if stack[-1] is NULL else stack[-1]
    error = error() if isinstance(error, type) else error
    vars(error)["is_deliberate"] = True
    raise error


def _emit(frame: Frame, stack: list[Any], op: Op) -> int | None:
    assert frame.yielded is not None
    context().heap.touch(frame.yielded)
    frame.yielded.append(stack.pop())
    stack.append(None)
    if not frame.may_suspend:
        return None
    stack.append(frame.state.place + 1)
    return YIELDED


def _unknown(_: Frame, stack: list[Any], op: Op) -> None:
    raise refusal(f"Python's instruction {op.arg} cannot be traced", "write this line another way")


_STEPS: dict[str, Callable[[Frame, list[Any], Op], int | None]] = {
    "const": lambda _, stack, op: stack.append(op.arg),
    "load": _load,
    "take": lambda frame, stack, op: stack.append(frame.state.variables.pop(op.arg, NULL)),
    "store": _store,
    "delete": _store,
    "load_global": _load_global,
    "pop": _pop,
    "copy": lambda _, stack, op: stack.append(stack[-op.arg]),
    "swap": _swap,
    "spread": lambda _, stack, op: stack.extend(map(received, reversed(stack.pop()))),
    "apply": _apply,
    "jump": lambda _, stack, op: op.target,
    "branch": _branch,
    "test": _test,
    "advance": lambda _, stack, op: stack.append(received(iterator_on(stack).advance())),
    "finish": _finish,
    "throw": _throw,
    "emit": _emit,
    "unknown": _unknown,
}
