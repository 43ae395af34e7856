"""Runs one node in every form that a model can give it."""

import contextlib
import os
import warnings
import zlib
from typing import NamedTuple

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import sardonyx
from sardonyx.errors import InvalidModelError

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

# The relative and absolute error allowed. Narrower floats, like all other types, must be exact.
TOLERANCES = {"float64": 1e-12, "float32": 2e-5, "float16": 2e-3, "bfloat16": 2e-2}
TOLERANCES |= {"complex64": 2e-5, "complex128": 1e-12}

SEED = int(os.environ.get("SARDONYX_TEST_SEED", "0"))

SCHEMAS = {}
for _schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version):
    SCHEMAS.setdefault(_schema.name, {})[_schema.since_version] = _schema


class Form(NamedTuple):
    """What a model says of its inputs: `static`, `symbolic`, `unranked`, or that they are `constant`."""

    first: str
    others: str
    optimised: bool = True


FORMS = [
    Form("static", "static", optimised=False),
    Form("symbolic", "constant", optimised=False),
    Form("static", "constant"),
    Form("symbolic", "constant"),
    Form("symbolic", "symbolic"),
    Form("unranked", "unranked"),
    Form("constant", "constant"),
]


def versions(*op_types, since=1):
    """Every version of these operators, as parameters `op_type` and `opset`."""
    pairs = [(name, opset) for name in op_types for opset in SCHEMAS[name] if opset >= since]
    return pytest.mark.parametrize(("op_type", "opset"), pairs)


def element_types(op_type, opset, index=0, side="inputs"):
    """The NumPy types that the standard allows a parameter."""
    parameter = getattr(SCHEMAS[op_type][opset], side)[index]
    names = sorted(name[7:-1].upper() for name in parameter.types if name.startswith("tensor("))
    return [helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(name)) for name in names]


def type_code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def is_integer(dtype):
    return np.dtype(dtype).name.startswith(("int", "uint"))


def is_float(dtype):
    return "float" in np.dtype(dtype).name


def ints(*values):
    return np.array(values, np.int64)


def sample(rng, shape, dtype=np.float32):
    """Small values of any type, of both signs where it has them."""
    dtype = np.dtype(dtype)
    if dtype.kind == "O":
        return rng.choice(np.array(["", "a", "bc", "dé"], object), (1, *shape))[0, ...]
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if is_integer(dtype):
        limits = ml_dtypes.iinfo(dtype)
        return rng.integers(max(limits.min, -9), min(limits.max, 9), shape, endpoint=True).astype(dtype)
    values = rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if dtype.kind == "c" else 0)
    return np.asarray(np.abs(values) if "e8m0" in dtype.name else values).astype(dtype)


def random_shape(rng, rank, least=1, most=5):
    return tuple(rng.integers(least, most, rank, endpoint=True).tolist())


def wide(array):
    """Floats as float64, and anything else as it is."""
    return array.astype(np.float64) if array is not None and is_float(array.dtype) else array


def assert_same(got, expected, tolerance=None, context=""):
    expected = np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), context
    if is_float(got.dtype) or got.dtype.kind == "c":
        limit = TOLERANCES.get(got.dtype.name, 0) if tolerance is None else tolerance
        np.testing.assert_allclose(wide(got), wide(expected), limit, limit, err_msg=context)
    else:
        assert got.tolist() == expected.tolist(), context


def open_session(model, optimised=True):
    options = sardonyx.SessionOptions()
    if not optimised:
        options.graph_optimization_level = sardonyx.GraphOptimizationLevel.ORT_DISABLE_ALL
    return sardonyx.InferenceSession(model.SerializeToString(), options)


def open_onnxruntime(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    # Otherwise its 8-bit products saturate. Even so, uint8 times int8 can, where it is not optimising.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


class Node:
    """A node and its inputs. An input or attribute that is None is left out."""

    def __init__(self, op_type, opset, /, *inputs, outputs=1, domain=None, **attributes):
        self.opset = opset
        self.feed = {f"x{index}": np.asarray(x) for index, x in enumerate(inputs) if x is not None}
        names = ["" if x is None else f"x{index}" for index, x in enumerate(inputs)]
        if domain is None:
            domain = next(iter(SCHEMAS[op_type].values())).domain
        self.proto = helper.make_node(op_type, names, [f"y{n}" for n in range(outputs)], domain=domain)
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                self.proto.attribute.append(helper.make_attribute(name, numpy_helper.from_array(value)))
            elif isinstance(value, list | tuple) and not value:
                self.proto.attribute.add(name=name, type=onnx.AttributeProto.INTS)
            elif value is not None:
                self.proto.attribute.append(helper.make_attribute(name, value))

    def __str__(self):
        inputs = [x.tolist() if x.size < 9 else x.shape for x in self.feed.values()]
        types = [x.dtype.name for x in self.feed.values()]
        return f"{helper.printable_node(self.proto)} at opset {self.opset} on {types} {inputs}"

    def model(self, form=FORMS[0], with_shapes=False):
        """The model and its feed. With shapes, those that are inferred of the outputs are outputs too."""
        graph, feed = onnx.GraphProto(name="test", node=[self.proto]), {}
        for name, x in self.feed.items():
            kind = form.first if name == "x0" else form.others
            if kind == "constant":
                graph.initializer.append(numpy_helper.from_array(x, name))
                continue
            shapes = {"static": x.shape, "symbolic": [f"{name}_{axis}" for axis in range(x.ndim)]}
            graph.input.append(helper.make_tensor_value_info(name, type_code(x.dtype), shapes.get(kind)))
            feed[name] = x
        if with_shapes:
            graph.node.extend(helper.make_node("Shape", [y], [f"{y}_shape"]) for y in self.proto.output)
        graph.output.extend(onnx.ValueInfoProto(name=y) for node in graph.node for y in node.output)
        opsets = [helper.make_opsetid(*pair) for pair in ({"": 21} | {self.proto.domain: self.opset}).items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10), feed

    def run(self, form=FORMS[0], with_shapes=False):
        model, feed = self.model(form, with_shapes)
        results = open_session(model, form.optimised).run(None, feed)
        outputs, shapes = results[: len(self.proto.output)], results[len(self.proto.output) :]
        if with_shapes:
            assert [list(y.shape) for y in outputs] == [s.tolist() for s in shapes], f"{self} as {form}"
        return outputs

    def onnxruntime(self):
        model, feed = self.model()
        return open_onnxruntime(model).run(None, feed)

    def reference(self):
        model, feed = self.model()
        with warnings.catch_warnings(action="ignore"):
            return ReferenceEvaluator(model).run(None, feed)

    def gives(self, *expected, tolerance=None, forms=FORMS):
        # The standard's Shape does not take the 6-bit floats.
        with_shapes = not any("float6_" in np.asarray(y).dtype.name for y in expected)
        for form in forms:
            context = f"{self} as {form}"
            try:
                outputs = self.run(form, with_shapes)
            except sardonyx.errors.Error as error:
                pytest.fail(f"{context}: {error}")
            for got, wanted in zip(outputs, expected, strict=True):
                assert_same(got, wanted, tolerance, context)
        self.survives_rewriting(expected, tolerance, forms)

    def survives_rewriting(self, expected, tolerance, forms):
        """One of its forms gives the same when simplified, and in another opset if that can have it."""
        rng = np.random.default_rng([zlib.crc32(str(self).encode()), SEED])
        form, opset = forms[rng.integers(len(forms))], int(rng.integers(7, 30))
        model, feed = self.model(form)
        rewritten = {"simplified": sardonyx.load(model).simplify()}
        with contextlib.suppress(sardonyx.UnsupportedError):
            rewritten[f"in opset {opset}"] = sardonyx.load(model).convert(opset)
        for how, new in rewritten.items():
            for got, wanted in zip(open_session(new, form.optimised).run(None, feed), expected, strict=True):
                assert_same(got, wanted, tolerance, f"{self} as {form}, {how}")

    def matches_onnxruntime(self, **options):
        self.gives(*self.onnxruntime(), **options)

    def matches_reference(self, **options):
        self.gives(*self.reference(), **options)

    def fails(self, message, error=InvalidModelError):
        """The message must match where shapes are known. Elsewhere it may come from a later check."""
        for form in FORMS:
            with pytest.raises(error, match=message if form == FORMS[0] else None):
                self.run(form)


def microsoft(op_type, *inputs, **attributes):
    return Node(op_type, 1, *inputs, domain="com.microsoft", **attributes)


def maybe(rng, value):
    return value if rng.integers(2) else None
