import numpy as np
import pytest
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

from .harness import FORMS, Node, element_types, random_shape, type_code


@pytest.mark.parametrize("word", [np.uint8, np.uint32])
def test_pack_and_unpack(word, rng):
    codings = [{"bits": bits} for bits in range(1, 9)]
    codings += [{"radix": r, "group_size": g} for r, g in [(3, 5), (2, 62), (3, 39), (256, 7), (5, 1)]]
    for coding in codings * 2:
        shape = list(random_shape(rng, rng.integers(1, 4), most=3))
        axis = int(rng.integers(-len(shape), len(shape)))
        shape[axis] = rng.choice([0, 1, 7, 40, 130])
        codes = rng.integers(coding.get("radix") or 2 ** coding["bits"], size=shape).astype(np.uint8)
        node = Node("Pack", 29, codes, axis=axis, output_type=type_code(word), **coding)
        (words,) = node.reference()
        node.gives(words)
        Node("Unpack", 29, words, shape[axis], axis=axis, **coding).gives(codes)


def test_pack_and_unpack_refuse():
    Node("Pack", 29, np.uint8([8]), bits=3).fails("not below 8")
    Node("Pack", 29, np.uint8([1]), bits=3, radix=3, group_size=5).fails("either bits")
    Node("Unpack", 29, np.uint8([243]), 5, radix=3, group_size=5).fails("is no group")
    Node("Unpack", 29, np.uint8([1]), 3, bits=3).fails("take 2 words")


@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_dequantize_packed(name, rng):
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    x = rng.integers(256, size=8 * size, dtype=np.uint8)
    for dtype in element_types("DequantizePacked", 29, side="outputs"):
        node = Node(
            "DequantizePacked", 29, x, format=name, shape=[4, 2 * elements], output_dtype=type_code(dtype)
        )
        node.matches_reference(tolerance=0, forms=FORMS[-3:])
    Node("DequantizePacked", 29, x[1:], format=name, shape=[8, elements]).fails("its input has the shape")
