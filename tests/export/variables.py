"""The seeded arrays that the tests' expressions name by a letter.

The first axis is n, or a multiple of it.
"""

import symtable
import zlib

import numpy as np
import pytest

from operators.harness import SEED

SHAPES = {"x": (4, 5), "y": (4, 5), "m": (5,), "p": (5,), "v": (), "w": (), "c": (1,)}
EDGES = [np.nan, np.inf, -np.inf, 0, 0.5, -0.5, 1.5, 2.5, -2.5, 1, -1, 2, 1e-12, 8, 100]


def drawn(rng, shape, dtype, edges=None):
    """Floats have no ties. `edges` mixes in NaN (`nan`), or every special value (`all`)."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind == "f":
        values, awkward = 2 * rng.standard_normal(shape), EDGES if edges == "all" else [np.nan]
    else:
        limits = np.iinfo(dtype)
        values = rng.integers(max(limits.min, -9), 10, shape, dtype)
        awkward = np.array([limits.min, limits.max, limits.max // 3], dtype)
    if edges == "all" or (edges and dtype.kind == "f"):
        values = np.where(
            rng.random(shape) < (0.6 if edges == "all" else 0.1), rng.choice(awkward, shape), values
        )
    return values.astype(dtype)


def variable(name, rng, n, dtype, edges, index_type):
    match name:
        case "b":
            return rng.random((n, 5)) < 0.5
        case "k":
            return rng.integers(-5, 5, (n, 5), index_type)
        case "j":
            return rng.integers(0, 4, n, index_type)
        case "o":
            return rng.integers(-9, 10, (n, 5), index_type)
        case "u":
            return rng.uniform(0.02, 0.98, (n, 5)).astype(dtype)
        case "s":
            return drawn(rng, 17 * n, dtype, edges)
        case "g":
            return drawn(rng, (4 * n, 9), dtype, edges)
        case "q":
            root = rng.standard_normal((n, 3, 3))
            return (root @ root.mT + 2 * np.eye(3)).astype(dtype)
    return drawn(rng, (n, *SHAPES[name]), dtype, edges)


def free_names(table):
    own = {each.get_name() for each in table.get_symbols() if each.is_global()}
    return own.union(*map(free_names, table.get_children()))


def assigned_names(table):
    return {each.get_name() for each in table.get_symbols() if each.is_assigned()}


def function_of(expression, scope):
    """Statements may come first, each ended by a semicolon."""
    table = symtable.symtable(expression, "<expression>", "exec")
    parameters = sorted(free_names(table) & {*SHAPES, *"bgkjosuq"} - assigned_names(table))
    *statements, last = expression.split("; ")
    scope = dict(scope)
    exec(f"def function({', '.join(parameters)}): {'; '.join([*statements, f'return {last}'])}", scope)
    return scope["function"], parameters


def inputs_for(expression, parameters, n, dtype, edges=None, index_type=np.int64):
    rng = np.random.default_rng([SEED, zlib.crc32(expression.encode()), n])
    return [variable(name, rng, n, dtype, edges, index_type) for name in parameters]


def lines(text):
    return [line.strip() for line in text.strip().splitlines() if line.strip()]


def each_of(expressions):
    return pytest.mark.parametrize("expression", expressions, ids=lambda expression: expression[:48])
