"""Each covered function against SciPy itself, at two sizes of a dynamic axis."""

import numpy as np
import pytest
from scipy import fft, fftpack, integrate, interpolate, linalg, ndimage, signal, spatial, special, stats

import sardonyx as sx

from .judge import assert_exports
from .scipy_expressions import EXPRESSIONS
from .test_numpy_functions import leaves
from .variables import each_of, function_of, inputs_for

MODULES = (
    fft,
    fftpack,
    integrate,
    interpolate,
    linalg,
    ndimage,
    signal,
    spatial,
    spatial.distance,
    special,
    stats,
)
SCOPE = {module.__name__.rpartition(".")[2]: module for module in MODULES}
SCOPE |= {"np": np, "Rotation": spatial.transform.Rotation}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@each_of(EXPRESSIONS)
def test_functions(expression):
    function, parameters = function_of(expression, SCOPE)
    inputs = [inputs_for(expression, parameters, n, "f8") for n in (3, 5)]
    axes = [{0: {"s": "time", "g": "height"}.get(name, "n")} for name in parameters]
    model = sx.trace_numpy(function, *inputs[0], dynamic_shapes=axes, verify=False)
    assert_exports(model, [(each, leaves(function(*map(np.copy, each)))) for each in inputs])
