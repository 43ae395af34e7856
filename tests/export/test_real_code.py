"""Functions as people write them give their own results, at sizes that the trace did not see."""

import numpy as np
import pytest

import sardonyx as sx

from .judge import assert_exports
from .real_cases import CASES
from .test_numpy_functions import leaves


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", CASES)
def test_functions(name):
    function, make_inputs = CASES[name]
    model = sx.trace_numpy(function, *make_inputs(3))
    cases = [(inputs, leaves(function(*map(np.copy, inputs)))) for inputs in map(make_inputs, (2, 7))]
    assert_exports(model, cases)
