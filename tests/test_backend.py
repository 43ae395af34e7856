"""The ONNX backend interface, under the onnx package's own runner too."""

import re
import warnings

import numpy as np
import onnx.backend.test
import pytest
from onnx import helper

import sardonyx as sx
from samples import dense, identity, normal, saved
from test_conformance import EXCEPTIONS

with warnings.catch_warnings(action="ignore"):
    RUNNER = onnx.backend.test.BackendTest(sx.backend, __name__)
for pattern in EXCEPTIONS:
    RUNNER.xfail(f"^({pattern})_cpu$")

# The runner takes the length of each item of a sequence, and one of these is a scalar.
RUNNER.xfail("^test_loop16_seq_none_cpu$")

# The real models have tests of their own, which write nothing into the home folder.
for name, case in RUNNER.test_cases.items():
    if name != "OnnxBackendRealModelTest":
        for method in [method for method in vars(case) if re.fullmatch("test_.*_cuda", method)]:
            delattr(case, method)
        globals()[name] = case
del case

X = normal(2, 4)


def test_any_model_and_any_form_of_inputs(tmp_path):
    proto, w = dense()
    for model in proto, sx.load(proto), saved(proto, tmp_path / "model.onnx"):
        prepared = sx.backend.prepare(model, "CPU", intra_op_num_threads=1)
        for outputs in prepared.run([X]), prepared.run({"x": X}), sx.backend.run_model(model, X):
            assert len(outputs) == 1
            assert outputs[0] is outputs["y"] is outputs.y
            np.testing.assert_allclose(outputs[0], np.maximum(X @ w, 0), atol=1e-6)
    with pytest.raises(sx.InputError, match="takes 1 inputs, but is given 2"):
        prepared.run([X, X])


def test_only_the_cpu_is_a_device():
    assert [sx.backend.supports_device(device) for device in ("CPU", "CUDA:0")] == [True, False]
    with pytest.raises(sx.UnsupportedError, match="CUDA"):
        sx.backend.prepare(dense()[0], "CUDA")


def test_one_node():
    softmax, x = helper.make_node("Softmax", ["x"], ["y"]), normal(2, 3, 4)
    for options, axes in ({}, -1), ({"opset_version": 11}, (1, 2)):
        [y] = sx.backend.run_node(softmax, [x], **options)
        np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(axes, keepdims=True), rtol=1e-5)
    clip = helper.make_node("Clip", ["x", "", "high"], ["y"])
    np.testing.assert_array_equal(sx.backend.run_node(clip, [x, np.float32(0)]).y, np.minimum(x, 0))


@pytest.mark.parametrize(
    "run",
    [lambda model, x: model.run({"x": x})["x_out"], lambda model, x: sx.backend.run_model(model, [x])[0]],
)
def test_column_major_doubles_take_the_models_type(run):
    doubles = np.asfortranarray([[0.0, 1.0, 1.0], [1.0, 0.0, 0.0]])
    for dtype in np.float32, np.float16, np.int64, np.uint8, np.bool_:
        model = sx.load(identity(x=(dtype, [2, 3])))
        for given in doubles, doubles.tolist():
            np.testing.assert_array_equal(run(model, given), doubles.astype(dtype), strict=True)
    for dtype, number, message in [
        (np.int64, 0.5, "0.5 is not a whole number"),
        (np.int64, np.nan, "nan is not a whole number"),
        (np.int64, 2.0**63, "outside the range"),
        (np.uint8, -1.0, "outside the range"),
        (np.float32, 1e300, "outside the range"),
    ]:
        with pytest.raises(sx.InputError, match=f'input "x": .*{message}'):
            run(sx.load(identity(x=(dtype, [1]))), np.array([number]))
