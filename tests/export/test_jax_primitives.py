"""Each primitive against JAX itself, at two sizes, in 32 bits and in 64."""

import re

import jax
import jax.ad_checkpoint
import jax.extend.core
import numpy as np
import pytest

import sardonyx as sx
from sardonyx._export.jax import rules  # noqa: F401
from sardonyx._export.jax.lower import RULES
from sardonyx._export.jax.unsupported import REASONS

from . import jax_expressions as listed
from .judge import assert_exports
from .variables import each_of, function_of, inputs_for

SCOPE = {
    **{name: getattr(jax, name) for name in ["lax", "nn", "random", "vmap", "grad"]},
    **{"jax": jax, "jnp": jax.numpy, "jsp": jax.scipy},
    **{"conv": jax.lax.conv_general_dilated, "NHWC": ("NHWC", "HWIO", "NHWC")},
}
FLOATS = [("f4", None), ("f8", None)]


def compare(expression, forms):
    function, parameters = function_of(expression, SCOPE)
    for dtype, edges in forms:
        with jax.enable_x64(dtype.endswith("8")):
            inputs = [inputs_for(expression, parameters, n, dtype, edges, np.int32) for n in (3, 6)]
            # The first sizes are enough for the other types, and spare a compilation.
            inputs = inputs if (dtype, edges) == forms[0] else inputs[1:]
            cases = [(each, jax.tree.leaves(jax.jit(function)(*each))) for each in inputs]
            assert_exports(sx.trace_jax(function, *inputs[0], verify=False), cases)
            if (dtype, edges) == forms[0]:
                assert_exports(
                    sx.trace_jax(function, *inputs[1], dynamic_shapes=False, verify=False), cases[1:]
                )


@each_of(listed.OF_FLOAT_ELEMENTS + listed.OF_ELEMENTS)
def test_floats_at_the_edges(expression):
    compare(expression, [("f4", "all"), ("f8", "all")])


@each_of(listed.OF_INTEGER_ELEMENTS + listed.OF_ELEMENTS)
def test_integers_at_the_edges(expression):
    compare(expression, [(dtype, "all") for dtype in ["i4", "i8", "i1", "u1", "u4"]])


@each_of(listed.OF_ANY_TYPE)
def test_primitives_of_any_type(expression):
    compare(expression, [("f4", "nan"), ("f8", None), ("i4", None), ("?", None)])


@each_of(listed.OF_NUMBERS)
def test_primitives_of_numbers(expression):
    compare(expression, [("f4", "nan"), ("f8", None), ("i4", None)])


@each_of(listed.OF_FLOATS)
def test_primitives_of_floats(expression):
    compare(expression, FLOATS)


@each_of([each for each in listed.NEWER if all(hasattr(jax.lax, n) for n in re.findall(r"lax\.(\w+)", each))])
def test_newer_primitives(expression):
    compare(expression, FLOATS)


def test_each_public_primitive_has_a_rule_or_a_reason():
    modules = [jax.lax, jax.lax.linalg, jax.extend.core.primitives]
    values = [getattr(module, name) for module in modules for name in dir(module) if name.endswith("_p")]
    names = {value.name for value in values if isinstance(value, jax.extend.core.Primitive)}
    assert len(names) > 150
    assert sorted(names - set(RULES) - set(REASONS)) == []
    assert set(RULES) & set(REASONS) == set()


def test_the_error_gives_the_reason():
    with pytest.raises(sx.ExportError, match=re.escape(f"eig cannot be exported: {REASONS['eig']}")):
        sx.trace_jax(lambda a: jax.numpy.linalg.eigvals(a).real, np.eye(3, dtype="f4"), dynamic_shapes=False)
