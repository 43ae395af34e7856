"""Traces Python's `if` on tracers: the function runs once for each path, and If nodes join the paths."""

from __future__ import annotations

import dis
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field

from ..._trees import TreeDef
from ...errors import Error
from .. import ops
from ..graph import Body, Refusal, Scope, Tensor, inside, recording, refusal, shared

MAX_PATHS = 64
# Protobuf parsers stop at 100 levels of messages, and each branch takes three.
MAX_NESTED = 24
# The limit on data-dependent conditions along one path, including checks that raise.
MAX_DECISIONS = 128
_HINT = "choose with np.where or sardonyx.cond, and repeat with sardonyx.while_loop"

Result = tuple[Sequence[Tensor], TreeDef]


@dataclass(eq=False)
class Path:
    """A node of the path tree: straight-line code that ends in a result, an exception or a fork."""

    scope: Scope
    end: Result | Exception | None = None
    condition: Tensor | None = None
    forks: dict[bool, Path] = field(default_factory=dict)
    # The branch, if any, that is taken only when a dynamic axis is empty.
    unusual: bool | None = None

    def is_done(self) -> bool:
        return self.end is not None or (bool(self.forks) and self.forks[False].is_done())


class Run:
    """One execution of the function, along the first unexplored path."""

    def __init__(self, start: Path) -> None:
        self.path = start
        self.decided: dict[Tensor, bool] = {}

    def decide(self, condition: Tensor, usual: bool | None) -> bool:
        if (condition := shared(condition)) in self.decided:
            return self.decided[condition]
        if len(self.decided) == MAX_DECISIONS:
            raise refusal(f"more than {MAX_DECISIONS} tests of the data follow each other", _HINT)
        path = self.path
        if path.condition is None:
            path.condition, path.unusual = condition, None if usual is None else not usual
            path.forks = {truth: Path(Scope(path.scope)) for truth in (True, False)}
        elif path.condition.op != condition.op:
            raise refusal("the function takes another course each time it is called", "keep no state in it")
        truth = self.decided[condition] = not path.forks[True].is_done()
        self.path = path.forks[truth]
        recording().scope = self.path.scope
        return truth


current_run: ContextVar[Run] = ContextVar("run")


def explore(function: Callable[[], Result]) -> Result:
    start, results = Path(recording().scope), 0
    while not start.is_done():
        token = current_run.set(run := Run(start))
        try:
            with inside(start.scope):
                tensors, layout = function()
                end: Result | Exception = list(map(shared, tensors)), layout
            results += 1
        except Exception as error:
            if not _is_deliberate(error) or recording().refusal:
                raise
            end = error
        finally:
            current_run.reset(token)
        if (swallowed := recording().refusal) is not None:
            raise swallowed
        if run.path.forks:
            raise refusal("the function takes another course each time it is called", "keep no state in it")
        if results > MAX_PATHS:
            raise refusal(f"the function has more than {MAX_PATHS} paths that depend on the data", _HINT)
        run.path.end = end
    if isinstance(result := _joined(start, 0), Exception):
        raise result
    return result


def _is_deliberate(error: Exception) -> bool:
    """Whether the error comes from a `raise` or an `assert` in the traced code, not from the exporter."""
    link = error.__traceback__
    while link and link.tb_next:
        link = link.tb_next
    if link is None or isinstance(error, Refusal | Error) or error.__context__:
        return False
    # The frames of traced code have `rebind.Globals` as their globals.
    is_traced = type(link.tb_frame.f_globals) is not dict
    return is_traced and link.tb_frame.f_code.co_code[link.tb_lasti] == dis.opmap["RAISE_VARARGS"]


def _kinds(result: Result) -> object:
    return result[1], [(each.dtype, each.ndim) for each in result[0]]


def _joined(path: Path, depth: int) -> Result | Exception:
    if path.condition is None:
        assert path.end is not None
        return path.end
    is_check = any(isinstance(fork.end, Exception) for fork in path.forks.values())
    if depth > MAX_NESTED:
        raise refusal(f"tests of the data are nested more than {MAX_NESTED} deep", _HINT)
    ends = {truth: _joined(fork, depth + (not is_check)) for truth, fork in path.forks.items()}
    yes, no = ends[True], ends[False]
    with inside(path.scope):
        if not isinstance(yes, Exception) and not isinstance(no, Exception):
            if path.unusual is None or _kinds(yes) == _kinds(no):
                return _branched(path, path.condition, yes, no)
            ends[path.unusual] = ValueError("an input is empty")
        for truth in True, False:
            if not isinstance(result := ends[truth], Exception):
                _merge(path.forks[truth].scope, path.scope)
                error, failed = ends[not truth], ~path.condition if truth else path.condition
                message = f"the function raises {type(error).__name__}: {error}".removesuffix(": ")
                return [ops.checked(each, failed, message) for each in result[0]], result[1]
    return yes


def _branched(path: Path, condition: Tensor, yes: Result, no: Result) -> Result:
    if yes[1] != no[1]:
        raise refusal(f"one branch returns {yes[1]} and the other {no[1]}", "return the same from both")
    pairs = list(zip(yes[0], no[0], strict=True))
    differing = [pair for pair in pairs if pair[0] is not pair[1]]
    bodies = (Body(path.forks[not side].scope, (), [pair[side] for pair in differing]) for side in (0, 1))
    joined = iter(ops.join(condition, *bodies))
    return [a if a is b else next(joined) for a, b in pairs], yes[1]


def _merge(scope: Scope, parent: Scope) -> None:
    for key, tensor in scope.nodes.items():
        tensor.scope = parent
        parent.nodes[tensor if key in parent.nodes else key] = tensor
    scope.nodes.clear()
