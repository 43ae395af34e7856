import ml_dtypes
import numpy as np
import pytest

from .harness import FORMS, Node, element_types, is_integer, sample, type_code, versions, wide

SHAPE = (3, 7, 5)


def granularities(opset):
    """Attributes, the shape of the scales, and how to spread those over the data."""
    yield {}, (), lambda scales: scales
    if opset >= 13:
        yield {}, (7,), lambda scales: scales[:, None]
        yield {"axis": -1}, (5,), lambda scales: scales
    if opset >= 21:
        yield {"block_size": 3}, (3, 3, 5), lambda scales: scales.repeat(3, 1)[:, :7]
        yield {"block_size": 4, "axis": 2}, (3, 7, 2), lambda scales: scales.repeat(4, 2)[..., :5]


def powers_of_two(rng, shape, dtype):
    """Scales by which every type multiplies and divides exactly."""
    return np.asarray(2.0 ** rng.integers(0 if is_integer(dtype) else -2, 2, shape)).astype(dtype)


@versions("QuantizeLinear")
def test_quantize(op_type, opset, rng):
    for dtype in element_types(op_type, opset, 2):
        for attributes, shape, spread in granularities(opset):
            real = rng.choice(element_types(op_type, opset))
            scale_type = real if opset in (19, 21) else rng.choice(element_types(op_type, opset, 1))
            x, scales = (rng.integers(-80, 80, SHAPE) / 2).astype(real), powers_of_two(rng, shape, scale_type)
            zeros = sample(rng, shape, dtype) if is_integer(dtype) else np.zeros(shape, dtype)
            quotients = x.astype(float) / spread(scales.astype(float))
            if is_integer(dtype):
                limits, expected = ml_dtypes.iinfo(dtype), np.rint(quotients) + spread(zeros.astype(int))
            else:
                limits, expected = ml_dtypes.finfo(dtype), quotients
            expected = np.clip(expected, float(limits.min), float(limits.max)).astype(dtype)
            Node(op_type, opset, x, scales, zeros, **attributes).gives(expected)


@versions("DequantizeLinear")
def test_dequantize(op_type, opset, rng):
    for dtype in element_types(op_type, opset):
        for attributes, shape, spread in granularities(opset):
            scales = powers_of_two(rng, shape, rng.choice(element_types(op_type, opset, 1)))
            x, real = sample(rng, SHAPE, dtype), scales.dtype
            zeros = sample(rng, shape, dtype) if is_integer(dtype) and dtype != np.int32 else None
            if opset >= 23:
                real = rng.choice(element_types(op_type, opset, side="outputs"))
                attributes["output_dtype"] = type_code(real)
            centred = x.astype(float) - (0 if zeros is None else spread(zeros.astype(float)))
            expected = (centred * spread(wide(scales))).astype(real)
            Node(op_type, opset, x, scales, zeros, **attributes).gives(expected, tolerance=0)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
def test_values_next_to_a_tie_round_as_division_says(dtype, rng):
    scale = np.float32(0.0371)
    ties = (rng.integers(-300, 300, 40_000) + 0.5).astype(np.float32) * scale
    x = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
    Node("QuantizeLinear", 21, x, scale, np.array(3, dtype)).matches_reference(forms=FORMS[:4])


@pytest.mark.parametrize("shape", [(), (1,), (7, 9), (128, 385)])
def test_dynamic_quantize(shape, rng):
    x = sample(rng, shape)
    for data in (x, np.abs(x), -np.abs(x), x * 1e30, np.zeros_like(x)):
        Node("DynamicQuantizeLinear", 11, data, outputs=3).matches_reference(tolerance=0)


def test_empty_data():
    empty = np.zeros((0, 3), np.float32)
    Node("QuantizeLinear", 13, empty, np.ones(3, np.float32)).gives(empty.astype(np.uint8))
    Node("DequantizeLinear", 13, empty.astype(np.int8), np.float32(2)).gives(empty)
    Node("DynamicQuantizeLinear", 11, empty, outputs=3).gives(
        empty.astype(np.uint8), np.float32(1), np.uint8(0)
    )
