"""Converts JAX's symbolic dimensions (shape polymorphism) to our symbolic sizes."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from ..sizes import Size, larger, product, smaller

_OPERATIONS: dict[object, Callable[..., Size]] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul},
    ast.USub: operator.neg,
    ast.Pow: lambda base, exponent: product([base] * exponent),
    **{"floordiv": operator.floordiv, "mod": operator.mod, "max": larger, "min": smaller},
}


def evaluate(formula: object, sizes: Mapping[str, Size]) -> Size:
    """Convert a JAX dimension by parsing its text, which is its only public form."""

    def value(term: ast.expr) -> Size:
        match term:
            case ast.Constant(value=int() as number):
                return number
            case ast.Name():
                return sizes[term.id]
            case ast.UnaryOp():
                return _OPERATIONS[type(term.op)](value(term.operand))
            case ast.BinOp():
                return _OPERATIONS[type(term.op)](value(term.left), value(term.right))
            case ast.Call(func=ast.Name(id=name)):
                return _OPERATIONS[name](*map(value, term.args))
        raise ValueError(f"the size {formula} is not understood")

    if isinstance(formula, int | np.integer):
        return int(formula)
    return value(ast.parse(str(formula).replace("^", "**").strip(), mode="eval").body)


def translated(parameter: Any, sizes: Mapping[str, Size]) -> Any:
    """Convert every dimension in an equation's parameter."""
    if type(parameter) in (tuple, list):
        return tuple(translated(each, sizes) for each in parameter)
    is_size = isinstance(parameter, np.integer) or jax.export.is_symbolic_dim(parameter)
    return evaluate(parameter, sizes) if is_size else parameter


def missing_bound(error: Exception, samples: Mapping[str, int]) -> tuple[str, str] | None:
    """The constraint (larger, smaller) that settles an inconclusive comparison as the samples do."""
    text = str(error)
    pairs = re.findall(r"comparison '([^']+)' [<>]=? '([^']+)' is inconclusive", text)
    pairs += re.findall(r"\b(?:min|max)\(([^(),]+), ([^(),]+)\)", text)
    for first, second in pairs[:1]:
        is_strict = f"'{first}' > '{second}'" in text or f"'{first}' <= '{second}'" in text
        gap = evaluate(f"({first}) - ({second})", samples)
        assert isinstance(gap, int)
        if "is inconclusive" not in text:
            return (first, second) if gap > 0 else (second, first)
        if is_strict:
            return (first, f"{second} + 1") if gap > 0 else (second, first)
        return (first, second) if gap >= 0 else (second, f"{first} + 1")
    return None
