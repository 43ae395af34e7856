import numpy as np
import pytest

from .harness import FORMS, Node, element_types, ints, is_float, type_code, versions
from .test_elementwise import SPECIALS, computed


def extremes(dtype):
    limits = np.iinfo(dtype)
    small = np.array([0, 1, 2, 7, -1, -3, limits.bits - 1, limits.bits, 64, 65]).astype(dtype)
    return np.concatenate([small, np.array([limits.min, limits.max, limits.max // 3], dtype)])


@versions("BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot", "BitShift")
def test_bitwise(op_type, opset):
    for dtype in element_types(op_type, opset):
        b = extremes(dtype)
        a = b[:, None]
        if op_type == "BitShift":
            Node(op_type, opset, a, b, direction="LEFT").gives(a << b)
            Node(op_type, opset, a, b, direction="RIGHT").gives(a >> b)
        elif op_type == "BitwiseNot":
            Node(op_type, opset, a).gives(~a)
        else:
            Node(op_type, opset, a, b).gives(getattr(np, f"bitwise_{op_type[7:].lower()}")(a, b))


@versions("Mod")
def test_mod(op_type, opset):
    for dtype in element_types(op_type, opset):
        a = np.array([*SPECIALS, 7, -3]).astype(dtype) if is_float(dtype) else extremes(dtype)
        b = a if is_float(dtype) else a[a != 0]
        for fmod, function in enumerate([np.mod, np.fmod]):
            Node(op_type, opset, a[:, None], b, fmod=fmod).gives(computed(function, a[:, None], b))
    Node(op_type, opset, ints(1), ints(0)).fails("by zero")


def test_a_remainder_of_zero_has_the_sign_of_the_divisor():
    (got,) = Node("Mod", 28, np.float32([0, -0.0, 4, -4]), np.float32([-2, 2, -2, 2])).run()
    assert np.signbit(got).tolist() == [True, False, True, False]


@pytest.mark.parametrize("dtype", element_types("BitCast", 26), ids=str)
def test_bit_cast(dtype, rng):
    def bits(dtype):
        return next((n for n in (2, 4) if f"t{n}" in dtype.name), 8 * dtype.itemsize)

    x = rng.integers(2 if dtype.kind == "b" else 1 << min(bits(dtype), 8), size=6 * dtype.itemsize)
    x = x.astype(np.uint8).view(dtype).reshape(2, 3)
    for other in element_types("BitCast", 26):
        if bits(other) == bits(dtype) and other.kind != "b":
            (got,) = Node("BitCast", 26, x, to=type_code(other)).run(FORMS[3])
            assert (got.dtype, got.shape, got.tobytes()) == (other, x.shape, x.tobytes())
    Node("BitCast", 26, x, to=type_code(np.int8 if bits(dtype) != 8 else np.int16)).fails("bits")
