"""What differs between two models, and where a run of them parts."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

import sardonyx as sx
from samples import damaged, normal, parse, saved, slow

W, V, X = normal(4, 4), normal(4, 5), normal(2, 4)
CHAIN = """g (float[n, 4] x) => (float[n, 5] y) {
    a = MatMul(x, w)  b = LeakyRelu<alpha = 0.5>(a)  c = Sub(b, a)  d = Tanh(c)  y = MatMul(d, v) }"""
NESTED = """g (float[2] x, bool c) => (float[2] y) {
    a = own.F(x)
    y = If(c) <then_branch = t () => (p) { k = Constant<value = float[2] {1, 2}>()  p = Mul(a, k) },
               else_branch = e () => (q) { q = Elu<alpha = 1.0>(x) }> }
<domain: "own", opset_import: ["" : 21]>
F (u) => (z) { s = Neg(u)  z = Sub(s, u) }"""


def chain(*edits, **weights):
    text = CHAIN
    for old, new in edits:
        text = text.replace(old, new)
    return parse(text, **{"w": W, "v": V, **weights})


def renamed(model, rename=lambda name: f"{name}_2"):
    public = {value.name for value in [*model.graph.input, *model.graph.output]}
    for node in model.graph.node:
        for names in node.input, node.output:
            names[:] = [name if name in public else rename(name) for name in names]
    for weight in model.graph.initializer:
        weight.name = rename(weight.name)
    return model


def lines(first, second, **options):
    return [str(change) for change in sx.load(first).diff(second, **options).changes]


def test_names_order_and_descriptions_do_not_count(command):
    other = renamed(chain())
    other.doc_string, other.graph.node[0].name = "new", "first"
    v = other.graph.initializer.pop()
    other.graph.node.insert(0, helper.make_node("Constant", [], [v.name], value=v))
    diff = sx.load(chain()).diff(other, {"x": X})
    assert (diff.same, bool(diff), diff.changes, diff.run.compared) == (True, False, [], 5)
    assert command("diff", saved(chain(), "a.onnx"), saved(other, "b.onnx")).out == "no difference found\n"


def test_the_interface_and_opsets():
    first = parse("g (float[n] a, float[2] b) => (float[2] y, float[2] z) { y = Neg(b)  z = Abs(b) }")
    second = parse(
        "g (float[2] b, double[3] a, bool c) => (float[2] y, float[2] w) { y = Neg(b)  w = Abs(b) }",
        '"" : 20, "acme" : 1',
    )
    second.ir_version = 9
    assert lines(first, second) == [
        "~ a: float32[n] -> float64[3]",
        "+ c: bool[]",
        '~ order: ["a", "b"] -> ["b", "a", "c"]',
        "~ z: z float32[2] -> w float32[2]",
        "~ IR version: 10 -> 9",
        "~ ai.onnx: 21 -> 20",
        "+ acme: 1",
    ]


@pytest.mark.parametrize("rename", [lambda model: model, renamed])
@pytest.mark.parametrize(
    ("edit", "expected", "parts_at"),
    [
        (("0.5", "0.25"), [("node", "b", "0.5", "0.25")], "b"),
        (("<alpha = 0.5>", ""), [("node", "b", "0.5", None)], "b"),
        (("Sub(b, a)", "Sub(a, b)"), [("node", "c", "b", "a"), ("node", "c", "a", "b")], "c"),
        (
            ("Tanh", "Sin"),
            [
                ("operator", "Sin", None, "1"),
                ("operator", "Tanh", "1", None),
                ("node", "d", "Tanh(c)", "Sin(c)"),
            ],
            "d",
        ),
        (
            ("d = Tanh(c)", "e = Abs(c) d = Tanh(e)"),
            [("operator", "Abs", None, "1"), ("node", "d", "c", "e"), ("node", "e", None, "Abs(c)")],
            None,
        ),
    ],
)
def test_one_edit_is_reported_alone_whatever_the_names(edit, expected, parts_at, rename):
    diff = sx.load(chain()).diff(rename(chain(edit)), {"x": X})
    found = [(each.kind, each.name, each.first, each.second) for each in diff.changes]
    assert [tuple(part and part.replace("_2", "") for part in row) for row in found] == expected
    assert [each.name for each in diff.run.values[:1]] == ([parts_at] if parts_at else [])
    assert len(diff.run.outputs) == bool(parts_at)


def test_weights_and_the_first_value_differ_by_what_numpy_says(command):
    moved = W.copy()
    moved[1, 2] += 0.5
    moved[3, 0] += 0.125
    np.save("x.npy", X)
    paths = saved(chain(), "a.onnx"), saved(chain(w=moved), "b.onnx")
    report = command("diff", *paths, "x.npy", "--json", status=1).json
    [weight], first = report["changes"], report["run"]["values"][0]
    assert (report["same"], weight["name"], first["name"]) == (False, "w", "a")
    assert weight["gap"] == {"count": 2, "total": 16, "worst": [1, 2], "distance": pytest.approx(0.5)}
    gaps = np.abs(X @ moved - X @ W)
    assert first["gap"]["distance"] == pytest.approx(gaps.max(), rel=1e-5)
    assert first["gap"]["worst"] == list(np.unravel_index(gaps.argmax(), gaps.shape))

    text = command("diff", *paths, "x.npy", status=1).out
    assert "~ w: 2 of 16 elements, by up to 5.00e-1 (at [1, 2]: " in text
    assert "first\n  ~ a (MatMul): 4 of 8 elements" in text
    assert text == f"{sx.load(paths[0]).diff(paths[1], {'x': X})}\n"
    command("diff", *paths, "--atol", 0.6)
    command("diff", *paths, "--atol", 0.4, status=1)


def test_every_bit_of_a_weight_counts():
    def model(w):
        return parse("g () => (w) {}", w=w)

    large = np.zeros((3, 20_000), np.float32)
    other = large.copy()
    other[2, 19_999] = 1e-30
    assert sx.load(model(large)).diff(model(other)).changes[0].gap.worst == (2, 19_999)
    assert lines(model(large), model(-large))
    assert not lines(model(large), model(-large), atol=0)
    assert not lines(model(np.float32([np.nan])), model(np.float32([np.nan])))
    assert lines(model(W), model(W.astype(np.float16))) == ["~ w: float32[4, 4] -> float16[4, 4]"]
    assert lines(chain(), chain(spare=V)) == ["+ spare: float32[4, 5]"]


@pytest.mark.parametrize(
    ("old", "new", "place"),
    [
        ("{1, 2}", "{1, 3}", "attribute then_branch > k: 1 of 2 elements"),
        (
            "alpha = 1.0",
            "alpha = 2.0",
            'attribute else_branch > the Elu node that computes "q", attribute alpha',
        ),
        ("Mul(a, k)", "Mul(x, k)", '"p", input 0: a -> x'),
        ("Sub(s, u)", "Sub(s, s)", 'function own:F > the Sub node that computes "z", input 1: u -> s'),
        ('["" : 21]', '["" : 20]', "function own:F > ai.onnx: 21 -> 20"),
    ],
)
def test_subgraphs_and_functions(old, new, place):
    opsets = '"" : 21, "own" : 1'
    [line] = lines(parse(NESTED, opsets), parse(NESTED.replace(old, new), opsets))
    assert place in line


def test_a_folded_node_is_not_taken_for_a_parting(command):
    first = parse(
        "g (float[n, 4] x) => (y) { p = MatMul(x, w)  q = Mul(p, s)  y = Relu(q) }", w=W, s=np.float32(2)
    )
    second = parse("g (float[n, 4] x) => (y) { q = MatMul(x, w)  y = Relu(q) }", w=2 * W)
    diff = sx.load(first).diff(second, {"x": X})
    assert (diff.same, diff.run.values, diff.run.outputs) == (False, [], [])
    paths = saved(first, "a.onnx"), saved(second, "b.onnx")
    command("diff", *paths, "--random", "--dim", "n=3", status=1)
    command("diff", *paths, "--random", "--outputs-only")
    assert "needs inputs" in command("diff", *paths, "--outputs-only", status=1).err


def test_unlike_nodes_on_one_input_are_not_taken_for_a_parting():
    first = parse("g (float[2, 4] x) => (y) { flat = Flatten<axis = 0>(x)  y = Size(flat) }")
    second = parse("g (float[2, 4] x) => (y) { turned = Transpose(x)  y = Size(turned) }")
    assert sx.load(first).diff(second, {"x": X}).run == sx.RunDiff(1, [], [])


def test_inputs_reach_a_model_with_other_names_precision_or_more_of_them(command):
    first = parse("g (float[3] x) => (float[3] y) { y = Neg(x) }")
    halved = parse("g (float16[3] u) => (float16[3] v) { v = Neg(u) }")
    assert sx.load(first).diff(halved, {"x": [1, 2, 3]}, outputs_only=True).same
    more = parse("g (float[3] x, float[3] b) => (float[3] y) { y = Sub(b, x) }")
    assert sx.load(first).diff(more, {"x": [1, 2, 3], "b": [0, 0, 0]}, outputs_only=True).same
    report = command(
        "diff", saved(first, "a.onnx"), saved(more, "b.onnx"), "--random", "--json", status=1
    ).json
    assert report["run"]["outputs"][0]["gap"]["count"] == 3
    with pytest.raises(sx.InputError, match=r'the first model: .*no input named "z"'):
        sx.load(first).diff(more, {"x": [1, 2, 3], "z": 1})
    with pytest.raises(sx.InputError, match=r'the second model: .*"b"'):
        sx.load(first).diff(more, {"x": [1, 2, 3]})


def test_a_run_can_be_limited(command):
    path = saved(slow())
    assert (
        "time" in command("diff", path, path, "--random", "--dim", "n=512", "--timeout", 1e-6, status=1).err
    )


def test_models_that_are_called_the_same_compute_the_same():
    def model(generator):
        names, nodes = ["x", "w", "v"], []
        for name in generator.permutation(["a", "b"]):
            nodes.append(
                f"{name} = {generator.choice(['Sub', 'Div'])}({', '.join(generator.choice(names, 2))})"
            )
            names = [names[0], names[-1], name]
        w, v = generator.permutation(np.float32([2, 3]))
        return parse(f"g (float x) => (y) {{ {' '.join(nodes)} y = Neg({names[-1]}) }}", w=w, v=v)

    generator, same = np.random.default_rng(0), 0
    models = [sx.load(model(generator)) for _ in range(120)]
    results = [each.run({"x": 7})["y"] for each in models]
    for i, j in zip(*np.triu_indices(len(models), 1), strict=True):
        if models[i].diff(models[j]).same:
            same += 1
            np.testing.assert_array_equal(results[i], results[j])
    assert same > 3


def test_a_long_chain_with_shifted_numbers_has_one_change():
    def numbered(operators):
        model = parse(f"g (float[2] v0) => (float[2] y) {{ y = Neg(v{len(operators)}) }}")
        nodes = [helper.make_node(name, [f"v{i}"], [f"v{i + 1}"]) for i, name in enumerate(operators)]
        nodes.append(model.graph.node.pop())
        model.graph.node.extend(nodes)
        return model

    operators = ["Sin", "Cos", "Tanh"] * 2000
    diff = sx.load(numbered(operators)).diff(numbered(["Identity", *operators]), {"v0": [1, 2]})
    assert [(each.kind, each.second) for each in diff.changes] == [
        ("operator", "1"),
        ("node", "v1"),
        ("node", "Identity(v0)"),
    ]
    assert (diff.run.values, diff.run.outputs) == ([], [])


def test_sparse_weights():
    def model(indices):
        parts = numpy_helper.from_array(np.float32([1, 2]), "s"), numpy_helper.from_array(np.int64(indices))
        result = parse("g () => (y) { y = Neg(s) }")
        result.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [5]))
        return result

    assert not lines(model([0, 3]), model([0, 3]))
    assert lines(model([0, 3]), model([0, 4])) == ["~ s: sparse<float32[5]> -> one with other indices"]


def test_a_damaged_model_is_the_same_as_itself():
    original, loaded = parse(NESTED, '"" : 21, "own" : 1'), 0
    for data in damaged(original.SerializeToString(), 500):
        try:
            model = sx.load(data)
        except sx.Error:
            continue
        loaded += 1
        assert not model.diff(data)
        assert model.diff(original).same == sx.load(original).diff(model).same
    assert loaded > 20
