"""Finding what is wrong with a model."""

import copy
import zlib

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import sardonyx as sx
from operators.harness import open_onnxruntime
from samples import normal, parse, saved
from test_conformance import ALL_CASES, as_value


def passes_outside(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError):
        return False
    return True


def errors(model):
    try:
        return [str(problem) for problem in sx.load(model).problems() if problem.severity == "error"]
    except sx.FormatError as error:
        return [str(error)]


def test_agrees_with_the_standard_checker_on_conformance_models():
    found = {case.name: errors(case.model) for case in ALL_CASES}
    assert {
        case.name: found[case.name]
        for case in ALL_CASES
        if passes_outside(case.model) == bool(found[case.name])
    } == {}


def tensor_of(values):
    return next(value.type.tensor_type for value in values if value.type.HasField("tensor_type"))


def set_first(names, name):
    names[0] = name


def repeat_node(graph):
    graph.node.append(copy.deepcopy(graph.node[0]))


def reverse_nodes(graph):
    nodes = copy.deepcopy(list(graph.node))
    del graph.node[:]
    graph.node.extend(reversed(nodes))


def retype_attribute(node):
    name = node.attribute[0].name
    node.attribute[0].CopyFrom(helper.make_attribute(name, [b"odd", b"one"]))


def grow_axis(graph):
    tensor_of(graph.output).shape.dim[0].dim_value += 1


# Each takes the model and its graph. It may raise if the model has no such part.
DAMAGES = {
    "unknown operator": lambda _, graph: setattr(graph.node[0], "op_type", "Unheard"),
    "unknown attribute": lambda _, graph: graph.node[0].attribute.append(helper.make_attribute("odd", 1)),
    "repeated attribute": lambda _, graph: graph.node[0].attribute.append(graph.node[0].attribute[0]),
    "retyped attribute": lambda _, graph: retype_attribute(graph.node[0]),
    "undefined input": lambda _, graph: set_first(graph.node[-1].input, "nowhere"),
    "empty input": lambda _, graph: set_first(graph.node[-1].input, ""),
    "extra inputs": lambda _, graph: graph.node[-1].input.extend(
        [""] * 20 * (len(graph.node[-1].input) == 1)
    ),
    "undefined output": lambda _, graph: setattr(graph.output[0], "name", "nowhere"),
    "repeated node": lambda _, graph: repeat_node(graph),
    "repeated input": lambda _, graph: graph.input.append(graph.input[0]),
    "reversed nodes": lambda _, graph: reverse_nodes(graph),
    "untyped input": lambda _, graph: graph.input[0].ClearField("type"),
    "shapeless output": lambda _, graph: tensor_of(graph.output).ClearField("shape"),
    "complex output": lambda _, graph: setattr(tensor_of(graph.output), "elem_type", TensorProto.COMPLEX64),
    "complex input": lambda _, graph: setattr(tensor_of(graph.input), "elem_type", TensorProto.COMPLEX64),
    "extra axis": lambda _, graph: tensor_of(graph.output).shape.dim.add(dim_value=1),
    "longer axis": lambda _, graph: grow_axis(graph),
    "nameless graph": lambda _, graph: graph.ClearField("name"),
    "no imports": lambda model, _: model.ClearField("opset_import"),
    "other domain": lambda _, graph: setattr(graph.node[0], "domain", "elsewhere"),
    "first opset": lambda model, _: setattr(model.opset_import[0], "version", 1),
    "future format": lambda model, _: setattr(model, "ir_version", 99),
    "no attributes": lambda _, graph: graph.node[0].ClearField("attribute"),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_agrees_with_the_standard_checker_on_broken_models(damage):
    """It may find a fault that the other lets through, but only in a model that does not do as it says."""
    missed, invented, broken = [], [], 0
    for case in ALL_CASES:
        if zlib.crc32(f"{case.name} {damage}".encode()) % 4:
            continue
        model = copy.deepcopy(case.model)
        try:
            DAMAGES[damage](model, model.graph)
        except (IndexError, StopIteration):
            continue
        is_valid, found = passes_outside(model), errors(model)
        broken += not is_valid
        if not is_valid and not found:
            missed.append(case.name)
        if is_valid and found and keeps_its_word(model, case):
            invented.append((case.name, found))
    assert (missed, invented) == ([], [])
    assert broken > 20


def keeps_its_word(model, case):
    """Whether ONNX Runtime runs it, and gets outputs of the declared shapes."""
    feed = {
        port.name: as_value(x) for port, x in zip(case.model.graph.input, case.data_sets[0][0], strict=True)
    }
    try:
        outputs = open_onnxruntime(model).run(None, feed)
    except Exception:
        return False
    declared = [
        tuple(axis.dim_value for axis in port.type.tensor_type.shape.dim) for port in model.graph.output
    ]
    return [np.shape(output) for output in outputs] == declared


BROKEN = """
g (float[n, 4] x, int64[2] i, bool c) => (float[n, 3] y, float[n, 4] z) {
    [mix] a = Add(x, i)
    [project] y = MatMul(x, w)
    [choose] z = If(c) <
        then_branch = yes () => (float[n, 4] t) { [soft] t = Softmax<axes = 1>(x) },
        else_branch = no () => (float[n, 4] e) { [call] e = local.F(x) }>
}
<domain: "local", opset_import: ["" : 21]>
F (v) => (u) { [inner] u = Relu(missing) }
"""


def test_every_problem_is_listed_with_its_place(command):
    model = parse(BROKEN, '"" : 21, "local" : 1, "spare" : 1', w=normal(5, 3))
    report = command("check", saved(model), "--json", status=1).json
    assert [(error["path"], error["node"]) for error in report["errors"]] == [
        (['the then_branch of If node "choose"'], 'Softmax node "soft"'),
        (['function "local:F"'], 'Relu node "inner"'),
        ([], 'Add node "mix"'),
        ([], 'MatMul node "project"'),
    ]
    assert [warning["message"] for warning in report["warnings"]] == [
        'it imports the domain "spare", but does not use it',
        "nothing uses what it computes",
    ]
    assert command("check", "model.onnx", status=1).out.endswith("4 errors, 2 warnings\n")
    with pytest.raises(sx.InvalidModelError, match=r'(?s)has 4 errors.*"soft".*"inner".*"mix".*"project"'):
        sx.load(model).check()


def test_warnings_alone_do_not_fail(command):
    model = parse(
        "g (float[0, 4] x, float spare) => (float[n, 4] y) { y = acme.Odd(x) }", '"" : 21, "acme" : 1'
    )
    assert passes_outside(model)
    assert sx.load(model).check() is None
    assert command("check", saved(model)).out.endswith("valid, 3 warnings\n")


def test_a_function_that_calls_itself():
    graph = (
        "g (float x) => (float y) { "
        'y = local.F(x) } <domain: "local", opset_import: ["local" : 1]> F (v) => (u) { u = local.F(v) }'
    )
    model = sx.load(parse(graph, '"" : 21, "local" : 1'))
    assert "never ends" in errors(model)[0]
    with pytest.raises(sx.InvalidModelError, match="calls itself"):
        model.convert(11)


LOOP = """y = Loop(end, "", x)
    <body = b (int64 i, bool c, float[] v) => (bool on, float[] u) {{ on = {}  u = Neg(v) }}>"""
RESIZE = 's = Constant <value_floats = [1.0, 1.0, {}]> ()  y = Resize(x, "", s)'
TREE = """y = ai.onnx.ml.TreeEnsembleRegressor <n_targets = 1, nodes_modes = ["LEAF"], nodes_treeids = [0],
    nodes_nodeids = [0], nodes_featureids = [0], nodes_values = [0.0], nodes_truenodeids = [0],
    nodes_falsenodeids = [0], target_treeids = {0}, target_nodeids = {0}, target_ids = {0},
    target_weights = {1}> (row)"""


@pytest.mark.parametrize(
    ("unusual", "usual"),
    [
        (LOOP.format("Not(c)"), LOOP.format("Identity(c)")),
        (LOOP.format("Constant <value = bool {0}> ()"), LOOP.format("Constant <value = bool {1}> ()")),
        ("y = Squeeze(x, none)", "y = Squeeze(x)"),
        ("y = Slice(x, back, end, back, back)", "y = Slice(x, back, end, back)"),
        ("y = MaxPool <kernel_shape = [3], strides = [2]> (x)", "y = MaxPool <kernel_shape = [2]> (x)"),
        (RESIZE.format(1.2), RESIZE.format(1.5)),
        (TREE.format([0, 0], [1.0, 1.0]), TREE.format([0], [1.0])),
    ],
)
def test_says_where_onnxruntime_is_followed_and_not_the_standard(unusual, usual):
    def remarks(nodes):
        graph = f"g (float[1, 1, 2] x, float[1, 2] row) => (y) {{ {nodes} }}"
        model = parse(
            graph,
            '"" : 21, "ai.onnx.ml" : 3',
            end=np.array([2**63 - 1]),
            back=np.array([-1]),
            none=np.int64([]),
        )
        return [problem.severity for problem in sx.load(model).problems() if "ONNX Runtime" in str(problem)]

    assert (remarks(unusual), remarks(usual)) == (["warning"], [])
