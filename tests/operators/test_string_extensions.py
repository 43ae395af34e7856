"""The string operators that tf2onnx writes, against onnxruntime-extensions."""

import numpy as np
import onnxruntime
import onnxruntime_extensions
import pytest

from .harness import FORMS, Node, ints, type_code


def strings(*texts):
    return np.array(texts, object)


def extension(op_type, *inputs, **attributes):
    return Node(op_type, 1, *inputs, domain="ai.onnx.contrib", **attributes)


def check(op_type, types, *inputs, **attributes):
    node, options = (
        extension(op_type, *inputs, outputs=len(types), **attributes),
        onnxruntime.SessionOptions(),
    )
    options.register_custom_ops_library(onnxruntime_extensions.get_library_path())
    model, feed = node.model(FORMS[0])
    for output, dtype in zip(model.graph.output, types, strict=True):
        output.type.tensor_type.elem_type = type_code(dtype)
    node.gives(*onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed))


def test_equal():
    left, right = strings(["a", "é"], ["", "a"]), strings("a", "é")
    extension("StringEqual", left, right).gives(left == right)


def test_hash_buckets_are_tensorflows():
    """By length, Fingerprint64 of "aaa...", from Google's FarmHash."""
    fingerprints = {
        0: 11160318154034397263,
        1: 12917804110809363939,
        7: 12229108534748653206,
        16: 3481940567716887985,
        32: 16893585493432389912,
        64: 5893282057753879417,
        65: 7778058094944459892,
        128: 13699116105903195126,
    }
    texts, count = strings(*("a" * length for length in fingerprints)), 1_000_003
    expected = ints(*(fingerprint % count for fingerprint in fingerprints.values()))
    extension("StringToHashBucketFast", texts, ints(count)).gives(expected)
    extension("StringToHashBucketFast", texts, ints(0)).fails("cannot hash into 0 buckets")


def test_join():
    texts = strings(*"abcdefghijké").reshape(2, 3, 2)
    for x, axis in (texts, 0), (texts, 1), (texts, 2), (texts.ravel(), 0):
        check("StringJoin", [object], x, strings(", "), ints(axis))


@pytest.mark.parametrize(
    ("pattern", "rewrite"),
    [("(a)|(ab)", r"<\1$1\0\\\2>"), ("a*", "-"), (r"[[:punct:]]|\s+", ""), ("^.", "é")],
)
@pytest.mark.parametrize("everywhere", [0, 1])
def test_regex_replace(pattern, rewrite, everywhere):
    texts = strings(["ab, aab!", ""], ["é  a", "b"])
    check(
        "StringRegexReplace", [object], texts, strings(pattern), strings(rewrite), global_replace=everywhere
    )


def test_a_replacement_must_name_groups_that_exist():
    extension("StringRegexReplace", strings("a"), strings("a"), strings(r"\1")).fails("names no group")


@pytest.mark.parametrize("separators", [" ", ", ", ""])
@pytest.mark.parametrize("skips_empty", [False, True])
def test_split(separators, skips_empty):
    inputs = [strings("a  b,c ", "", " d"), strings(separators), np.array([skips_empty])]
    check("StringSplit", [np.int64, object, np.int64], *inputs)
