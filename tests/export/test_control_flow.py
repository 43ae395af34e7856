"""Python's tests, loops and handlers become If and Loop, and give what Python gives."""

import subprocess
import sys

import numpy as np
import pytest

import sardonyx as sx
from judges import operators

from .control_cases import CASES
from .judge import assert_exports
from .test_numpy_functions import leaves


def matrix(rows, seed=0):
    return np.random.default_rng([rows, seed]).standard_normal((rows, 4))


@pytest.mark.parametrize("name", CASES)
def test_functions(name):
    function = CASES[name]
    model = sx.trace_numpy(function, matrix(5))
    cases = []
    for x in (matrix(rows, seed) for rows in (1, 2, 9) for seed in range(6)):
        pairs = zip(leaves(function(x.copy())), model.outputs, strict=True)
        # One branch may give an int where another gives a float.
        cases.append(([x], [np.asarray(y, None if np.ndim(y) else port.dtype) for y, port in pairs]))
    assert_exports(model, cases)


def test_a_long_static_loop_is_rolled():
    def integrate(x):
        path = []
        for step in range(4000):
            x = x + 0.001 * np.sin(x + step)
            path.append(x[0, 0])
        return x, np.array(path)

    model = sx.trace_numpy(integrate, matrix(3))
    assert "Loop" in operators(model)
    assert len(model.SerializeToString()) < 5000
    assert_exports(model, [([matrix(6)], integrate(matrix(6)))])


def test_a_short_static_loop_is_unrolled():
    assert "Loop" not in operators(sx.trace_numpy(lambda x: sum(x * k for k in range(5)), matrix(3)))


def test_it_works_at_a_prompt():
    typed = """
import numpy as np, sardonyx as sx
def halved(x):
    while x.max() > 1:
        x = x / 2
    return [value for value in x if value > 0]

print("result", sx.trace_numpy(halved, np.arange(3.0))(np.array([6.0, -1, 2])))
"""
    done = subprocess.run([sys.executable, "-i"], input=typed, capture_output=True, text=True, check=True)
    assert "result [0.75 0.25]" in done.stdout, done.stderr
