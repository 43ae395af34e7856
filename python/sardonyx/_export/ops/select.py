"""Joins two traced branches: by Where as far as they are a few scalar operations, and otherwise by If."""

import math
from collections.abc import Sequence

from ..graph import Body, Scope, Tensor, constant, inside, recording, shared
from ..sizes import fixed
from .checks import require, token
from .control import join
from .elementwise import where
from .shapes import number

Pair = tuple[Tensor, Tensor]

# These cannot fail, so they may run for the branch that is not taken too. Integer division can.
_HARMLESS = {
    *(
        "Abs",
        "Add",
        "Cast",
        "Ceil",
        "Clip",
        "Exp",
        "Floor",
        "Log",
        "Max",
        "Min",
        "Mul",
        "Neg",
        "Relu",
        "Sign",
    ),
    *(
        "And",
        "Equal",
        "Greater",
        "GreaterOrEqual",
        "IsInf",
        "IsNaN",
        "Less",
        "LessOrEqual",
        "Not",
        "Or",
        "Xor",
    ),
    *("Shape", "Sqrt", "Sub", "Unsqueeze", "Where"),
}
_MOST_ELEMENTS, _MOST_NODES = 16, 24


def _is_small(x: Tensor) -> bool:
    return (shape := fixed(x.shape)) is not None and math.prod(shape) <= _MOST_ELEMENTS


def _cheap_nodes(x: Tensor, scope: Scope) -> set[Tensor] | None:
    """The nodes of `scope` that compute `x`, if they are few, small and harmless."""
    found: set[Tensor] = set()
    pending = [x]
    while pending:
        if (each := pending.pop()).scope is scope and each not in found:
            is_harmless = each.op in _HARMLESS or (each.op == "Div" and each.kind == "f")
            # An operand of dynamic size may fail to broadcast.
            is_harmless &= each.op == "Shape" or all(map(_is_small, each.inputs))
            if not is_harmless or not _is_small(each) or len(found) == _MOST_NODES:
                return None
            found.add(each)
            pending += each.inputs
    return found


def _hoist(nodes: set[Tensor], scope: Scope) -> None:
    moved = {key: scope.nodes.pop(key) for key, x in list(scope.nodes.items()) if x in nodes} if nodes else {}
    recording().scope.absorb(Scope(None, moved))


def _chosen(condition: Tensor, yes: Tensor, no: Tensor) -> Tensor:
    if yes.kind == "b" and not yes.ndim and number(no) is not None:
        return ~condition | yes if number(no) else condition & yes
    return where(condition, yes, no)


def select(condition: Tensor, scopes: Sequence[Scope], pairs: Sequence[Pair]) -> list[Tensor]:
    """For each pair, its first tensor if `condition` holds.

    The scopes' checks hold under their conditions.
    """
    found: dict[Pair, Tensor] = {}
    for pair in pairs:
        cheap = [_cheap_nodes(x, scope) for x, scope in zip(pair, scopes, strict=True)]
        if pair[0] is pair[1] or (
            None not in cheap and pair[0].shape == pair[1].shape and _is_small(pair[0])
        ):
            for nodes, scope in zip(cheap, scopes, strict=True):
                _hoist(nodes or set(), scope)
            found[pair] = pair[0] if pair[0] is pair[1] else _chosen(condition, *pair)
    rest, tokens = [pair for pair in dict.fromkeys(pairs) if pair not in found], []
    for scope, is_taken in zip(scopes, (condition, ~condition), strict=True):
        for failed in list(scope.checks):
            if (nodes := _cheap_nodes(failed, scope)) is not None:
                _hoist(nodes, scope)
                require(is_taken & failed, scope.checks.pop(failed))
        with inside(scope):
            tokens.append(token())
    if has_checks := any(each is not None for each in tokens):
        first, second = (shared(constant(0)) if each is None else each for each in tokens)
        rest.append((first, second))
    yes, no = (Body(scope, (), [pair[side] for pair in rest]) for side, scope in enumerate(scopes))
    results = join(condition, yes, no)
    recording().scope.tokens += results[len(results) - has_checks :]
    found.update(zip(rest, results, strict=True))
    return [found[pair] for pair in pairs]
