"""Compares an exported model with its function, in ONNX Runtime and in sardonyx."""

import numpy as np
import onnx
import onnxruntime

from operators.harness import open_onnxruntime

# The rtol of each element. The atol is a tenth of it, times the largest magnitude.
TOLERANCES = {"float64": 1e-10, "float32": 1e-4, "float16": 1e-2}


def assert_same(got, expected, where, tolerance=0):
    assert len(got) == len(expected), where
    for actual, wanted in zip(got, map(np.asarray, expected), strict=True):
        if wanted.dtype.kind == "f":
            rtol = max(tolerance, TOLERANCES[wanted.dtype.name])
            scale = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=1))
            np.testing.assert_allclose(
                actual, wanted, rtol, rtol / 10 * min(scale, 1e3), err_msg=where, strict=True
            )
        else:
            np.testing.assert_array_equal(actual, wanted, where, strict=wanted.dtype.kind not in "OU")


def assert_exports(model, cases):
    """Each case is a list of inputs and a list of the outputs that are expected of them."""
    proto = model.to_proto()
    onnx.checker.check_model(proto, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session, optimised = (
        open_onnxruntime(proto),
        onnxruntime.InferenceSession(proto.SerializeToString(), options),
    )
    for inputs, expected in cases:
        feed = {port.name: np.asarray(array) for port, array in zip(model.inputs, inputs, strict=True)}
        where = ", ".join(f"{array.dtype}{list(array.shape)}" for array in feed.values())
        tolerance = max((TOLERANCES.get(array.dtype.name, 0) for array in feed.values()), default=0)
        assert_same(session.run(None, feed), expected, f"ONNX Runtime, {where}", tolerance)
        assert_same(optimised.run(None, feed), expected, f"optimised ONNX Runtime, {where}", tolerance)
        assert_same(list(model.run(feed).values()), expected, f"sardonyx, {where}", tolerance)
        for port, wanted in zip(model.outputs, expected, strict=True):
            pairs = zip(port.shape, np.shape(wanted), strict=True)
            assert all(declared == size for declared, size in pairs if isinstance(declared, int)), port
