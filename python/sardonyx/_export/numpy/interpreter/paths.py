"""Follows all the paths through a function or one turn of a loop, earliest first, and merges those that meet.

The paths form a tree of tests. A merge turns a subtree into If nodes, and leaves one path for each place that
the subtree had reached. So a `break` or an early `return` needs no case of its own.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from ....errors import Error
from ... import ops
from ...graph import Refusal, Scope, Tensor, constant, inside, recording, refusal
from ...sizes import serials
from ..context import Undecided, context, failure, is_caught
from ..heap import Journal
from . import loops, machine
from .branches import joined
from .flow import Loop
from .frames import RAISED, REPEATS, Exit, Frame, Outcomes, State
from .merge import Merger, Mismatch, Side

# Paths that cannot be merged each trace the rest of the function.
_MAX_PATHS = 64
# A deeper tree is flattened, since protobuf limits the nesting of subgraphs.
_FLATTENED_DEPTH, _MAX_DEPTH = 6, 64

# The errors that the tracer raises only where NumPy or Python would.
_FAITHFUL = ArithmeticError, LookupError, StopIteration, UnboundLocalError, ValueError


@dataclass(eq=False)
class Path:
    """A leaf has a state.

    A fork has a condition and two sides, and what was made after `since` is on one side only.
    """

    scope: Scope
    state: State
    parent: Path | None = None
    condition: Tensor | None = None
    sides: Sequence[Path] = ()
    since: int = 0

    def leaves(self) -> list[Path]:
        return [leaf for side in self.sides for leaf in side.leaves()] or [self]

    def chain(self) -> Iterator[Path]:
        path: Path | None = self
        while path:
            yield path
            path = path.parent

    def side(self) -> Side:
        return Side(self.scope, self.state)


class Region:
    def __init__(self, frame: Frame, loop: Loop | None = None, *, is_sealed: bool = False) -> None:
        """A sealed region has one exit, since it returns to code that cannot fork."""
        self.frame, self.loop, self.is_sealed = frame, loop, is_sealed
        self.root = self.current = Path(recording().scope, frame.state)
        self.journal: Journal | None = None
        self.closing = ExitStack()

    def run(self) -> list[Exit]:
        """With one exit, the heap is as that left it.

        With more, it is as at the first fork, and each has its own.
        """
        with inside(self.root.scope), self.closing:
            while path := self._earliest():
                self._advance(path)
            return self._exits() if self.journal else [Exit(constant(True), self.root.state)]

    def _is_running(self, state: State) -> bool:
        return state.place >= 0 and (not self.loop or state.place in self.loop.members)

    def _earliest(self) -> Path | None:
        while self.root.sides:
            leaves = self.root.leaves()
            if len(leaves) > _MAX_PATHS:
                raise refusal(
                    f"the function has more than {_MAX_PATHS} paths that hold values of different kinds",
                    "give each variable the same type and rank in every branch",
                )
            running = [leaf for leaf in leaves if self._is_running(leaf.state)]
            first = min(running, key=lambda leaf: self.frame.program.ranks[leaf.state.place], default=None)
            if first is None:
                return None
            peers = [leaf for leaf in running if leaf.state.place == first.state.place]
            if repeating := [leaf for leaf in peers if leaf.state.answers]:
                return repeating[0]
            if fork := self._meeting(peers):
                self._collapse(fork)
            elif len([*first.chain()]) > _FLATTENED_DEPTH and self._meeting(leaves):
                self._collapse(self.root)
            else:
                return first
        return self.root if self._is_running(self.root.state) else None

    def _enter(self, path: Path) -> None:
        if path is not self.current and self.journal:
            self._park()
            self.journal.load(path.state.heap)
        self.current, self.frame.state, recording().scope = path, path.state, path.scope

    def _park(self) -> None:
        if self.journal and not self.current.sides:
            self.current.state.heap = self.journal.snapshot()

    def _advance(self, path: Path) -> None:
        self._enter(path)
        frame, state, header = self.frame, path.state, self.loop and self.loop.header
        inner = None if state.place == header or state.answers else frame.program.loops.get(state.place)
        try:
            if inner:
                self._graft(path, loops.advance(frame, inner))
            else:
                machine.run(frame, frame.program.lines if self.root.sides else frame.program.blocks)
        except Undecided as test:
            return self._fork(path, test)
        except Outcomes as outcomes:
            return self._resume(path, outcomes.exits)
        except Exception as error:
            frame.state = state
            return self._raise(path, error, may_handle=not inner)
        for leaf in path.leaves():
            leaf.state.place = REPEATS if leaf.state.place == header else leaf.state.place

    def _open(self, exits: Sequence[Exit] = ()) -> Journal:
        if len([*recording().scope.chain()]) > _MAX_DEPTH:
            raise refusal("tests of the data are nested too deeply", "write recursion as a loop")
        self.frame.may_suspend = False
        self.journal = self.journal or self.closing.enter_context(context().heap.journal())
        self.journal.since = next(serials)
        for owner, _ in (entry for each in exits for entry in each.state.heap.values()):
            context().heap.record(owner)
        return self.journal

    def _fork(self, path: Path, test: Undecided) -> None:
        self._open()
        exits = [Exit(test.condition, path.state.copy(heap={})) for _ in range(2)]
        for truth, (_, state) in zip((True, False), exits, strict=True):
            state.answers.append(truth)
            state.is_unusual |= test.usually is not None and truth != test.usually
        self._graft(path, exits)

    def _resume(self, path: Path, exits: list[Exit]) -> None:
        """Go on after a call, once for each of its outcomes."""
        caller, op = path.state, self.frame.program.ops[path.state.place]
        kept = caller.stack[: len(caller.stack) - op.count]
        states = [
            caller.copy(heap=end.heap, answers=[], is_unusual=caller.is_unusual or end.is_unusual)
            for _, end in exits
        ]
        self._graft(path, [Exit(each.condition, state) for each, state in zip(exits, states, strict=True)])
        for state, (_, end) in zip(states, exits, strict=True):
            if end.place == RAISED:
                self._unwind(state, end.stack[0])
            else:
                state.place, state.stack = state.place + 1, [*kept, *end.stack]
                state.place = REPEATS if self.loop and state.place == self.loop.header else state.place

    def _graft(self, path: Path, exits: list[Exit]) -> None:
        """Make the current path a chain of forks, with a leaf for each exit."""
        if len(exits) == 1:
            path.state = self.frame.state = exits[0].state
            return context().heap.apply(path.state.heap)
        base = self._open(exits).snapshot()
        for _, state in exits:
            state.heap = base | state.heap
        self._chain(path, exits)

    def _chain(self, path: Path, exits: list[Exit]) -> None:
        for at, (condition, state) in enumerate(exits[:-1]):
            path.condition, path.since = condition, next(serials)
            path.sides = [Path(Scope(path.scope), each, path) for each in (state, exits[at + 1].state)]
            for other, (_, each) in enumerate(exits[at:]):
                each.learn(condition, not other)
            path = path.sides[1]
        path.state, path.sides = exits[-1].state, ()

    def _raise(self, path: Path, error: Exception, *, may_handle: bool) -> None:
        vars(error).setdefault("lines", [frame.line for frame in reversed(context().frames)])
        is_ours = isinstance(error, Refusal | Error | RecursionError)
        if (
            is_ours
            and may_handle
            and path.state.place not in self.frame.program.may_return
            and path.parent
            and "INTERPRETED" not in self.frame.function.__globals__
            and not is_caught(ValueError)
        ):
            # Only the wording of an exception is lost.
            error, is_ours, recording().refusal = ValueError(f"see line {self.frame.line[1]}"), False, None
        if may_handle and not is_ours and is_caught(type(error)):
            return self._unwind(path.state, error)
        is_real = isinstance(error, _FAITHFUL) or "is_deliberate" in vars(error) or "NoneType" in str(error)
        if not path.parent or not (path.state.is_unusual or (is_real and not is_ours)):
            raise error
        self._prune(path, error)

    def _unwind(self, state: State, error: Exception) -> None:
        handler, state.answers = self.frame.program.ops[state.place].handler, []
        if handler:
            state.place, state.stack[handler.depth :] = (
                handler.target,
                [*[None] * handler.has_position, error],
            )
        else:
            state.place, state.stack = RAISED, [error]

    def _prune(self, path: Path, error: Exception) -> None:
        """Replace a path with a check that no run takes it."""
        fork, recording().refusal = path.parent, None
        assert fork
        assert fork.condition is not None
        [other] = [side for side in fork.sides if side is not path]
        self._enter(other.leaves()[0])
        with inside(fork.scope):
            ops.require(fork.condition if path is fork.sides[0] else ~fork.condition, failure(error))
        fork.scope.absorb(other.scope)
        fork.state, fork.condition, fork.sides, fork.since = (
            other.state,
            other.condition,
            other.sides,
            other.since,
        )
        for side in fork.sides:
            side.parent, side.scope.parent = fork, fork.scope
        self.current = fork if self.current is other else self.current

    def _merger(self, sides: Sequence[Side], fork: Path, *, is_final: bool = False) -> Merger:
        assert self.journal
        return Merger(self.frame, sides, self.journal, fork.scope, fork.since, is_final=is_final)

    def _meeting(self, leaves: list[Path], *, is_final: bool = False) -> Path | None:
        """The lowest fork above two of these paths that can be merged."""
        pairs = [(a, b) for a, b in itertools.combinations(leaves, 2) if a.state.place == b.state.place]
        forks = [next(fork for fork in a.chain() if fork in b.chain()) for a, b in pairs]
        if pairs:
            self._park()
        for fork, (a, b) in sorted(zip(forks, pairs, strict=True), key=lambda found: -found[0].since):
            try:
                self._merger([a.side(), b.side()], fork, is_final=is_final)
            except Mismatch:
                continue
            return fork
        return None

    def _collapsed(self, path: Path, is_final: bool) -> list[Exit]:
        if path.condition is None or not path.sides:
            return [Exit(constant(True), path.state)]
        yes, no = (self._collapsed(side, is_final) for side in path.sides)
        scopes = [side.scope for side in path.sides]
        with inside(path.scope):
            return joined(
                path.condition, scopes, yes, no, lambda sides: self._merger(sides, path, is_final=is_final)
            )

    def _collapse(self, fork: Path, *, is_final: bool = False) -> None:
        assert self.journal
        self._park()
        count, exits = len(fork.leaves()), self._collapsed(fork, is_final)
        if len(exits) == count and not is_final:
            raise refusal("the paths through this code cannot be merged", "give its variables one type each")
        self._open(exits)
        self._chain(fork, exits)
        self.current = fork.leaves()[0]
        self.journal.load(self.current.state.heap)

    def _exits(self) -> list[Exit]:
        assert self.journal
        while fork := self._meeting(self.root.leaves()):
            self._collapse(fork)
        if self.is_sealed:
            self._seal()
        self._park()
        exits = self._collapsed(self.root, False)
        self._open(exits).load(exits[0].state.heap if len(exits) == 1 else {})
        if len(exits) == 1:
            exits[0].state.heap = {}
        return exits

    def _seal(self) -> None:
        while self.root.sides:
            leaves = self.root.leaves()
            if raised := [leaf for leaf in leaves if leaf.state.place == RAISED]:
                self._prune(raised[0], raised[0].state.stack[0])
            elif fork := self._meeting(leaves, is_final=True):
                self._collapse(fork, is_final=True)
            elif unusual := [leaf for leaf in leaves if leaf.state.is_unusual]:
                self._prune(unusual[0], Refusal("the result is of another kind"))
            else:
                first, second = (leaf.state.stack[0] for leaf in leaves[:2])
                raise refusal(
                    f"the results of two branches differ in type or rank: {first!r} and {second!r}",
                    "return the same number of arrays from both, with the same number of axes",
                )
