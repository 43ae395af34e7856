"""The node cases of the onnx package: all those whose operators sardonyx has."""

import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case import node

import sardonyx
from operators.harness import is_float, open_session, wide

# Naming them keeps an operator that goes missing from being skipped in silence.
_NAMES = """
Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization BitCast BitShift
BitwiseAnd BitwiseNot BitwiseOr BitwiseXor BlackmanWindow Cast CastLike Ceil Celu CenterCropPad Clip Compress
Concat Constant ConstantOfShape Conv ConvTranspose Cos Cosh CumProd CumSum DFT DepthToSpace DequantizeLinear
Div Dropout DynamicQuantizeLinear Elu Equal Erf Exp Expand Expm1 EyeLike Flatten Floor Gather GatherElements
GatherND GeGLU Gelu Gemm GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual GroupNormalization
HammingWindow HannWindow HardSigmoid HardSwish Hardmax Identity InstanceNormalization IsInf IsNaN LRN LSTM
LayerNormalization LeakyRelu Less LessOrEqual Log Log1p LogSoftmax LpNormalization MatMul MatMulInteger Max
MaxPool Mean MeanVarianceNormalization MelWeightMatrix Min Mish Mod Mul Neg NonMaxSuppression NonZero Not
OneHot Or PRelu Pad Pow QuantizeLinear RandomNormal RandomNormalLike RandomUniform RandomUniformLike Range
Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
ReduceSumSquare Relu Reshape Resize ReverseSequence Round STFT Scatter ScatterElements ScatterND Selu Shape
Shrink Sigmoid Sign Sin Sinh Size Slice Softmax Softplus Softsign SpaceToDepth Split Sqrt Squeeze Sub Sum
SwiGLU Swish Tan Tanh TensorScatter ThresholdedRelu Tile TopK Transpose TreeEnsemble TreeEnsembleClassifier
TreeEnsembleRegressor Trilu Unique Unsqueeze Upsample Where Xor ZipMap
"""
SUPPORTED = set(_NAMES.split())


def as_parameter(case):
    """A few cases expect what an engine should not give."""
    reason = None
    if case.name.startswith("test_bernoulli"):
        reason = "it holds random draws that no seed in the model leads to"
    elif case.name.startswith("test_logsoftmax_small_log_probability") and "expanded" in case.name:
        reason = "its nodes take the logarithm of a sum that rounds to 1 in their type"
    elif case.name.endswith("large_count_include_pad_is_1_ceil_mode_is_True"):
        reason = "it counts what lies past the padding as padding, which PyTorch and ONNX Runtime do not"
    marks = [pytest.mark.xfail(reason=reason, raises=AssertionError)] if reason else []
    return pytest.param(case, id=case.name, marks=marks)


def operators_of(case):
    return {node.op_type for node in case.model.graph.node}


with warnings.catch_warnings(action="ignore"):
    ALL_CASES = node.collect_testcases(None)
CASES = [as_parameter(case) for case in ALL_CASES if operators_of(case) <= SUPPORTED]


def as_value(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list):
        return [as_value(item) for item in value]
    return None if value is None else np.asarray(value)


def assert_matches(got, expected, case):
    if expected is None:
        assert got is None
    elif isinstance(expected, list):
        for pair in zip(got, expected, strict=True):
            assert_matches(*pair, case)
    else:
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        if is_float(expected.dtype):
            # As in the standard's own runner, which allows bfloat16 two steps.
            rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
            np.testing.assert_allclose(wide(got), wide(expected), rtol, case.atol)
        else:
            assert got.tolist() == expected.tolist()


@pytest.mark.parametrize("optimised", [False, True], ids=["plain", "optimised"])
@pytest.mark.parametrize("case", CASES)
def test_case(case, optimised):
    session = open_session(case.model, optimised)
    names = [value.name for value in case.model.graph.input]
    for inputs, outputs in case.data_sets:
        feed = dict(zip(names, map(as_value, inputs), strict=True))
        assert_matches(session.run(None, feed), as_value(list(outputs)), case)


def test_the_list_of_supported_operators_is_whole():
    for case in ALL_CASES:
        if missing := operators_of(case) - SUPPORTED:
            with pytest.raises(sardonyx.errors.UnsupportedError, match="|".join(missing)):
                open_session(case.model)
