"""The cases of `bench/run operators`: each operator over types, axes and awkward shapes, at real sizes."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import onnx
from numpy import float16, float32, float64, int8, int32, int64, uint8
from onnx import helper, numpy_helper

from suite import Array, Feed

Shape = tuple[int, ...]
ROWS, MAP, PHOTO, TALL = (384, 1000), (1, 48, 76, 76), (1, 3, 360, 480), (100_000, 3)
FLOATS, NUMBERS = (float32, float64), (float32, float64, int32, int64)
ML_OPERATORS = {schema.name for schema in onnx.defs.get_all_schemas() if schema.domain == "ai.onnx.ml"}


@dataclass
class Constant:
    """An operand that is stored in the model."""

    array: Array


class Case:
    """One node. An array is an input of the model, `None` is omitted, and anything else is a constant."""

    def __init__(self, op: str, *operands: Any, outputs: int = 1, **attributes: Any) -> None:
        self.op, self.outputs, self.attributes = op, outputs, attributes
        self.operands = [
            x if x is None or isinstance(x, np.ndarray | Constant) else Constant(np.asarray(x))
            for x in operands
        ]
        self.feed: Feed = {f"x{i}": x for i, x in enumerate(self.operands) if isinstance(x, np.ndarray)}

    def __str__(self) -> str:
        def show(x: Array | Constant | None) -> str:
            if isinstance(x, Constant):
                return str(x.array.tolist()) if x.array.size <= 8 else f"const {show(x.array)}"
            return "none" if x is None else f"{x.dtype}{list(x.shape)}"

        settings = [f"{name}={value}" for name, value in self.attributes.items() if len(str(value)) < 40]
        return f"{self.op}({', '.join([*map(show, self.operands), *settings])})"

    def model(self) -> bytes:
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.operands)]
        outputs, domain = [f"y{i}" for i in range(self.outputs)], "ai.onnx.ml" * (self.op in ML_OPERATORS)
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feed.items()
        ]
        stored = zip(names, self.operands, strict=True)
        weights = [numpy_helper.from_array(x.array, name) for name, x in stored if isinstance(x, Constant)]
        node = helper.make_node(self.op, names, outputs, domain=domain, **self.attributes)
        graph = helper.make_graph(
            [node], "case", inputs, [onnx.ValueInfoProto(name=y) for y in outputs], weights
        )
        # ONNX Runtime has more kernels for opset 21, and the attention operators need 23.
        opset = 23 if self.op in ("Attention", "RMSNormalization", "RotaryEmbedding") else 21
        opsets = [helper.make_opsetid("", opset), helper.make_opsetid("ai.onnx.ml", 3)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


@functools.cache
def values(shape: Shape, dtype: Any = float32, low: float = -3, high: float = 3, seed: int = 0) -> Array:
    """Uniform numbers. Integers run from 1 to 99, so that they can divide."""
    random = np.random.default_rng([seed, *shape])
    if dtype is bool:
        return np.asarray(random.random(shape) < 0.3)
    if np.issubdtype(dtype, np.integer):
        return np.asarray(random.integers(1, 100, shape), dtype)
    return np.asarray(random.uniform(low, high, shape), dtype)


def other(shape: Shape, dtype: Any = float32) -> Array:
    return values(shape, dtype, seed=1)


def weights(*shape: int, dtype: Any = float32) -> Constant:
    return Constant(values(shape, dtype, -0.2, 0.2, seed=2))


def indices(shape: Shape, size: int) -> Array:
    return np.random.default_rng(size).integers(0, size, shape)


FAMILIES: list[Callable[[], Iterator[Case]]] = []
family = FAMILIES.append


@family
def functions() -> Iterator[Case]:
    anywhere = """Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish IsInf IsNaN
        LeakyRelu Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Tan Tanh
        ThresholdedRelu"""
    domains = dict.fromkeys(anywhere.split(), (-3, 3)) | dict.fromkeys(
        ["Acos", "Asin", "Atanh"], (-0.99, 0.99)
    )
    domains |= dict.fromkeys(["Acosh", "Log", "Sqrt"], (1, 50))
    for (op, domain), dtype in product(domains.items(), FLOATS):
        yield Case(op, values(ROWS, dtype, *domain))
    for op, dtype in product(["Abs", "Neg", "Sign", "Relu", "BitwiseNot"], [int8, int32, int64]):
        yield Case(op, values(ROWS, dtype))
    for op in ["Exp", "Sigmoid", "Relu", "Tanh"]:
        yield Case(op, values(ROWS, float16))
    for dtype in [*NUMBERS, uint8]:
        yield Case("Clip", values(ROWS, dtype), dtype(1), dtype(2))
    yield Case("Not", values(ROWS, bool))
    yield Case("Gelu", values(ROWS), approximate="tanh")
    yield Case("PRelu", values(MAP), weights(48, 1, 1))
    for dtype, exponent in product(FLOATS, [0.5, 2, 0.3, -1.5]):
        yield Case("Pow", values(ROWS, dtype, 0.1, 9), dtype(exponent))
    for dtype in FLOATS:
        yield Case("Pow", values(ROWS, dtype, 0.1, 9), other(ROWS, dtype))
    yield Case("Pow", values(ROWS, int64), int64(2))


@family
def pairs() -> Iterator[Case]:
    broadcasts = [(ROWS, ()), (ROWS, (384, 1)), (TALL, (3,)), (TALL, (100_000, 1)), ((600, 1, 3), (200, 3))]
    for op, dtype in product(["Add", "Sub", "Mul", "Div", "Max", "Min", "Less", "Equal"], [*NUMBERS, uint8]):
        yield Case(op, values(ROWS, dtype), other(ROWS, dtype))
    for op, dtype, (a, b) in product(["Mul", "Greater"], [float32, float64, int64], broadcasts):
        yield Case(op, values(a, dtype), other(b, dtype))
    for op in ["GreaterOrEqual", "LessOrEqual"]:
        yield Case(op, values(MAP), other((48, 1, 1)))
    for op in ["Sum", "Mean"]:
        yield Case(op, values(ROWS), other(ROWS), values(ROWS, seed=2))
    yield Case("Add", values(ROWS, float16), other(ROWS, float16))
    for op in ["And", "Or", "Xor"]:
        yield Case(op, values(ROWS, bool), other(ROWS, bool))
    for op, dtype in product(["BitwiseAnd", "BitwiseOr", "BitwiseXor", "Mod"], [uint8, int32, int64]):
        yield Case(op, values(ROWS, dtype), other(ROWS, dtype))
    for dtype in FLOATS:
        yield Case("Mod", values(ROWS, dtype), dtype(0.7), fmod=1)
    for dtype in [uint8, np.uint32]:
        yield Case("BitShift", values(ROWS, dtype), dtype(2), direction="RIGHT")
    for dtype, (mask, otherwise) in product([*NUMBERS, uint8], [(ROWS, ROWS), ((1000,), ())]):
        yield Case("Where", values(mask, bool), values(ROWS, dtype), other(otherwise, dtype))


@family
def conversions() -> Iterator[Case]:
    for source, target in product([*NUMBERS, float16, uint8, bool], repeat=2):
        if source is not target:
            yield Case(
                "Cast", values(ROWS, source, 0, 99), to=helper.np_dtype_to_tensor_dtype(np.dtype(target))
            )
    for dtype, (shape, scales) in product([uint8, int8], [(MAP, ()), (MAP, (48,)), (ROWS, (1000,))]):
        scale, zero = Constant(values(scales, float32, 0.1, 0.2)), Constant(np.zeros(scales, dtype))
        yield Case("QuantizeLinear", values(shape), scale, zero)
        yield Case("DequantizeLinear", values(shape, dtype), scale, zero)
    yield Case("DynamicQuantizeLinear", values(ROWS), outputs=3)


AXES = [(ROWS, 1), (ROWS, 0), (TALL, 1), (TALL, 0), (MAP, 1), ((8, 32_000), 1), ((20_000, 17), 1)]


@family
def reductions() -> Iterator[Case]:
    for op, dtype, (shape, axis) in product(["ReduceSum", "ReduceMax"], NUMBERS, AXES):
        yield Case(op, values(shape, dtype), [axis])
    for op, dtype in product(["Mean", "Min", "Prod", "L1", "L2", "LogSum", "LogSumExp", "SumSquare"], FLOATS):
        for shape, axes in [(ROWS, [1]), (TALL, [1]), (MAP, [0, 2, 3])]:
            yield Case(f"Reduce{op}", values(shape, dtype, 0.999, 1.001), axes)
    for op, dtype, (shape, axis) in product(["ArgMax", "Softmax", "LogSoftmax", "CumSum"], FLOATS, AXES):
        x = values(shape, dtype)
        yield Case(op, x, axis) if op == "CumSum" else Case(op, x, axis=axis)
    for op, dtype in [("ArgMin", float32), ("ArgMin", int32), ("ArgMax", uint8), ("Hardmax", float32)]:
        yield Case(op, values(ROWS, dtype), axis=1)
    yield Case("CumSum", values(ROWS, int64), 1)
    for op, shape in product(["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"], [MAP, (4, 2048, 7, 7)]):
        yield Case(op, values(shape))


@family
def norms() -> Iterator[Case]:
    for dtype, shape in product(FLOATS, [ROWS, (20_000, 17), (4096, 96)]):
        scale = weights(shape[1], dtype=dtype)
        yield Case("LayerNormalization", values(shape, dtype), scale, scale)
        yield Case("RMSNormalization", values(shape, dtype), scale)
        yield Case("LpNormalization", values(shape, dtype))
    for shape in [MAP, PHOTO, (8, 512, 7, 7), (2, 256, 800)]:
        x, each = values(shape), Constant(values(shape[1:2], float32, 0.5, 2))
        yield Case("BatchNormalization", x, each, each, each, each)
        yield Case("InstanceNormalization", x, each, each)
        yield Case("GroupNormalization", x, each, each, num_groups=math.gcd(shape[1], 24))
    yield Case("MeanVarianceNormalization", values(MAP))
    yield Case("LRN", values(MAP), size=5)
    yield Case("LRN", values(MAP), size=3, beta=0.6)


@family
def orders() -> Iterator[Case]:
    for dtype, (shape, k, axis) in product(
        [float32, float64, int64], [(ROWS, 1, 1), (ROWS, 5, 0), ((8, 32_000), 50, 1), ((40, 1000), 1000, 1)]
    ):
        yield Case("TopK", values(shape, dtype), [k], outputs=2, axis=axis)
    yield Case("TopK", values((20_000, 8)), [2], outputs=2)
    for dtype in [float32, int64]:
        yield Case("Unique", values((30_000,), dtype), outputs=4)
    for shape, dtype in [(ROWS, bool), (TALL, bool), (ROWS, float32)]:
        yield Case("NonZero", values(shape, dtype))
    for shape, axis in AXES[:2] + AXES[3:4]:
        yield Case("Compress", values(shape), values(shape[axis:][:1], bool), axis=axis)
    corners = values((1, 5000, 2), float32, 0, 400)
    boxes = np.concatenate([corners, corners + values((1, 5000, 2), float32, 20, 90)], 2)
    for classes, floor in [(1, 0.0), (20, 2.5)]:
        scores = values((1, classes, 5000))
        yield Case("NonMaxSuppression", boxes, scores, [200], float32(0.5), float32(floor))


@family
def movements() -> Iterator[Case]:
    transposes = [(ROWS, [1, 0]), (TALL, [1, 0]), (PHOTO, [0, 2, 3, 1]), (MAP, [0, 2, 3, 1])]
    transposes += [((1, 360, 480, 3), [0, 3, 1, 2]), ((4, 128, 12, 64), [0, 2, 1, 3])]
    transposes += [((4, 128, 12, 64), [0, 2, 3, 1]), ((60, 70, 80), [2, 1, 0]), ((20_000, 4, 4), [0, 2, 1])]
    for dtype, (shape, order) in product([uint8, float16, float32, float64], transposes):
        yield Case("Transpose", values(shape, dtype), perm=order)
    for dtype in [uint8, float32, int64]:
        for shape, axis in [(ROWS, 0), (ROWS, 1), (TALL, 1), ((20_000, 17), 1), (MAP, 1)]:
            x = values(shape, dtype)
            yield Case("Concat", x, other(shape, dtype), axis=axis)
            yield Case("Split", x, [1, shape[axis] - 1], outputs=2, axis=axis)
            yield Case("Slice", x, [0], [shape[axis]], [axis], [2])
        yield Case("Slice", values(ROWS, dtype), [-1], [-9999], [1], [-1])
        yield Case("Slice", values((360, 480, 3), dtype), [-1], [-9999], [2], [-1])
        yield Case("Tile", values((2000, 4), dtype), [1, 50])
        yield Case("Tile", values((50, 200), dtype), [8, 5])
        yield Case("Expand", values((100_000, 1), dtype), [1, 3])
        yield Case("Expand", values((1000,), dtype), [384, 1])
    for mode in ["constant", "reflect", "edge", "wrap"]:
        yield Case("Pad", values(MAP), [0, 0, 2, 2, 0, 0, 2, 2], mode=mode)
        yield Case("Pad", values((360, 480, 3), uint8), [9, 9, 0, 9, 9, 0], mode=mode)
        yield Case("Pad", values((8, 512, 7, 7)), [0, 0, 1, 1, 0, 0, 1, 1], mode=mode)
    yield Case("Pad", values(TALL), [0, 0, 0, 1])
    for mode in ["DCR", "CRD"]:
        yield Case("DepthToSpace", values(MAP), blocksize=2, mode=mode)
        yield Case("DepthToSpace", values(MAP), blocksize=4, mode=mode)
    yield Case("SpaceToDepth", values(PHOTO), blocksize=2)
    yield Case("CenterCropPad", values(PHOTO), [224, 224], axes=[2, 3])
    yield Case("ReverseSequence", values((100, 16, 200)), indices((16,), 100))
    for dtype in [float32, int64, bool]:
        yield Case("Trilu", values(ROWS, dtype))
    for op in ["Identity", "Dropout", "Flatten", "Squeeze"]:
        yield Case(op, values(MAP))
    yield Case("Reshape", values(MAP), [-1])
    yield Case("Unsqueeze", values(MAP), [0])


@family
def indexing() -> Iterator[Case]:
    for dtype, (shape, axis) in product([uint8, float32, int64], AXES[:5]):
        x, size = values(shape, dtype), shape[axis]
        yield Case("Gather", x, indices((size,), size), axis=axis)
        yield Case("GatherElements", x, indices(shape, size), axis=axis)
    for (shape, axis), reduction in product(AXES[:4], ["none", "add", "max"]):
        places = values(shape).argsort(axis) if reduction == "none" else indices(shape, shape[axis])
        yield Case("ScatterElements", values(shape), places, other(shape), axis=axis, reduction=reduction)
    for shape, count, length in [(ROWS, 50_000, 2), (ROWS, 300, 1), (TALL, 50_000, 1)]:
        flat = np.random.default_rng(0).permutation(math.prod(shape[:length]))[:count]
        places = np.stack(np.unravel_index(flat, shape[:length]), 1)
        yield Case("GatherND", values(shape), places)
        for reduction in ["none", "add"]:
            yield Case(
                "ScatterND", values(shape), places, other((count, *shape[length:])), reduction=reduction
            )
    yield Case("Gather", weights(20_000, 256), indices((8, 128), 20_000))
    yield Case("Gather", values(TALL), 1, axis=1)


@family
def generators() -> Iterator[Case]:
    for count, depth in [(400, 1000), (50_000, 4)]:
        yield Case("OneHot", indices((count,), depth), depth, Constant(np.array([0, 1], float32)))
    for dtype in [float32, int64]:
        yield Case("Range", np.array(0, dtype), np.array(300_000, dtype), np.array(1, dtype))
    yield Case("ConstantOfShape", np.array(ROWS))
    yield Case("EyeLike", values(ROWS))
    yield Case("AffineGrid", values((2, 2, 3)), [2, 3, 200, 300])
    for op in ["HannWindow", "HammingWindow", "BlackmanWindow"]:
        yield Case(op, np.array(8192))
    for op in ["RandomNormalLike", "RandomUniformLike"]:
        yield Case(op, values(ROWS), seed=1.0)
    yield Case("Bernoulli", values(ROWS, float32, 0, 1), seed=1.0)
    yield Case("Multinomial", values((8, 32_000)), seed=1.0)


@family
def products() -> Iterator[Case]:
    sizes = [
        (256, 512, 256),
        (1, 1024, 1024),
        (4, 1024, 1024),
        (4096, 384, 1),
        (20_000, 3, 3),
        (4096, 256, 5),
    ]
    sizes += [(8, 20_000, 8), (512, 1, 512), (33, 129, 1001)]
    for dtype, (m, k, n) in product(FLOATS, sizes):
        yield Case("MatMul", values((m, k), dtype), weights(k, n, dtype=dtype))
        yield Case("MatMul", values((m, k), dtype), other((k, n), dtype))
        yield Case("Gemm", values((m, k), dtype), other((n, k), dtype), transB=1)
        yield Case("Gemm", values((k, m), dtype), other((k, n), dtype), transA=1)
    stacks = [(8000, 3, 3, 3), (8000, 4, 4, 1), (512, 16, 32, 16), (12, 128, 64, 128), (96, 1, 64, 200)]
    for dtype, (count, m, k, n) in product(FLOATS, stacks):
        yield Case("MatMul", values((count, m, k), dtype), other((count, k, n), dtype))
    yield Case("MatMul", weights(64, 48), values((8, 48, 1000)))
    for dtype in [int32, int64, float16]:
        yield Case("MatMul", values((128, 200), dtype), other((200, 128), dtype))
    yield Case("MatMulInteger", values((128, 384), uint8), Constant(values((384, 384), int8)))
    for equation, shapes in {
        "bqc,bchw->bqhw": [(1, 100, 48), MAP],
        "bhqd,bhkd->bhqk": [(2, 6, 100, 64)] * 2,
        "ij,ij->i": [ROWS] * 2,
        "bij,bj->bi": [(4000, 6, 6), (4000, 6)],
        "i,j->ij": [(384,), (1000,)],
        "ij->j": [ROWS],
    }.items():
        yield Case("Einsum", *map(values, shapes), equation=equation)
    for shape in [(5000, 3, 3), (4, 64, 64)]:
        yield Case("Det", values(shape, float32, -0.5, 0.5))


@family
def convolutions() -> Iterator[Case]:
    # The input's shape, the output channels, the kernel, and the groups, stride and dilation.
    layers = [
        (MAP, 64, k, 1, s, 1) for k, s in [((1, 1), 1), ((1, 1), 2), ((3, 3), 1), ((3, 3), 2), ((5, 5), 1)]
    ]
    layers += [(MAP, 48, (1, 7), 1, 1, 1), (MAP, 48, (3, 3), 1, 1, 4), (MAP, 1, (3, 3), 1, 1, 1)]
    layers += [(MAP, 3, (7, 7), 1, 1, 1), (MAP, 1, (1, 1), 1, 1, 1), (MAP, 96, (3, 3), 48, 1, 1)]
    layers += [(MAP, 48, (3, 3), groups, 1, 1) for groups in (2, 6, 12, 24)]
    layers += [(MAP, 48, (k, k), 48, s, d) for k, s, d in [(3, 1, 1), (5, 2, 1), (3, 1, 2), (13, 1, 1)]]
    layers += [(PHOTO, 16, (3, 3), 1, 2, 1), (PHOTO, 96, (16, 16), 1, 16, 1), (PHOTO, 3, (5, 5), 3, 1, 1)]
    layers += [(PHOTO, 3, (1, 1), 1, 1, 1), ((1, 1, 360, 480), 2, (3, 3), 1, 1, 1)]
    layers += [((1, 512, 7, 7), 512, (3, 3), 1, 1, 1), ((64, 8, 8, 8), 8, (3, 3), 1, 1, 1)]
    layers += [((1, 1, 48_000), 1, (63,), 1, 1, 1), ((1, 1, 48_000), 64, (10,), 1, 5, 1)]
    layers += [((1, 128, 1000), 128, (k,), g, 1, d) for k, g, d in [(3, 1, 1), (7, 1, 3), (31, 128, 1)]]
    layers += [((1, 16, 12, 28, 28), c, (3, 3, 3), g, 1, 1) for c, g in [(32, 1), (16, 16), (2, 1)]]
    for shape, channels, kernel, groups, stride, dilation in layers:
        axes, pads = len(kernel), [k // 2 * dilation * (k % 2) for k in kernel] * 2
        settings = {"group": groups, "strides": [stride] * axes, "dilations": [dilation] * axes, "pads": pads}
        yield Case("Conv", values(shape), weights(channels, shape[1] // groups, *kernel), **settings)
    yield Case("Conv", values((1, 128, 14, 14)), other((128, 128, 3, 3)))
    yield Case("Conv", values((1, 256, 30, 30)), other((256, 1, 7, 7)), group=256)
    yield Case("ConvInteger", values(MAP, uint8), Constant(values((48, 48, 3, 3), uint8)))
    for shape, each, kernel, groups, stride in [
        *[(MAP, c, (k, k), 1, s) for c, k, s in [(24, 2, 2), (24, 4, 2), (3, 4, 2), (1, 16, 8), (48, 3, 1)]],
        *[(MAP, 1, (4, 4), 48, 2), (PHOTO, 1, (4, 4), 3, 2), ((1, 512, 4, 4), 256, (4, 4), 1, 2)],
        *[((1, 128, 200), 64, (16,), 1, 8), ((1, 514, 100), 1, (512,), 1, 128)],
        ((1, 32, 8, 16, 16), 16, (2, 2, 2), 1, 2),
    ]:
        strides = [stride] * len(kernel)
        yield Case(
            "ConvTranspose", values(shape), weights(shape[1], each, *kernel), group=groups, strides=strides
        )
    yield Case("Col2Im", values((1, 32 * 9, 56 * 56)), [58, 58], [3, 3])
    yield Case("Col2Im", values((1, 512, 300)), [1, 299 * 128 + 512], [1, 512], strides=[1, 128])
    yield Case("DeformConv", values((1, 32, 30, 30)), weights(32, 32, 3, 3), other((1, 18, 28, 28)))


@family
def pools() -> Iterator[Case]:
    windows = [(shape, k, s) for shape in [MAP, PHOTO] for k, s in [(2, 2), (3, 1), (3, 2), (15, 1), (8, 8)]]
    windows += [((8, 512, 7, 7), 3, 1), ((1, 1, 200_000), 101, 1), ((2, 64, 4000), 4, 4)]
    windows += [((1, 16, 16, 32, 32), 2, 2), ((1, 1, 64, 64, 64), 5, 1)]
    for op, (shape, size, stride) in product(["MaxPool", "AveragePool"], windows):
        axes, pad = len(shape) - 2, size // 2 * (size % 2)
        yield Case(
            op, values(shape), kernel_shape=[size] * axes, strides=[stride] * axes, pads=[pad] * 2 * axes
        )
    halve = {"kernel_shape": [2, 2], "strides": [2, 2]}
    for dtype in [float64, uint8]:
        yield Case("MaxPool", values(MAP, dtype), **halve)
    yield Case("MaxPool", values(MAP), outputs=2, **halve)
    yield Case("LpPool", values(MAP), **halve)
    yield Case("MaxUnpool", values(MAP), 4 * np.arange(math.prod(MAP)).reshape(MAP), **halve)


@family
def resampling() -> Iterator[Case]:
    resizes = [(MAP, (1, 48, 152, 152)), (MAP, (1, 48, 50, 50)), (PHOTO, (1, 3, 224, 224))]
    resizes += [((1, 1, 60, 80), (1, 1, 480, 640)), ((1, 512, 7, 7), (1, 512, 14, 14))]
    for mode, (shape, sizes) in product(["nearest", "linear", "cubic"], resizes):
        yield Case("Resize", values(shape), None, None, sizes, mode=mode)
    for mode, dtype in product(["nearest", "linear"], [float32, uint8]):
        yield Case("Resize", values((1, 360, 480, 3), dtype), None, None, (1, 224, 224, 3), mode=mode)
    yield Case("Resize", values(PHOTO), None, None, (1, 3, 224, 224), mode="linear", antialias=1)
    yield Case("Resize", values((1, 8, 16, 16, 16)), None, None, (1, 8, 32, 32, 32), mode="linear")
    for mode, shape in product(["nearest", "linear", "cubic"], [MAP, PHOTO]):
        yield Case("GridSample", values(shape), values((1, *shape[2:], 2), float32, -1, 1), mode=mode)
    corners = values((100, 2), float32, 0, 40)
    regions, bins = np.hstack([corners, corners + 25]), {"output_height": 7, "output_width": 7}
    for ratio in [0, 2]:
        yield Case("RoiAlign", values(MAP), regions, np.zeros(100, int64), sampling_ratio=ratio, **bins)
    yield Case(
        "MaxRoiPool", values(MAP), np.hstack([np.zeros((100, 1), float32), regions]), pooled_shape=[7, 7]
    )


@family
def sequences() -> Iterator[Case]:
    for (op, gates), (batch, size) in product(
        [("RNN", 1), ("GRU", 3), ("LSTM", 4)], [(1, 32), (1, 256), (16, 128)]
    ):
        for count, direction in [(1, "forward"), (2, "bidirectional")]:
            w, r = (Constant(weights(count, gates * size, n).array / 4) for n in (64, size))
            yield Case(op, values((50, batch, 64)), w, r, hidden_size=size, direction=direction)
    for heads, queries, keys, size in [
        (6, 200, 200, 64),
        (8, 1, 1000, 64),
        (200, 49, 49, 32),
        (1, 1000, 1000, 16),
    ]:
        query, key = values((1, heads, queries, size)), other((1, heads, keys, size))
        yield Case("Attention", query, key, key)
        yield Case("Attention", query, key, key, is_causal=1)
    yield Case("RotaryEmbedding", values((1, 8, 500, 64)), other((1, 500, 32)), other((1, 500, 32)))
    for dtype, length in product(FLOATS, [512, 400]):
        yield Case("DFT", values((200, length, 1), dtype), onesided=1)
        yield Case("STFT", values((1, 48_000, 1), dtype), 160, Constant(np.hanning(length).astype(dtype)))
    labels = indices((384,), 1000)
    for op in ["SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"]:
        yield Case(op, values(ROWS), labels)


@family
def classical() -> Iterator[Case]:
    rows, numbers = values((20_000, 17)), lambda count: values((count,), float32, -0.2, 0.2).tolist()
    yield Case("Scaler", rows, offset=numbers(17), scale=numbers(17))
    yield Case("Binarizer", rows)
    yield Case("Imputer", rows, imputed_value_floats=numbers(17), replaced_value_float=math.nan)
    for norm in ["MAX", "L1", "L2"]:
        yield Case("Normalizer", rows, norm=norm)
    yield Case("LinearRegressor", rows, coefficients=numbers(17), intercepts=[1.0])
    classes = {"classlabels_ints": [0, 1, 2], "intercepts": numbers(3), "post_transform": "SOFTMAX"}
    yield Case("LinearClassifier", rows, outputs=2, coefficients=numbers(51), **classes)
    machine = {"kernel_type": "RBF", "kernel_params": [0.05, 0.0, 3.0], "n_supports": 200, "rho": [0.5]}
    yield Case(
        "SVMRegressor", rows[:500], support_vectors=numbers(3400), coefficients=numbers(200), **machine
    )
    yield Case("ArrayFeatureExtractor", rows, [1, 5, 6])
    codes = values((50_000,), int64)
    yield Case("OneHotEncoder", codes, cats_int64s=list(range(10)))
    yield Case("LabelEncoder", codes, keys_int64s=list(range(50)), values_floats=numbers(50))


def all_cases() -> list[Case]:
    return [case for cases in FAMILIES for case in cases()]
