"""Holding a gradient to finite differences, in float64."""

import re
import zlib

import numpy as np
import onnx

import sardonyx as sx
from operators.harness import SEED
from samples import parse

STEP = 1e-6
# What a letter stands for in a shape. Each case draws its own.
SIZES = {"n": (2, 4), "m": (2, 5), "k": (3, 6), "h": (7, 11), "w": (6, 10)}


def drawn(declared, rng, sizes):
    """From `name:n,3`. A name that starts with p is positive, and with u between 0 and 1."""
    name, _, shape = declared.partition(":")
    axes = [int(size) if size.isdigit() else size for size in filter(None, shape.split(","))]
    shape = [sizes.get(size, size) for size in axes]
    low, high = {"p": (0.5, 2), "u": (0.05, 0.95)}.get(name[0], (-2, 2))
    return name, axes, rng.uniform(low, high, shape)


def model_of(inputs, nodes, is_dynamic, real):
    """`[1, 2]` among the inputs is a vector of integers, `{0.5}` a float32 one, and `#3` a scalar."""
    constants = {}

    def constant(match):
        text = match[0]
        dtype = {"[": np.int64, "{": np.float32, "#": real if "." in text else np.int64}[text[0]]
        constants[name := f"c{len(constants)}"] = np.array(
            eval(text.strip("#").replace("{", "[").replace("}", "]")), dtype
        )
        return name

    nodes = re.sub(
        r"(?<=[(,] )(\[\[.*?\]\]|\[[-\d, ]*\]|\{[-\d., ]*\}|#[-\d.]+)(?= ?[,)])",
        constant,
        nodes.replace("(", "( "),
    )
    if real == np.float16:
        nodes = nodes.replace("to = 11", "to = 10").replace("stash_type = 11", "stash_type = 1")
    declared = "float16" if real == np.float16 else "double"
    ports = [
        f"{declared}[{', '.join(map(str, axes if is_dynamic else array.shape))}] {name}"
        for name, axes, array in inputs
    ]
    graph = f"g ({', '.join(ports).replace('[]', '')}) => (y) {{ {nodes} }}"
    return sx.load(parse(graph, '"" : 23', **constants))


def assert_slopes(model, of, feed, rng):
    """Along two random directions for each input. The output is weighted, so that errors cannot cancel."""
    builder = sx.Builder(model)
    shape = model.run(feed, [of])[of].shape
    weights = builder.input(name := f"weights of {of}", np.float64, [None] * len(shape))
    builder.output(total := f"total of {of}", builder.ReduceSum(builder.value(of) * weights, keepdims=0))
    model, wrt = builder.build(), [name for name in feed if not name.startswith("weights")]
    feed = feed | {name: rng.standard_normal(shape)}
    gradients = model.grad(total, wrt)
    onnx.checker.check_model(gradients.to_proto(), full_check=True)
    _, *results = gradients.run(feed).values()
    for name, gradient in zip(wrt, results, strict=True):
        assert (gradient.dtype, gradient.shape) == (np.float64, feed[name].shape), name
        for direction in rng.standard_normal((2, *gradient.shape)):
            ends = [
                model.run(feed | {name: np.asarray(feed[name] + side * direction)}, [total])[total]
                for side in (STEP, -STEP)
            ]
            np.testing.assert_allclose(
                np.sum(gradient * direction), (ends[0] - ends[1]) / (2 * STEP), 1e-5, 1e-6, err_msg=name
            )
    return gradients, feed


def drawn_case(case, is_dynamic=True, dtype=np.float64, **sizes):
    """Returns a model, a feed and a generator.

    A case is its inputs, a bar, and nodes that end in `y`. Without `=`, it is one node.
    """
    declared, nodes = case.split(" | ")
    nodes = nodes if re.search(r"\by\b[\w, ]* = ", nodes) else f"y = {nodes}"
    rng = np.random.default_rng([SEED, zlib.crc32(case.encode()), is_dynamic])
    sizes = {letter: int(rng.integers(*bounds)) for letter, bounds in SIZES.items()} | sizes
    inputs = [drawn(each, rng, sizes) for each in declared.split()]
    feed = {name: array.astype(dtype) for name, _, array in inputs}
    return model_of(inputs, nodes, is_dynamic, dtype), feed, rng
