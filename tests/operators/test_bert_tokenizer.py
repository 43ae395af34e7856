"""BertTokenizer, against onnxruntime-extensions."""

import numpy as np
import onnxruntime
import onnxruntime_extensions
import pytest
from onnx import TensorProto, helper

import sardonyx as sx

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
WORDS = [
    *SPECIAL,
    "a",
    "b",
    "ab",
    "A",
    "é",
    "e",
    "##a",
    "##b",
    "##é",
    "@@a",
    "",
    "#",
    ",",
    " a",
    "中",
    "?",
    "b",
]
PARTS = [*"aaabbABéÉc中文#,   \t\n\u0301\u200b", "[CLS]", "a" * 50]


def model(words, outputs=3, domain="ai.onnx.contrib", **attributes):
    names = ["ids", "types", "mask", "offsets"][:outputs]
    node = helper.make_node(
        "BertTokenizer", ["text"], names, domain=domain, vocab_file="\r\n".join(words), **attributes
    )
    ports = [helper.make_tensor_value_info(name, TensorProto.INT64, None) for name in names]
    graph = helper.make_graph(
        [node], "g", [helper.make_tensor_value_info("text", TensorProto.STRING, ["n"])], ports
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(domain, 1)]
    return helper.make_model(graph, ir_version=8, opset_imports=opsets).SerializeToString()


def assert_agrees(source, inputs):
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(onnxruntime_extensions.get_library_path())
    ours, theirs = sx.InferenceSession(source), onnxruntime.InferenceSession(source, options)
    for texts in inputs:
        feed = {"text": np.array(texts, object)}
        for got, expected in zip(ours.run(None, feed), theirs.run(None, feed), strict=True):
            np.testing.assert_array_equal(got, expected, ascii(texts)[:200], strict=True)


def drawn(per_input):
    generator = np.random.default_rng(per_input)
    text = lambda: "".join(generator.choice(PARTS, generator.integers(12)))  # noqa: E731
    return [[text() for _ in range(per_input)] for _ in range(150)]


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"domain": "com.microsoft.extensions"},
        {"do_lower_case": 0},
        {"strip_accents": 1},
        {"tokenize_chinese_chars": 0},
        {"do_basic_tokenize": 0},
        {"suffix_indicator": "@@"},
        {"unk_token": "?", "cls_token": "#", "sep_token": ",", "pad_token": "a", "mask_token": "b"},
        {"max_length": 2},
        {"max_length": 5},
        {"max_length": 6, "truncation_strategy_name": "longest_from_back"},
    ],
    ids=str,
)
def test_every_attribute(attributes):
    assert_agrees(model(WORDS, **attributes), [*drawn(1), *drawn(2), ["a" * 100], ["a" * 101]])


def test_offsets():
    # The package writes past its buffer if it gets a pair or truncates, so it is not asked to.
    assert_agrees(model(WORDS, outputs=4), drawn(1))


@pytest.mark.parametrize(
    "attributes", [{}, {"strip_accents": 1}, {"do_lower_case": 0, "tokenize_chinese_chars": 0}], ids=str
)
def test_every_character(attributes):
    characters = [chr(code) for code in range(1, 0x30000) if not 0xD800 <= code < 0xE000]
    listed = [each for each in characters if each not in "\r\n"]
    words = [*SPECIAL, *listed, *(f"##{each}" for each in listed)]
    assert_agrees(model(words, **attributes), [[" ".join(f"q{each}q" for each in characters)]])


def test_what_has_no_answer_is_refused():
    with pytest.raises(sx.InvalidModelError, match="lacks the mask_token"):
        sx.InferenceSession(model(SPECIAL[:4]))
    with pytest.raises(sx.InvalidModelError, match="no offsets"):
        sx.InferenceSession(model(WORDS, outputs=4, do_basic_tokenize=0))
    with pytest.raises(sx.Error, match="one text or a pair, but got 3"):
        sx.InferenceSession(model(WORDS)).run(None, {"text": ["a", "b", "a"]})
