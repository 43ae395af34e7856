"""The control-flow graph of a function: the order of its operations, its loops and its live variables."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from types import CodeType

from .bytecode import Op, decode


@dataclass(frozen=True)
class Loop:
    header: int
    members: frozenset[int]


class Program:
    def __init__(self, code: CodeType) -> None:
        self.code, self.ops = code, decode(code)
        self._successors = [self._following(at, op) for at, op in enumerate(self.ops)]
        order = self._postorder()
        # Each operation comes after all that lead to it, but for the edges back to a loop's header.
        self.ranks = {at: -rank for rank, at in enumerate(order)}
        self._predecessors: dict[int, list[int]] = {at: [] for at in order}
        for at in order:
            for later in self._successors[at]:
                self._predecessors[later].append(at)
        headers = {to for at in order for to in self._successors[at] if self.ranks[to] <= self.ranks[at]}
        self.loops = {header: self._natural_loop(header) for header in headers}
        self.blocks = {to for at in order if self.ops[at].target is not None for to in self._successors[at]}
        self.blocks |= headers
        self.lines = self.blocks | {at for at in order if self.ops[at].line != self.ops[at - 1].line}

    @staticmethod
    def _following(at: int, op: Op) -> list[int]:
        direct = [] if op.kind in ("jump", "finish", "throw", "unknown") else [at + 1]
        return [
            *([op.handler.target] if op.handler else []),
            *([] if op.target is None else [op.target]),
            *direct,
        ]

    def _postorder(self) -> list[int]:
        order, seen, pending = [], {0}, [(0, iter(self._successors[0]))]
        while pending:
            later = next((each for each in pending[-1][1] if each not in seen), None)
            if later is None:
                order.append(pending.pop()[0])
            else:
                seen.add(later)
                pending.append((later, iter(self._successors[later])))
        return order

    def _natural_loop(self, header: int) -> Loop:
        members = {header}
        pending = [at for at in self._predecessors[header] if self.ranks[at] >= self.ranks[header]]
        while pending:
            if (at := pending.pop()) not in members:
                members.add(at)
                pending += self._predecessors[at]
        return Loop(header, frozenset(members))

    @functools.cached_property
    def may_return(self) -> set[int]:
        """The operations from which the function may return. From the others it can only raise."""
        found, pending = set(), [at for at in self.ranks if self.ops[at].kind in ("finish", "emit")]
        while pending:
            if (at := pending.pop()) not in found:
                found.add(at)
                pending += self._predecessors[at]
        return found

    @functools.cached_property
    def live(self) -> list[set[str]]:
        """For each operation, the variables that may be read from there on before they are written."""
        live: list[set[str]] = [set() for _ in self.ops]
        pending = sorted(self.ranks, key=self.ranks.__getitem__)
        while pending:
            op = self.ops[at := pending.pop()]
            found = set().union(*(live[later] for later in self._successors[at]))
            if op.kind in ("load", "take"):
                found.add(op.arg)
            elif op.kind in ("store", "delete"):
                found.discard(op.arg)
            if found != live[at]:
                live[at] = found
                pending += self._predecessors[at]
        return live


@functools.lru_cache(4096)
def _program(code: CodeType, _file: str) -> Program:
    return Program(code)


def program_of(code: CodeType) -> Program:
    # Code objects compare equal across files.
    return _program(code, code.co_filename)
