import numpy as np
import pytest

from .harness import FORMS, Node, element_types, ints, is_integer, sample, versions

COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
NOTHING = np.zeros(0, np.float32)


def doubling(op_type, opset, x, mode):
    scales = np.float32([1, 1, 2, 2])
    if opset == 1:
        return Node(
            op_type, opset, x, mode=mode.replace("linear", "bilinear"), height_scale=2.0, width_scale=2.0
        )
    if opset == 7:
        return Node(op_type, opset, x, mode=mode, scales=scales.tolist())
    if opset < 11:
        return Node(op_type, opset, x, scales, mode=mode)
    return Node(op_type, opset, x, NOTHING, scales, mode=mode, coordinate_transformation_mode="asymmetric")


@versions("Resize", "Upsample")
def test_every_type(op_type, opset, rng):
    for dtype in element_types(op_type, opset):
        x = sample(rng, (1, 2, 3, 2), dtype)
        doubling(op_type, opset, x, "nearest").gives(x.repeat(2, 2).repeat(2, 3))
        if dtype.kind not in "bO":
            exact = x.astype(np.complex128 if dtype.kind == "c" else np.float64)
            for axis in 2, 3:
                size = exact.shape[axis]
                places = np.minimum(np.arange(2 * size + 1) // 2, size - 1)
                exact = (exact.take(places[:-1], axis) + exact.take(places[1:], axis)) / 2
            expected = (np.rint(exact) if is_integer(dtype) else exact).astype(dtype)
            doubling(op_type, opset, x, "linear").gives(expected)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("coordinates", [*COORDINATES, "tf_crop_and_resize"])
def test_interpolation(mode, coordinates, rng):
    for _ in range(20):
        # The reference picks the wrong neighbours when rounding leaves a coordinate just short of whole.
        x = sample(rng, tuple(rng.choice([4, 8], rng.integers(1, 5))))
        axes = rng.permutation(x.ndim)[: rng.integers(1, 4)].tolist()
        attributes = {"mode": mode, "coordinate_transformation_mode": coordinates, "axes": axes}
        attributes |= {"antialias": int(rng.integers(2)), "exclude_outside": int(rng.integers(2))}
        attributes |= {"cubic_coeff_a": rng.choice([-0.75, -0.5]), "extrapolation_value": 9.0}
        region = scales = sizes = None
        if coordinates == "tf_crop_and_resize":
            region = rng.uniform(-0.3, 1.3, 2 * len(axes))
        if rng.integers(2):
            scales = rng.choice(np.float32([0.25, 0.5, 0.77, 1, 1.25, 2, 2.71]), len(axes))
        else:
            sizes = rng.integers(2, 12, len(axes))
            attributes["keep_aspect_ratio_policy"] = rng.choice(["stretch", "not_larger", "not_smaller"])
        Node("Resize", 19, x, region, scales, sizes, **attributes).matches_reference()


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
@pytest.mark.parametrize("coordinates", [*COORDINATES, "tf_half_pixel_for_nn"])
def test_nearest(rounding, coordinates, rng):
    attributes = {"nearest_mode": rounding, "coordinate_transformation_mode": coordinates}
    for _ in range(8):
        x = sample(rng, tuple(rng.choice([4, 8], rng.integers(1, 4))))
        scales = rng.choice(np.float32([0.25, 0.5, 0.75, 1, 1.5, 2, 3]), x.ndim)
        opset = 19 if coordinates == "half_pixel_symmetric" else 11
        Node("Resize", opset, x, NOTHING, scales, **attributes).matches_onnxruntime()
        sizes, no_scales = (scales * x.shape).astype(np.int64), NOTHING if opset == 11 else None
        Node("Resize", opset, x, NOTHING, no_scales, sizes, **attributes).matches_onnxruntime()


@pytest.mark.parametrize("scale", [0.3, 0.6, 0.7, 1.1, 1 / 3, 2.4])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_scales_that_no_float_holds(scale, mode, rng):
    x, scales = sample(rng, (1, 1, 10, 30)), np.float32([1, 1, scale, scale])
    Node("Resize", 10, x, scales, mode=mode).matches_onnxruntime()
    # As PyTorch exports it.
    attributes = {"nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
    Node("Resize", 13, x, None, scales, mode=mode, **attributes).matches_onnxruntime()


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_large_and_empty_images(mode, rng):
    x = sample(rng, (2, 5, 64, 64))
    for sizes in ints(2, 5, 122, 201), ints(2, 5, 23, 29):
        Node("Resize", 19, x, None, None, sizes, mode=mode).matches_reference(forms=FORMS[:4])
    Node("Resize", 19, x[:0], None, np.float32([1, 1, 2, 2]), mode=mode).gives(sample(rng, (0, 5, 128, 128)))
    Node("Resize", 19, x, None, np.float32([1, 1, 0.01, 1]), mode=mode).gives(x[:, :, :0])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_scales_that_change_no_size_copy(mode, rng):
    x = sample(rng, (1, 2, 3, 4))
    Node("Resize", 19, x, None, np.float32([1, 1, 1.3, 1.2]), mode=mode).matches_onnxruntime()
