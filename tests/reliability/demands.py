"""Small models that ask for much. The benchmark times the refusals that the tests check."""

import resource
import subprocess
import sys

import numpy as np
from onnx import helper

from samples import parse


def capped(words, limit, value, **options):
    """Runs Python with these arguments in a process that has a resource limit."""

    def cap():
        resource.setrlimit(limit, (value, value))

    command = [sys.executable, *map(str, words)]
    return subprocess.run(
        command, preexec_fn=cap, capture_output=True, text=True, errors="replace", **options
    )


def calls(depth, width=1):
    """Functions of which each calls the next `width` times, around one Neg."""
    opsets = '"" : 21, "local" : 1'

    def function(level):
        callee = f"local.f{level + 1}" if level < depth else "Neg"
        steps = " ".join(f"v{i + 1} = {callee}(v{i})" for i in range(width))
        return f'<domain: "local", opset_import: [{opsets}]> f{level} (v0) => (v{width}) {{ {steps} }}'

    functions = " ".join(map(function, range(1, depth + 1)))
    return parse(f"g (float[2] x) => (float[2] y) {{ y = local.f1(x) }} {functions}", opsets)


def arguments(depth):
    """Functions of which each gives the next a graph that holds its own argument twice."""
    opsets = '"" : 21, "local" : 1'
    twice = "If <then_branch: graph = @g, else_branch: graph = @g> (c)"

    def function(level):
        call = f"local.f{level + 1} <g = b () => (z{level}) {{ z{level} = {twice} }}> (c)"
        header = f'<domain: "local", opset_import: [{opsets}]> f{level} <g> (c) => (y)'
        return f"{header} {{ y = {call if level < depth else twice} }}"

    first = "b () => (k) { k = Constant <value_float = 1.0> () }"
    main = f"g (bool c) => (float y) {{ y = local.f1 <g = {first}> (c) }}"
    return parse(" ".join([main, *map(function, range(1, depth + 1))]), opsets)


def branches(depth):
    """The file of a Neg inside so many If nodes. The protobuf package cannot nest so deep."""

    def field(number, contents):
        length, size = b"", len(contents)
        while size > 127:
            length, size = length + bytes([size & 127 | 128]), size >> 7
        return bytes([number << 3 | 2]) + length + bytes([size]) + contents

    def graph(node, name):
        output = helper.make_tensor_value_info(name, 1, [2])
        return field(1, node) + helper.make_graph([], name, [], [output]).SerializeToString()

    def leaf(op_type, name):
        return helper.make_node(op_type, ["x"], [name]).SerializeToString()

    def branch(name, body):
        return field(5, field(1, name) + b"\xa0\x01\x05" + field(6, body))

    node = leaf("Neg", "v0")
    for level in range(depth):
        taken = branch(b"then_branch", graph(node, f"v{level}"))
        other = branch(b"else_branch", graph(leaf("Abs", f"other{level}"), f"other{level}"))
        node = helper.make_node("If", ["c"], [f"v{level + 1}"]).SerializeToString() + taken + other
    return parse(f"g (bool c, float[2] x) => (float[2] v{depth}) {{}}").SerializeToString() + field(
        7, field(1, node)
    )


def loops(depth):
    """Loops in loops, each of which changes the shape of what it carries, so that its body is read again."""
    inner = "r0 = Concat <axis = 0> (s0, s0)"
    for k in range(depth):
        ports = f"(int64 i{k}, bool c{k}, float[?] t{k}) => (bool c{k}, float[?] u{k})"
        body = f"b{k} {ports} {{ s{k} = Neg(x)  {inner}  u{k} = Concat <axis = 0> (r{k}, t{k}) }}"
        inner = f'r{k + 1} = Loop <body = {body}> (n, "", s{k + 1})'
    return parse(f"g (int64 n, float[1] x) => (float[?] r{depth}) {{ s{depth} = Neg(x)  {inner} }}")


def chain(length):
    """A chain of nodes that `chained` computes too."""
    kinds = [("Add", ["one"]), ("Sin", []), ("Transpose", []), ("Mul", ["x"]), ("Relu", [])]
    model = parse(f"g (float[n, n] x) => (float[n, n] v{length}) {{ v0 = Neg(x) }}", one=np.float32(1))
    for i in range(length):
        op_type, others = kinds[i % len(kinds)]
        model.graph.node.append(helper.make_node(op_type, [f"v{i}", *others], [f"v{i + 1}"]))
    return model


def chained(x, length):
    value = -x
    for _ in range(length // 5):
        value = np.maximum(np.sin(value + 1).T * x, 0)
    return value


def greedy(nodes, **weights):
    """A model whose nodes get `n`, its input, and `shape`, a list of that alone."""
    graph = f"g (int64 n) => (y) {{ shape = Unsqueeze(n, zero) {nodes} }}"
    return parse(graph, zero=np.int64([0]), one=np.float32([1]), **weights)


ONES = "x = Expand(one, shape)"
LAST = "at = Expand(last, shape)"
SQUARE = "sides = Concat <axis = 0> (shape, shape)  x = Expand(one, sides)"
TURN = "b (int64 i, bool c, {0} s) => (bool c, {0} t{1}) {{ {2} }}".format
TEXT = np.array(["word " * 1000], object)
UNEVEN_TEXT = np.array([*[""] * 9999, "word " * 20_000], object)

# By the operator that must be named: a model, and an `n` at which that does not fit into a gigabyte.
HUNGRY = {
    "ConstantOfShape": (greedy("y = ConstantOfShape(shape)"), 1 << 31),
    "Range": (greedy("y = Range(first, n, step)", first=np.int64(0), step=np.int64(1)), 1 << 28),
    "Pad": (greedy("pads = Concat <axis = 0> (shape, shape)  y = Pad(one, pads)"), 1 << 28),
    "Resize": (greedy('y = Resize <mode = "cubic"> (one, "", "", shape)'), 1 << 27),
    "Tile": (greedy("y = Tile(text, shape)", text=TEXT), 1 << 20),
    "Gather": (greedy(f"{LAST}  y = Gather(text, at)", text=UNEVEN_TEXT, last=np.int64(-1)), 1 << 16),
    "GatherElements": (
        greedy(f"{LAST}  y = GatherElements(text, at)", text=UNEVEN_TEXT, last=np.int64(-1)),
        1 << 16,
    ),
    "Unique": (greedy(f"{ONES}  y = Unique(x)"), 1 << 26),
    "TopK": (greedy(f"{ONES}  y, places = TopK(x, shape)"), 1 << 26),
    "SplitToSequence": (greedy(f"{ONES}  y = SplitToSequence(x)"), 1 << 24),
    "DFT": (greedy("y = DFT(signal, n)", signal=np.ones((1, 1, 1), np.float32)), (1 << 25) + 35),
    "Reshape": (greedy("sizes = Expand(shape, shape)  y = Reshape(one, sizes)"), 1 << 25),
    "StringConcat": (
        greedy(
            f'y = Loop <body = {TURN("string[1]", "", "t = StringConcat(s, s)")}> (n, "", text)', text=TEXT
        ),
        40,
    ),
    "Loop": (
        greedy(f'z, y = Loop <body = {TURN("float[1]", ", float[1] s", "t = Neg(s)")}> (n, "", one)'),
        1 << 40,
    ),
}

# By the kernel that takes long: a model, and an `n` at which it takes many seconds.
SLOW = {
    "MatMul": (greedy(f"{SQUARE}  y = MatMul(x, x)"), 9000),
    "MatMul of integers": (greedy(f"{SQUARE}  k = Cast <to = 7> (x)  y = MatMul(k, k)"), 4000),
    "Det": (greedy(f"{SQUARE}  e = EyeLike(x)  r = Add(x, e)  y = Det(r)"), 4000),
    "Conv": (
        greedy(
            f"{SQUARE}  i = Unsqueeze(x, axes)  y = Conv <pads = [400, 400, 400, 400]> (i, i)",
            axes=np.int64([0, 1]),
        ),
        1000,
    ),
    "MaxPool's indices": (
        greedy(
            f"{SQUARE}  i = Unsqueeze(x, axes)  m, y = MaxPool <kernel_shape = [300, 300]> (i)",
            axes=np.int64([0, 1]),
        ),
        2000,
    ),
    "Attention": (
        greedy(
            f"{ONES}  q = Unsqueeze(x, axes)  k = Transpose <perm = [0, 1, 3, 2]> (q)"
            "  s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, q)",
            axes=np.int64([0, 1, 3]),
        ),
        1 << 20,
    ),
    "RoiAlign": (
        greedy(
            "owners = Expand(zero, shape)  boxes = Gather(box, owners)"
            "  y = RoiAlign <sampling_ratio = 4096> (image, boxes, owners)",
            box=np.float32([[0, 0, 1, 1]]),
            image=np.ones((1, 1, 2, 2), np.float32),
        ),
        100,
    ),
    "MaxRoiPool": (
        greedy(
            f"{SQUARE}  i = Unsqueeze(x, axes)  owners = Expand(zero, shape)  boxes = Gather(box, owners)"
            "  y = MaxRoiPool <pooled_shape = [1, 1]> (i, boxes)",
            axes=np.int64([0, 1]),
            box=np.float32([[0, 0, 0, 2000, 2000]]),
        ),
        2000,
    ),
    "Loop": (greedy(f'y = Loop <body = {TURN("float[1]", "", "t = Neg(s)")}> (n, "", one)'), 1 << 40),
}
