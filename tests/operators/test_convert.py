import ml_dtypes
import numpy as np
import onnx
import pytest

from .harness import FORMS, Node, element_types, is_float, is_integer, sample, type_code, versions

NUMBERS = [dtype for dtype in element_types("Cast", 28) if dtype.kind != "O"]
SMALL_FLOATS = [dtype for dtype in NUMBERS if is_float(dtype) and dtype.itemsize == 1]


def every_value(dtype):
    count = 2 ** ml_dtypes.finfo(dtype).bits
    return np.arange(count, dtype=f"u{np.dtype(dtype).itemsize}").view(dtype)


@versions("Cast")
def test_every_version_casts_between_its_types(op_type, opset):
    types = [dtype for dtype in element_types(op_type, opset) if dtype.kind != "O"]
    for source, target in zip(types, types[1:] + types[:1], strict=True):
        code = type_code(target)
        to = onnx.TensorProto.DataType.Name(code) if opset == 1 else code
        for shape in [(), (2, 0), (2, 3)]:
            Node(op_type, opset, np.ones(shape).astype(source), to=to).gives(np.ones(shape).astype(target))


@pytest.mark.parametrize("source", NUMBERS, ids=str)
def test_every_pair_of_types(source, rng):
    for target in NUMBERS:
        x = sample(rng, (40,), source)
        # Floats that the target cannot hold are left open by the standard.
        if is_float(source) and is_integer(target):
            limits = ml_dtypes.iinfo(target)
            x = x[(x.astype(float) >= limits.min) & (x.astype(float) <= limits.max)]
        exact = x.astype(np.float64 if is_float(source) else np.int64)
        if "e8m0" in target.name:
            x, expected = x[exact > 0], (2 ** np.ceil(np.log2(exact[exact > 0]))).astype(target)
        else:
            expected = exact.astype(target)
        Node("Cast", 28, x, to=type_code(target)).gives(expected, tolerance=0, forms=FORMS[3:4])


@pytest.mark.parametrize("dtype", [*SMALL_FLOATS, np.float16, ml_dtypes.bfloat16], ids=str)
def test_every_narrow_float_widens_exactly(dtype):
    x = every_value(dtype)
    Node("Cast", 28, x, to=type_code(np.float32)).gives(x.astype(np.float32), tolerance=0)


@pytest.mark.parametrize("dtype", [dtype for dtype in SMALL_FLOATS if "e8m0" not in dtype.name], ids=str)
@pytest.mark.parametrize("saturate", [0, 1])
def test_narrowing_rounds_to_even(dtype, saturate):
    # Halves hold every value of these types, every tie between two, and the neighbours of both.
    x = every_value(np.float16).astype(np.float32)
    node = Node("Cast", 25, x[~np.isnan(x)], to=type_code(dtype), saturate=saturate)
    assert node.run()[0].tobytes() == node.reference()[0].tobytes()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrowing_to_sixteen_bits(dtype, rng):
    bits = rng.integers(0, 2**20, 50_000, np.uint32) << 12
    x = np.concatenate([bits, bits + 1]).view(np.float32)
    Node("Cast", 21, x, to=type_code(dtype)).gives(x.astype(dtype), tolerance=0)


@pytest.mark.parametrize("round_mode", ["up", "down", "nearest"])
def test_powers_of_two(round_mode):
    x = np.abs(every_value(ml_dtypes.bfloat16).astype(np.float32))
    to = onnx.TensorProto.FLOAT8E8M0
    Node("Cast", 24, x[~np.isinf(x)], to=to, round_mode=round_mode).matches_reference()


def test_strings(rng):
    for dtype in (np.int8, np.uint64, np.bool_, np.float32, np.float64):
        # Few digits, because how many a float gets is left open.
        x = np.append(sample(rng, (9,), np.uint8) / 4, [np.nan, -np.inf] if is_float(dtype) else []).astype(
            dtype
        )
        node = Node("Cast", 13, x, to=onnx.TensorProto.STRING)
        node.matches_onnxruntime()
        Node("Cast", 13, *node.onnxruntime(), to=type_code(dtype)).gives(x)
    x = sample(rng, (99,)) * 10.0 ** rng.integers(-30, 30, 99).astype(np.float32)
    assert np.array_equal(Node("Cast", 13, x, to=onnx.TensorProto.STRING).run()[0].astype(np.float32), x)
    Node("Cast", 13, np.array(["1", "one"], object), to=onnx.TensorProto.FLOAT).fails('cannot read "one"')


@versions("CastLike")
def test_cast_like(op_type, opset, rng):
    for dtype in element_types(op_type, opset, 1):
        x, like = np.float32([[1], [1]]), sample(rng, (3,), dtype)
        expected = np.array([["1"], ["1"]], object) if dtype.kind == "O" else x.astype(dtype)
        Node(op_type, opset, x, like).gives(expected)


@pytest.mark.parametrize("source", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("target", [np.int8, np.uint8, np.int16, np.uint16])
def test_floats_wrap_in_narrow_integers(source, target):
    x = np.array([300.5, -1.5, 256, -200, 40000, -0.5], source)
    Node("Cast", 21, x, to=type_code(target)).gives(x.astype(np.int32).astype(target))
