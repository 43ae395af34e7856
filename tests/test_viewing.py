"""A model as text and as pictures."""

# ruff: noqa: RUF001 (shapes are drawn with the multiplication sign)

import html
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from onnx import helper

import sardonyx as sx
from samples import EXAMPLES, damaged, normal, parse, saved

NESTED = """
g (float[n, 4] x, bool c) => (float[n, 2, 2] y) <float[n, 2, 2] r> {
    shape = Constant<value_ints = [0, 2, 2]>()
    ["dense"] p = MatMul(x, w)
    q = Reshape<allowzero = 0>(p, shape)
    r = If(c) <
        then_branch = t () => (float[n, 2, 2] a) { a = Mul(q, half) },
        else_branch = e () => (float[n, 2, 2] b) { b = Cast<to = 1>(q) }>
    y = own.Leaky<slope = 0.25>(r)
}
<domain: "own", opset_import: ["" : 21]>
Leaky <slope> (v) => (u) { u = LeakyRelu<alpha: float = @slope>(v) }
"""

NESTED_TEXT = """\
graph g  # ai.onnx 21, own 1
  input x float32[n, 4]
  input c bool[]
  weight w float32[4, 4]
  weight half float32[] = 0.5
  shape int64[3] = Constant<value_ints=[0, 2, 2]>()
  p float32[n, 4] = MatMul(x, w)  # dense
  q float32[n, 2, 2] = Reshape<allowzero=0>(p, shape=[0, 2, 2])
  r float32[n, 2, 2] = If(c)
    then_branch: graph t
      a float32[n, 2, 2] = Mul(q, half=0.5)
      output a float32[n, 2, 2]
    else_branch: graph e
      b float32[n, 2, 2] = Cast<to=float32>(q)
      output b float32[n, 2, 2]
  y float32[n, 2, 2] = own:Leaky<slope=0.25>(r)
  output y float32[n, 2, 2]

function own:Leaky<slope>  # ai.onnx 21
  input v
  u float32[n, 2, 2] = LeakyRelu<alpha=@slope>(v)
  output u float32[n, 2, 2]"""


def nested():
    return parse(NESTED, '"" : 21, "own" : 1', w=normal(4, 4), half=np.float32(0.5))


def of_class(svg, name):
    return [each for each in ElementTree.fromstring(svg).iter() if name in each.get("class", "").split()]


def cards(svg):
    """The visible lines of each card."""
    return [["".join(text.itertext()) for text in card.findall("{*}text")] for card in of_class(svg, "card")]


def test_text_has_one_node_to_a_line(command):
    assert str(sx.load(nested())) == NESTED_TEXT
    listed = command("inspect", saved(nested()), "--nodes").out.split("\nNodes\n")[1]
    assert [line[2:] for line in listed.splitlines()] == NESTED_TEXT.splitlines()


def test_small_constants_are_spelled_out():
    weights = {
        "a": np.int8([[1, -2], [3, 4]]),
        "b": np.array([True, False]),
        "c": np.uint64([2**64 - 1]),
        "d": np.float16([np.inf, 0.5]),
        "e": np.array(["x\ny"], object),
        "f": np.zeros((0, 3), np.float32),
        "g": np.arange(9),
    }
    assert str(sx.load(parse("g () => () {}", **weights))).splitlines()[1:] == [
        "  weight a int8[2, 2] = [[1, -2], [3, 4]]",
        "  weight b bool[2] = [true, false]",
        "  weight c uint64[1] = [18446744073709551615]",
        "  weight d float16[2] = [inf, 0.5]",
        '  weight e string[1] = ["x\\ny"]',
        "  weight f float32[0, 3] = []",
        "  weight g int64[9]",
    ]


def test_large_weights_are_not_read(tmp_path):
    model = parse("g (float[n, 2048] x) => (y) { y = MatMul(x, w) }", w=np.ones((2048, 2048), "f"))
    sx.load(model).save(tmp_path / "model.onnx", external_data=True)
    loaded = sx.load(tmp_path / "model.onnx")
    (tmp_path / "model.onnx.data").write_bytes(b"")
    with pytest.raises(sx.Error):
        loaded.SerializeToString()
    assert "y float32[n, 2048] = MatMul(x, w)" in str(loaded)
    assert ["MatMul", "#1 w ⟨2048×2048⟩", "n×2048"] in cards(loaded.to_svg())


def test_a_picture_has_constants_in_their_users_and_shapes_on_lines():
    svg = sx.load(nested()).to_svg()
    drawn = cards(svg)
    assert ["MatMul", "#1 w ⟨4×4⟩", "n×4"] in drawn
    assert ["Reshape", "#1 [0, 2, 2]", "n×2×2"] in drawn
    assert ["Mul", "#1 0.5", "n×2×2"] in drawn
    assert drawn.count(["q", "outer float32[n, 2, 2]"]) == 2
    assert ["LeakyRelu", "alpha @slope", "n×2×2"] in drawn
    assert not {"Constant", "w", "half"} & {card[0] for card in drawn}
    panels = [panel.find("{*}text").text for panel in of_class(svg, "panel")]
    assert panels == ["graph g", "then_branch", "else_branch", "function own:Leaky"]
    assert len(of_class(svg, "link")) == 6 + 2 + 2 + 2


def test_the_commas_of_a_formula_do_not_become_crosses():
    graph = "g (float[a, 4] x) => (y) { s = Slice(x, start, end)  y = Relu(s) }"
    model = sx.load(parse(graph, start=np.array([0]), end=np.array([512])))
    assert ["Relu", "min(a, 512)×4"] in cards(model.to_svg())


def test_a_mask_has_no_lines_to_distant_users_but_residuals_have():
    def block(i):
        chain = " ".join(f"v{i}_{j + 1} = Tanh(v{i}_{j})" for j in range(12))
        return f"{chain} m{i} = Mul(v{i}_12, mask) v{i + 1}_0 = Add(m{i}, v{i}_0)"

    blocks = " ".join(map(block, range(30)))
    svg = sx.load(parse(f"g (float[2] v0_0, float[2] mask) => (v30_0) {{ {blocks} }}")).to_svg()
    lines = [link[0].text.split()[0] for link in of_class(svg, "link")]
    assert (lines.count("mask"), lines.count("v7_0")) == (1, 2)
    assert cards(svg).count(["Mul", "#1 ← mask", "2"]) == 29
    assert ["mask", "input float32[2]", " mask → 29 more"] in cards(svg)


def test_draw_writes_the_format_of_the_extension(command):
    model = sx.load(EXAMPLES / "digits.onnx")
    for name, expected in ("a.svg", model.to_svg()), ("a.HTML", model.to_html()), ("a.dot", model.to_dot()):
        assert command("draw", EXAMPLES / "digits.onnx", "-o", name).out == ""
        model.draw(Path(f"b{name}"))
        assert Path(name).read_text("utf-8") == Path(f"b{name}").read_text("utf-8") == expected
    assert model.to_dot().count(" -> ") == 7
    assert model.to_svg() in model.to_html()
    assert re.findall(r"https?://[^\"]*|\b(?:src|href)=", model.to_html()) == ["http://www.w3.org/2000/svg"]
    assert html.unescape(re.search('srcdoc="([^"]*)"', model._repr_html_())[1]) == model.to_html()

    assert ".svg, .html or .dot" in command("draw", EXAMPLES / "digits.onnx", "-o", "a.png", status=1).err
    with pytest.raises(sx.FileError, match="absent"):
        model.draw("absent/a.svg")
    assert len(list(Path().iterdir())) == 6


def test_names_are_never_markup():
    odd = '</title></svg><script>&amp;"\\N\n\x1b[2J\x00\uffff\u202e'
    body = helper.make_graph([], odd, [], [helper.make_tensor_value_info(odd, 1, [odd])])
    node = helper.make_node(odd, [odd], [odd + "2"], odd, domain=odd, **{odd: odd, odd + "2": body})
    ports = [[helper.make_tensor_value_info(name, 1, [odd])] for name in (odd, odd + "2")]
    graph = helper.make_graph([node], odd, *ports)
    model = sx.load(helper.make_model(graph, opset_imports=[helper.make_opsetid(odd, 1)]))

    for shown in str(model), model.to_svg(), model.to_html(), model.to_dot():
        assert all(line.isprintable() for line in shown.split("\n"))
    assert len(str(model).splitlines()) == 6
    assert len(cards(model.to_svg())) == 5
    assert model.to_html().count("<script>") == model.to_html().count("</svg>") == 1
    assert "script" not in re.sub(r'"(?:[^"\\]|\\.)*"', "", model.to_dot())


def test_a_broken_model_is_shown():
    model = sx.load(parse("g (x) => (b, lost) { b = Add(a, ghost)  a = Mul(b, x)  s = Neg(s) }"))
    assert "b = Add(a, ghost)" in str(model)
    drawn = cards(model.to_svg())
    assert ["ghost", "undefined "] in drawn
    assert ["Neg", "#0 ← s", " s → 1 more"] in drawn
    assert cards(sx.load(parse("g () => () {}")).to_svg()) == []


def test_damaged_models_are_shown_as_well_formed_pictures():
    shown = 0
    for data in damaged(nested().SerializeToString(), 400):
        try:
            model = sx.load(data)
        except sx.Error:
            continue
        shown += bool(str(model) and of_class(model.to_svg(), "panel"))
    assert shown > 20


def test_a_very_large_graph_is_drawn():
    count, generator = 20_000, np.random.default_rng(0)
    others = np.maximum(np.arange(count) - generator.geometric(0.05, count), 0)
    model = parse(f"g (float[2] v0) => (float[2] v{count}) {{}}")
    nodes = (helper.make_node("Sub", [f"v{i}", f"v{other}"], [f"v{i + 1}"]) for i, other in enumerate(others))
    model.graph.node.extend(nodes)
    onnx.checker.check_model(model)
    assert sx.load(model).to_svg().count('class="card"') == count + 2
