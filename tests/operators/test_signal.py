import numpy as np
import pytest

from .harness import Node, element_types, random_shape, sample, type_code, versions, wide


def as_complex(x):
    return wide(x) @ np.array([1, 1j])[: x.shape[-1]]


def as_parts(z, dtype):
    return np.stack([z.real, z.imag] if np.iscomplexobj(z) else [z], -1).astype(dtype)


@versions("DFT")
@pytest.mark.parametrize("kind", ["fft", "ifft", "rfft", "irfft"])
def test_dft(op_type, opset, kind, rng):
    for dtype in element_types(op_type, opset) * 4:
        parts = {"rfft": 1, "irfft": 2}.get(kind, rng.integers(1, 3))
        x = sample(rng, (*random_shape(rng, rng.integers(1, 4), 2, 9), parts), dtype)
        axis = int(rng.integers(x.ndim - 1))
        length = [None, np.int32(rng.integers(1, 14)), np.int64(97)][rng.integers(3)]
        z = as_complex(x)
        expected = getattr(np.fft, kind)(z.real if kind == "rfft" else z, length, axis)
        axis -= x.ndim * int(rng.integers(2))
        inputs, attributes = ([], {"axis": axis}) if opset < 20 else ([np.int64(axis)], {})
        node = Node(
            op_type, opset, x, length, *inputs, inverse="i" in kind, onesided="r" in kind, **attributes
        )
        node.gives(as_parts(expected, dtype))


def test_dft_refuses():
    x = np.ones((1, 4, 2), np.float32)
    Node("DFT", 20, x, onesided=1).fails("no one-sided spectrum")
    Node("DFT", 17, x, axis=-1).fails("its axis is the last")
    Node("DFT", 17, x, np.int64(0)).fails("the length 0")


@pytest.mark.parametrize("dtype", element_types("STFT", 17), ids=str)
def test_stft(dtype, rng):
    for _ in range(12):
        x = sample(rng, (rng.integers(3), rng.integers(12, 40), rng.integers(1, 3)), dtype)
        step, length, one_sided = rng.integers(1, 15), rng.integers(1, 13), x.shape[2] == 1
        window, given = [(sample(rng, (length,), dtype), None), (None, length), (None, None)][rng.integers(3)]
        length = x.shape[1] if window is None and given is None else length
        frames = np.lib.stride_tricks.sliding_window_view(as_complex(x), length, 1)[:, ::step]
        spectra = np.fft.fft(frames * (1 if window is None else wide(window)))
        expected = as_parts(spectra[..., : length // 2 + 1] if one_sided else spectra, dtype)
        Node("STFT", 17, x, step, window, given, onesided=one_sided).gives(expected)
    x, window = sample(rng, (2, 30), dtype), sample(rng, (8,), dtype)
    Node("STFT", 17, x, 4, window, 8).gives(*Node("STFT", 17, x[..., None], 4, window).run())
    Node("STFT", 17, x, 4, window, 9).fails("its window has the shape")
    Node("STFT", 17, x, 0, window).fails("must be positive")


@versions("BlackmanWindow", "HammingWindow", "HannWindow")
def test_windows(op_type, opset):
    for size, periodic in (0, 1), (1, 1), (2, 0), (9, 0), (400, 1):
        node = Node(op_type, opset, np.int32(size), periodic=periodic)
        node.matches_reference()
    if op_type == "HannWindow":
        Node(op_type, opset, 33, periodic=0, output_datatype=type_code(np.float64)).gives(np.hanning(33))
    if opset >= 29 and op_type == "HammingWindow":
        Node(op_type, opset, 16, alpha=0.7, beta=0.2).matches_reference()
    Node(op_type, opset, -1).fails("cannot expand")


def test_mel_weight_matrix(rng):
    for _ in range(20):
        sizes = rng.integers(1, 30), rng.integers(8, 200), np.int64(16000)
        edges = np.float64(rng.uniform(0, 300)), np.float64(rng.uniform(2000, 8000))
        Node("MelWeightMatrix", 17, *sizes, *edges).matches_reference()
    Node("MelWeightMatrix", 17, *sizes, edges[0], np.float64(16000)).fails("does not fit")
