import numpy as np
import pytest

from .harness import Node, element_types, ints, microsoft, random_shape, sample, versions, wide


@versions("GridSample")
@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_sample(op_type, opset, mode, padding, rng):
    name = mode if opset >= 20 or mode == "nearest" else f"bi{mode}"
    for corners in 0, 1, 0, 1:
        axes = 2 if opset < 20 or mode == "cubic" else rng.integers(2, 4)
        x = sample(rng, (2, 3, *random_shape(rng, axes, 1 + corners)))
        grid = 2 * sample(rng, (2, *random_shape(rng, axes), axes))
        Node(
            op_type, opset, x, grid, mode=name, padding_mode=padding, align_corners=corners
        ).matches_onnxruntime()


def test_grid_sample_of_every_type(rng):
    for dtype in element_types("GridSample", 22):
        x, grid = sample(rng, (1, 2, 3), dtype), np.float32([[[1], [-1], [0], [np.inf]]])
        for mode in ["nearest"] if dtype.kind == "O" else ["nearest", "linear"]:
            node = Node("GridSample", 22, x, grid, mode=mode, padding_mode="border", align_corners=1)
            node.gives(x[..., [2, 0, 1, 2]])
    Node("GridSample", 22, sample(rng, (1, 2, 0)), grid).gives(np.zeros((1, 2, 4), np.float32))


@pytest.mark.parametrize("dtype", element_types("AffineGrid", 20), ids=str)
def test_affine_grid(dtype, rng):
    for axes, corners in (2, 0), (2, 1), (3, 0), (3, 1):
        theta, size = (
            sample(rng, (2, axes, axes + 1), dtype),
            ints(2, 3, *random_shape(rng, axes, 1 + corners)),
        )
        (expected,) = Node("AffineGrid", 20, wide(theta), size, align_corners=corners).reference()
        Node("AffineGrid", 20, theta, size, align_corners=corners).gives(expected.astype(dtype))


def any_regions(rng, count):
    corners = rng.uniform(-2, 9, (count, 2))
    return np.hstack([corners, corners + rng.uniform(0, 9, (count, 2))]).astype(np.float32)


@versions("RoiAlign")
def test_roi_align(op_type, opset, rng):
    for _ in range(16):
        x, count = sample(rng, (2, 3, *random_shape(rng, 2, most=9))), rng.integers(4)
        attributes = {"output_height": rng.integers(1, 4), "output_width": 2, "spatial_scale": 0.75}
        attributes |= {"sampling_ratio": rng.integers(3), "mode": str(rng.choice(["avg", "max"]))}
        if opset >= 16:
            attributes["coordinate_transformation_mode"] = str(
                rng.choice(["half_pixel", "output_half_pixel"])
            )
        inputs = x, any_regions(rng, count), rng.integers(2, size=count)
        expected = Node(op_type, min(opset, 16), *inputs, **attributes).onnxruntime()
        Node(op_type, opset, *inputs, **attributes).gives(*expected)
    Node(op_type, opset, x, any_regions(rng, 1), ints(2)).fails("there are 2 images")


@versions("MaxRoiPool")
def test_max_roi_pool(op_type, opset, rng):
    for dtype in element_types(op_type, opset) * 4:
        x = sample(rng, (2, 3, *random_shape(rng, 2, most=9)), dtype)
        regions = np.hstack([rng.integers(2, size=(4, 1)), any_regions(rng, 4)]).astype(dtype)
        attributes = {"pooled_shape": random_shape(rng, 2), "spatial_scale": 0.75}
        (expected,) = Node(op_type, 1, np.float32(x), np.float32(regions), **attributes).onnxruntime()
        Node(op_type, opset, x, regions, **attributes).gives(expected.astype(dtype), tolerance=1e-7)


def any_explicit_window(rng, rank):
    """Attributes, the kernel's shape, the image's and the output's."""
    kernel, strides, dilations = (np.array(random_shape(rng, rank, most=most)) for most in (3, 2, 2))
    pads, span = rng.integers(2, size=(2, rank)), (kernel - 1) * dilations + 1
    image = span + rng.integers(3, size=rank)
    attributes = {"strides": strides.tolist(), "dilations": dilations.tolist(), "pads": pads.ravel().tolist()}
    return attributes, kernel, image, (image + pads.sum(0) - span) // strides + 1


@versions("DeformConv")
def test_deform_conv(op_type, opset, rng):
    for rank in [2] * 8 + [1, 3]:
        attributes, kernel, image, output = any_explicit_window(rng, rank)
        groups, offset_groups = random_shape(rng, 2, most=2)
        x, weights = sample(rng, (2, 4, *image)), sample(rng, (6, 4 // groups, *kernel))
        offsets, mask = (sample(rng, (2, offset_groups * kernel.prod() * n, *output)) for n in (rank, 1))
        bias, attributes = sample(rng, (6,)), attributes | {"group": groups}
        if rank == 2:
            inputs = [x, weights, offsets, bias, mask][: rng.integers(3, 6)]
            Node(op_type, opset, *inputs, offset_group=offset_groups, **attributes).matches_onnxruntime()
        expected = Node("Conv", 22, x, weights, bias, **attributes).onnxruntime()
        Node(op_type, opset, x, weights, 0 * offsets, bias, offset_group=offset_groups, **attributes).gives(
            *expected
        )


def test_col2im(rng):
    for dtype in element_types("Col2Im", 18):
        attributes, kernel, image, output = any_explicit_window(rng, rng.integers(1, 4))
        x = rng.integers(3, size=(2, 3 * kernel.prod(), output.prod()))
        pads, columns = np.reshape(attributes["pads"], (2, -1)), x.reshape(2, 3, *kernel, *output)
        padded = np.zeros((2, 3, *image + pads.sum(0)))
        for tap in np.ndindex(*kernel):
            starts, strides = np.multiply(tap, attributes["dilations"]), attributes["strides"]
            window = map(slice, starts, starts + output * strides, strides)
            padded[(..., *window)] += columns[(slice(None), slice(None), *tap)]
        if dtype.kind != "O":
            expected = padded[(..., *map(slice, pads[0], pads[0] + image))].astype(dtype)
            Node("Col2Im", 18, x.astype(dtype), image, kernel, **attributes).gives(expected)
    Node("Col2Im", 18, np.float32(x[..., 1:]), image, kernel, **attributes).fails("its input has the shape")


@versions("LpPool", since=2)
def test_lp_pool(op_type, opset, rng):
    for _ in range(16):
        attributes, kernel, image, _ = any_explicit_window(rng, rng.integers(1, 4))
        attributes["pads"] = np.minimum(attributes["pads"], np.tile(kernel, 2) - 1).tolist()
        attributes |= {"ceil_mode": rng.integers(2)} if opset >= 18 else {"dilations": None}
        x = sample(rng, (2, 3, *image))
        Node(
            op_type, opset, x, kernel_shape=kernel.tolist(), p=rng.integers(1, 4), **attributes
        ).matches_onnxruntime()


@versions("GlobalLpPool", "LpPool")
def test_norms_of_whole_channels(op_type, opset, rng):
    for dtype in element_types(op_type, opset):
        x, kernel = sample(rng, (2, 3, 4, 5), dtype), [4, 5] if op_type == "LpPool" else None
        x[0, 0] = 0
        for p in [0.5, 2.0] if opset == 1 else [1, 2, 5]:
            expected = (np.abs(wide(x)) ** p).sum((2, 3), keepdims=True) ** (1 / p)
            Node(op_type, opset, x, p=p, kernel_shape=kernel).gives(expected.astype(dtype))


@versions("MaxUnpool")
def test_max_unpool(op_type, opset, rng):
    for dtype in element_types(op_type, opset) * 2:
        attributes, kernel, image, output = any_explicit_window(rng, rng.integers(1, 4))
        attributes |= {"dilations": None, "kernel_shape": kernel.tolist(), "pads": None}
        x = sample(rng, (2, 3, *output), dtype)
        for shape in None, ints(2, 3, *image + 2):
            Node(
                op_type, opset, x, rng.integers(x.size, size=x.shape), shape, **attributes
            ).matches_reference()
    Node(op_type, opset, x, np.full(x.shape, -1), **attributes).fails("out of range")


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("size", [(1, 1), (4, 7)])
def test_crop_and_resize(mode, size, rng):
    boxes = np.float32([[0, 0, 1, 1], *rng.uniform(-0.3, 1.3, (5, 4))])
    inputs = [sample(rng, (2, 3, 9, 5)), boxes, rng.integers(0, 2, 6, np.int32), np.int32(size)]
    microsoft("CropAndResize", *inputs, mode=mode, extrapolation_value=7.0).matches_onnxruntime()
