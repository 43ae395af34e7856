"""Every kind of value crosses from Python and back."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

import sardonyx as sx
from samples import identity

CODES = sorted(set(TensorProto.DataType.values()) - {0})
SHAPES = [(), (0,), (2, 0, 3), (1,), (3, 5)]
every_type = pytest.mark.parametrize("code", CODES, ids=TensorProto.DataType.Name)


def echo(value, kind):
    """Through a graph with no nodes, because no operator takes every type."""
    port = helper.make_value_info("x", kind)
    return sx.load(helper.make_model(helper.make_graph([], "g", [port], [port]))).run({"x": value})["x"]


def tensor(code, shape=None):
    return helper.make_tensor_type_proto(code, shape)


def sample(code, shape):
    numbers = np.arange(np.prod(shape, dtype=int)).reshape(shape) % 3 - 1
    if code == TensorProto.STRING:
        return np.array(np.array(["", "a\0b", "猫"], object)[numbers], object)
    return np.asarray(numbers).astype(helper.tensor_dtype_to_np_dtype(code))


def assert_same(got, expected):
    assert type(got) is type(expected)
    if isinstance(expected, list):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        assert (
            got.tolist() == expected.tolist() if got.dtype == object else got.tobytes() == expected.tobytes()
        )
    else:
        assert repr(got) == repr(expected)


@every_type
def test_tensors_alone_in_sequences_and_in_optionals(code):
    arrays, sequence = (
        [sample(code, shape) for shape in SHAPES],
        helper.make_sequence_type_proto(tensor(code)),
    )
    cases = [
        (x, kind) for x in arrays for kind in (tensor(code), helper.make_optional_type_proto(tensor(code)))
    ]
    cases += [(items, sequence) for items in (arrays, [])]
    cases += [(items, helper.make_optional_type_proto(sequence)) for items in (arrays, [], None)]
    cases += [([arrays, []], helper.make_sequence_type_proto(sequence))]
    for value, kind in cases:
        assert_same(echo(value, kind), value)


@every_type
def test_python_values_take_the_declared_type(code):
    one = "1" if code == TensorProto.STRING else True
    dtype = helper.tensor_dtype_to_np_dtype(code)
    for value in one, [[one, one]], []:
        assert_same(echo(value, tensor(code)), np.array(value).astype(dtype))
    scalar = np.array(one).astype(dtype)
    assert_same(echo(scalar[()], tensor(code, [])), scalar)


@pytest.mark.parametrize("code", sorted(set(CODES) - {TensorProto.STRING, TensorProto.BOOL}))
def test_bits_are_kept(code):
    dtype = helper.tensor_dtype_to_np_dtype(code)
    bits = (ml_dtypes.iinfo if "int" in dtype.name else ml_dtypes.finfo)(dtype).bits
    x = np.repeat(np.arange(2 ** min(bits, 8), dtype=np.uint8), dtype.itemsize).view(dtype)
    assert_same(echo(x, tensor(code)), x)


@pytest.mark.parametrize(
    ("key", "keys"),
    [
        (TensorProto.STRING, ["b", "", "猫"]),
        (TensorProto.INT64, [2**62, -1, 0]),
        (TensorProto.UINT8, [9, 0, 255]),
    ],
)
@pytest.mark.parametrize(
    ("item", "items"),
    [
        (TensorProto.FLOAT, [0.5, -0.0, np.inf]),
        (TensorProto.DOUBLE, [0.1, np.nan, 1e300]),
        (TensorProto.BFLOAT16, [0.5, 3.0, -1.0]),
        (TensorProto.INT64, [2**62 + 1, 0, -1]),
        (TensorProto.BOOL, [True, False, True]),
        (TensorProto.STRING, ["x", "", "é"]),
    ],
)
def test_maps_are_dicts(key, keys, item, items):
    kind, given = helper.make_map_type_proto(key, tensor(item, [])), dict(zip(keys, items, strict=True))
    for value in given, {}:
        assert_same(echo(value, kind), value)
        assert_same(echo([value, given], helper.make_sequence_type_proto(kind)), [value, given])


@pytest.mark.parametrize("value", [{"a": "b"}, {1: 2.0}, {"a": [1.0, 2.0]}, {"a": None}, [1.0], None])
def test_a_wrong_map_is_refused(value):
    with pytest.raises(sx.InputError, match='input "x"'):
        echo(value, helper.make_map_type_proto(TensorProto.STRING, tensor(TensorProto.FLOAT, [])))


class Foreign:
    """An array of another library, which offers nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_other_libraries_arrays_come_through_dlpack_and_keep_their_type():
    x, session = (
        np.arange(6, dtype=np.float32).reshape(2, 3),
        sx.InferenceSession(identity(x=(np.float32, ["n", "m"]))),
    )
    for given in x, x.T:
        np.testing.assert_array_equal(session.run(None, {"x": Foreign(given)})[0], given, strict=True)
    assert np.shares_memory(sx.OrtValue.from_dlpack(Foreign(x)).numpy(), x)
    with pytest.raises(sx.InputError, match="float64"):
        session.run(None, {"x": Foreign(x.astype(np.float64))})
