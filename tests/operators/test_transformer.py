"""The norms and narrow weights of ONNX Runtime's transformer tools."""

import ml_dtypes
import numpy as np
import pytest

from .harness import Node, assert_same, maybe, microsoft, sample


@pytest.mark.parametrize(
    ("op_type", "opset"),
    [("RMSNormalization", 23), ("SimplifiedLayerNormalization", 17), ("LayerNormalization", 12)],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_norms(op_type, opset, dtype, rng):
    for axis in (-1, 1):
        x = sample(rng, (2, 3, 19), dtype)
        Node(
            op_type, opset, x, sample(rng, x.shape[axis:], dtype), domain="", axis=axis, epsilon=0.01
        ).matches_onnxruntime()


@pytest.mark.parametrize("op_type", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
@pytest.mark.parametrize("skip_shape", [(2, 3, 19), (1, 3, 19), (3, 19)])
def test_skip_norms(op_type, skip_shape, rng):
    gamma, *optional = sample(rng, (2 if "Simplified" in op_type else 3, 19))
    inputs = [sample(rng, (2, 3, 19)), sample(rng, skip_shape), gamma, *(maybe(rng, x) for x in optional)]
    microsoft(op_type, *inputs, epsilon=0.01).matches_onnxruntime()
    bias = inputs[-1] if inputs[-1] is not None else 0
    assert_same(microsoft(op_type, *inputs, outputs=4).run()[3], inputs[0] + inputs[1] + bias)


def test_embed_layer_normalization(rng):
    for _ in range(6):
        words, segments, positions = rng.integers(0, 7, (3, 2, 5), dtype=np.int32)
        tables, (gamma, beta) = sample(rng, (3, 7, 19)), sample(rng, (2, 19))
        segments, mask = maybe(rng, segments), np.int32([[1, 1, 1, 0, 0], [1] * 5])
        inputs = [words, segments, *tables[:2], None if segments is None else tables[2], gamma, beta]
        microsoft(
            "EmbedLayerNormalization", *inputs, maybe(rng, mask), maybe(rng, positions), outputs=3
        ).matches_onnxruntime()


def pack(codes, bits):
    """Along the last axis, with the low bits first."""
    each = 8 // bits
    padded = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % each)])
    return (padded.reshape(*codes.shape[:-1], -1, each) << np.arange(0, 8, bits)).sum(-1).astype(np.uint8)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zeros", ["none", "packed", "floats"])
def test_mat_mul_n_bits(bits, zeros, rng):
    for rows, depth, columns, block in [(1, 300, 17, 32), (7, 16, 1, 16), (0, 40, 3, 16), (3, 70, 65, 64)]:
        blocks = -(-depth // block)
        codes, scales = (
            rng.integers(0, 2**bits, (columns, blocks, block)),
            sample(rng, (columns, blocks)) / 2**bits,
        )
        points = (
            np.full(scales.shape, 2 ** (bits - 1))
            if zeros == "none"
            else rng.integers(0, 2**bits, scales.shape)
        )
        given = {"none": None, "packed": pack(points, bits), "floats": points.astype(np.float32)}[zeros]
        groups = maybe(rng, rng.integers(0, blocks, depth, dtype=np.int32))
        of_row = np.arange(depth) // block if groups is None else groups
        weights = (codes.reshape(columns, -1)[:, :depth] - points[:, of_row]) * scales[:, of_row]
        x, bias = sample(rng, (2, rows, depth)), sample(rng, (columns,))
        node = microsoft(
            "MatMulNBits",
            x,
            pack(codes, bits),
            scales,
            given,
            groups,
            bias,
            K=depth,
            N=columns,
            bits=bits,
            block_size=block,
        )
        node.gives((x @ weights.T + bias).astype(np.float32))
        # With g_idx and a short last block, ONNX Runtime is far from the definition.
        if bits == 4 and rows and groups is None:
            node.matches_onnxruntime()


def test_mat_mul_n_bits_refuses_weights_of_the_wrong_size(rng):
    inputs = [sample(rng, (1, 32)), np.zeros((2, 1, 8), np.uint8), sample(rng, (2, 1))]
    microsoft("MatMulNBits", *inputs, K=32, N=2, block_size=32).fails("16 bytes of weights")


@pytest.mark.parametrize("bits", [4, 8])
def test_gather_block_quantized_from_bytes(bits, rng):
    table, scales = pack(rng.integers(0, 2**bits, (5, 48)), bits), sample(rng, (5, 3))
    for points in (None, pack(rng.integers(0, 2**bits, (5, 3)), bits)):
        microsoft(
            "GatherBlockQuantized",
            table,
            np.array([[4, -5], [2, 2]]),
            scales,
            points,
            bits=bits,
            block_size=16,
        ).matches_onnxruntime()


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("axes", [(0, 1), (1, 1), (2, 1)])
def test_gather_block_quantized_from_nibbles(dtype, axes, rng):
    table, points, scales = (
        sample(rng, (3, 20, 5), dtype),
        sample(rng, (3, 2, 5), dtype),
        sample(rng, (3, 2, 5)),
    )
    of_row, indices = np.arange(20) // 16, np.array([2, -1, 99])
    expected = ((table.astype(np.float32) - points.astype(np.float32)[:, of_row]) * scales[:, of_row]).take(
        [2, -1, 0], axes[0]
    )
    expected.swapaxes(0, axes[0])[2] = 0
    microsoft(
        "GatherBlockQuantized",
        table,
        indices,
        scales,
        points,
        gather_axis=axes[0],
        quantize_axis=axes[1],
        block_size=16,
    ).gives(expected)


@pytest.mark.parametrize("has_segments", [False, True])
def test_quantized_embed_layer_normalization(has_segments, rng):
    def each(values):
        return [None if at == 2 and not has_segments else value for at, value in enumerate(values)]

    words, segments = rng.integers(0, 7, (2, 2, 5), dtype=np.int32)
    stored = [*rng.integers(0, 256, (3, 7, 19), np.uint8), *rng.integers(0, 256, (2, 19), np.uint8)]
    scales, zeros = rng.uniform(0.01, 0.02, 5).astype("f4"), rng.integers(100, 150, 5, np.uint8)
    mask = np.int32([[1, 1, 1, 0, 0], [1] * 5])
    inputs = [words, segments if has_segments else None, *each(stored), mask, *each(scales), *each(zeros)]
    microsoft("QEmbedLayerNormalization", *inputs, outputs=2, epsilon=1e-5).matches_onnxruntime()


@pytest.mark.parametrize("quant_type", [0, 1])
def test_mat_mul_bnb4(quant_type, rng):
    for depth, columns, block in [(64, 5, 64), (7, 9, 16), (40, 3, 32)]:
        codes = rng.integers(0, 256, -(-depth * columns // 2), np.uint8)
        inputs = [sample(rng, (2, 3, depth)), codes, sample(rng, (-(-depth * columns // block),))]
        settings = {"K": depth, "N": columns, "block_size": block, "quant_type": quant_type}
        microsoft("MatMulBnb4", *inputs, **settings).matches_onnxruntime()
        microsoft("MatMulBnb4", inputs[0], codes[1:], inputs[2], **settings).fails("bytes of weights")
