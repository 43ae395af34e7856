"""Operators that the standard dropped, or took over from ONNX Runtime."""

import numpy as np
import pytest

from .harness import Node, ints, microsoft, sample


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("Affine", {"alpha": 2.0, "beta": -1.0}),
        ("Crop", {"border": [1, 0, 2, 1]}),
        ("Crop", {"border": [2, 1, 0, 0], "scale": [2, 3]}),
        ("ImageScaler", {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}),
        ("MeanVarianceNormalization", {}),
        ("MeanVarianceNormalization", {"across_channels": 1, "normalize_variance": 0}),
        ("ParametricSoftplus", {"alpha": 2.0, "beta": 3.0}),
        ("Scale", {"scale": 3.0}),
        ("ScaledTanh", {"alpha": 2.0, "beta": 3.0}),
        ("ThresholdedRelu", {"alpha": 0.5}),
    ],
)
def test_experimental_operators(op_type, attributes, rng):
    Node(op_type, 7, sample(rng, (2, 3, 4, 5)), domain="", **attributes).matches_onnxruntime()


def test_a_crop_or_a_bias_must_fit(rng):
    x = sample(rng, (1, 3, 4, 5))
    Node("Crop", 7, x, domain="", border=[3, 0, 0, 0], scale=[2, 3]).fails("out of range")
    Node("ImageScaler", 7, x, domain="", bias=[1.0, 2.0]).fails("its input has the shape")


def test_dynamic_slice(rng):
    for axes in None, ints(2, 0):
        Node(
            "DynamicSlice", 9, sample(rng, (3, 4, 5)), ints(1, 0), ints(9, -1), axes, domain=""
        ).matches_onnxruntime()


def test_forerunners_of_standard_operators(rng):
    x = sample(rng, (2, 3, 4, 5))
    for node in [
        microsoft("ExpandDims", x, np.int32(-2)),
        microsoft("GatherND", x, np.int32([[1, 2], [0, 1]])),
        microsoft("GridSample", x, sample(rng, (2, 3, 2, 2)), padding_mode="border"),
        microsoft("Pad", x, ints(0, 1, 0, 2, 0, 0, 1, 0)[None], np.float32([7])),
        microsoft("Range", np.int32(2), np.int32(9)),
        microsoft("Range", np.float32(2), np.float32(-1), np.float32(-0.5)),
        microsoft("TransposeMatMul", x, x, transA=1, alpha=0.5),
        microsoft("Trilu", x, np.int64(1), upper=0),
        microsoft("Unique", np.float32([3, 1, 3, 2, 1, 3]), outputs=3),
    ]:
        node.matches_onnxruntime()


def test_a_transposed_convolution_with_its_pads_as_an_input(rng):
    inputs = [sample(rng, (2, 4, 3, 5)), sample(rng, (4, 3, 3, 2)), ints(1, 0, 0, 1), sample(rng, (6,))]
    for count in 3, 4:
        microsoft(
            "ConvTransposeWithDynamicPads", *inputs[:count], strides=[2, 3], group=2
        ).matches_onnxruntime()
