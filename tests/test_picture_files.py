"""The pictures that `sardonyx run` reads and writes, against Pillow."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from samples import assert_same, identity, saved, written
from test_data_files import MATRIX

NOISE = np.random.default_rng(0).integers(0, 256, (40, 48, 3), np.uint8)
DEPTHS = np.uint16([[100, 120], [1000, 40000]])


def photo(width=40, height=30):
    """Smooth, so that its resizing depends little on rounding."""
    small = np.random.default_rng(0).integers(0, 256, (4, 5, 3), np.uint8)
    return Image.fromarray(small).resize((width, height), Image.Resampling.BICUBIC)


@pytest.mark.parametrize("extension", ["png", "jpg", "bmp", "webp", "gif", "ppm"])
def test_a_picture_is_resized_as_pillow_does(read, extension):
    photo().save(path := f"photo.{extension}", quality=100, subsampling=0, lossless=True)
    expected = np.asarray(Image.open(path).convert("RGB").resize((16, 12), Image.Resampling.BILINEAR)) / 255
    got = read({"x": ("f", ["batch", 3, 12, 16])}, path)["x"]
    np.testing.assert_allclose(got, expected.transpose(2, 0, 1)[None], atol=2 / 255)


def test_a_picture_is_laid_out_and_scaled_for_the_input(read, refused):
    photo().save("photo.png")
    pixels, grey = np.asarray(photo()), np.asarray(photo().convert("L")) / 255
    assert_same(read({"x": ("B", [1, "h", "w", 3])}, "photo.png")["x"], pixels[None])
    assert read({"x": ("f", [1, 3, "h", "w"])}, "photo.png", "--dim", "h=8")["x"].shape == (1, 3, 8, 40)
    np.testing.assert_allclose(read({"x": ("f", [1, 1, 30, 40])}, "photo.png")["x"][0, 0], grey, atol=1 / 255)
    imagenet = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    for how, (mean, std) in {"imagenet": imagenet, "unit": (0, 1), "0.5:0.25": (0.5, 0.25)}.items():
        got = read({"x": ("f", [30, 40, 3])}, "photo.png", "--normalize", how)["x"]
        np.testing.assert_allclose(got, (pixels / 255 - mean) / std, atol=1e-6)
    assert "cannot fill an input of shape [rows, 3]" in refused(MATRIX, "photo.png")


def test_a_picture_is_seen_as_a_viewer_shows_it(read):
    inputs, exif = {"x": ("B", ["h", "w", 3])}, Image.Exif()
    exif[0x0112] = 6
    photo().save("turned.png", exif=exif)
    assert_same(
        read(inputs, "turned.png")["x"], np.asarray(ImageOps.exif_transpose(Image.open("turned.png")))
    )
    Image.new("RGBA", (1, 1), (10, 20, 30, 0)).save("clear.png")
    assert read(inputs, "clear.png")["x"].tolist() == [[[255, 255, 255]]]


def test_an_output_can_be_a_picture(command):
    photo().save("photo.png")
    command("run", saved(identity(x=("f", [1, 3, "h", "w"]))), "photo.png", "-o", "out.png")
    assert_same(np.asarray(Image.open("out.png")), np.asarray(photo()))


@pytest.mark.parametrize(
    ("axes", "order"),
    [
        (["height", "width", "channels"], (0, 1, 2)),
        ([40, 48, None], (0, 1, 2)),
        (["C", "H", "W"], (2, 0, 1)),
        (["batch", "height", "width", "channels"], (0, 1, 2)),
        (["batch", "num_channels", "height", "width"], (2, 0, 1)),
    ],
)
def test_open_axes_keep_the_colours(read, axes, order):
    Image.fromarray(NOISE).save("x.png")
    assert_same(read({"x": ("B", axes)}, "x.png")["x"].squeeze(), NOISE.transpose(order))


def test_colours_are_not_lost_in_silence(command, read, refused):
    Image.fromarray(NOISE).save("x.png")
    assert "which axis takes the colours" in refused({"x": ("B", ["p", "q", "r"])}, "x.png")
    assert_same(read({"x": ("B", ["p", "q", "r"])}, "x.png", "--dim", "r=3")["x"], NOISE)
    assert "turned grey" in command("run", saved(identity(x=("f", ["batch", 8, 8]))), "x.png").err


def test_a_picture_of_four_rows_is_not_taken_for_four_channels(command):
    Image.fromarray(NOISE[:4]).save("x.png")
    command("run", saved(identity(x=("B", [1, 4, 48, 3]))), "x.png", "-o", "out.png")
    assert_same(np.asarray(Image.open("out.png")), NOISE[:4])


@pytest.mark.parametrize("extension", ["png", "tif", "pgm"])
def test_16_bits_are_kept_or_refused(command, read, refused, extension):
    Image.fromarray(DEPTHS).save(path := f"x.{extension}")
    assert_same(read({"x": ("i", [2, 2])}, path)["x"], DEPTHS.astype("i"))
    np.testing.assert_allclose(read({"x": ("f", [2, 2])}, path)["x"], DEPTHS / 65535, rtol=1e-6)
    for dtype in "Bh":
        assert "16 bits" in refused({"x": (dtype, [2, 2])}, path)
    command("run", saved(identity(x=("H", [2, 2]))), path, "-o", "out.png")
    np.testing.assert_array_equal(Image.open("out.png"), DEPTHS)


@pytest.mark.parametrize(
    ("extension", "options"),
    [
        *[(extension, {}) for extension in ["png", "jpg", "bmp", "gif", "webp", "ppm", "tif"]],
        ("jpg", {"progressive": True}),
        ("jpg", {"comment": b"\xff\xd9"}),
        ("webp", {"lossless": True}),
    ],
)
def test_a_picture_that_is_cut_off_is_refused(refused, extension, options):
    Image.fromarray(NOISE).save(path := Path(f"x.{extension}"), **options)
    whole = path.read_bytes()
    for share in 0.1, 0.3, 0.5, 0.7, 0.9, 0.98:
        assert "cannot read" in refused(
            {"x": ("B", ["h", "w", 3])}, written(path, whole[: int(share * len(whole))])
        )


@pytest.mark.parametrize(
    ("x", "extension", "message"),
    [
        (NOISE.astype("f"), "png", "from 0 to 255, but"),
        (NOISE / 128 - 1, "png", "--pixel-range"),
        (np.full((2, 2), np.nan), "png", "NaN"),
        (np.full((2, 2), -1), "png", "from -1 to -1"),
        (DEPTHS, "jpg", "cannot hold"),
        (DEPTHS, "pgm", "cannot hold"),
        (DEPTHS, "bmp", "cannot hold"),
        (NOISE, "gif", "cannot hold"),
        (NOISE, "pgm", "cannot hold"),
        (NOISE[..., 0], "pbm", "cannot hold"),
        (np.full((5, 5, 4), 9, "B"), "jpg", "cannot hold"),
    ],
)
def test_values_that_a_picture_cannot_keep_are_refused(refused, x, extension, message):
    np.save("x.npy", x)
    assert message in refused({"x": (x.dtype, None)}, "x.npy", "-o", f"out.{extension}")
    assert not Path(f"out.{extension}").exists()


@pytest.mark.parametrize("extension", ["png", "bmp", "gif", "webp", "tif", "ppm", "pgm", "pbm"])
def test_every_lossless_format_keeps_a_mask(command, extension):
    np.save("x.npy", mask := NOISE[..., 0] > 127)
    command("run", saved(identity(x=("?", None))), "x.npy", "-o", f"out.{extension}")
    np.testing.assert_array_equal(Image.open(f"out.{extension}").convert("L"), 255 * mask)


def test_a_pixel_range_scales_and_clips(command):
    np.save("x.npy", np.float32([[-3, -1], [0.2, 9]]))
    command("run", saved(identity(x=("f", None))), "x.npy", "-o", "out.png", "--pixel-range", "-1:1")
    assert np.asarray(Image.open("out.png")).tolist() == [[0, 0], [153, 255]]


@pytest.mark.parametrize("white", [15, 200, 1023, 4095])
def test_a_netpbm_picture_gives_its_stored_values(read, white):
    values = np.arange(white + 1, dtype="u2")[None]
    stored = values.astype(">u2" if white > 255 else "u1").tobytes()
    written("x.pgm", f"P5 {white + 1} 1 {white}\n".encode() + stored)
    assert_same(read({"x": ("H", ["h", "w"])}, "x.pgm")["x"], values)


@pytest.mark.parametrize("extension", ["png", "gif", "bmp"])
def test_a_mask_with_a_palette_is_not_turned_grey(refused, extension):
    mask = Image.fromarray(np.uint8([[0, 1], [2, 1]]))
    mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    mask.save(path := f"mask.{extension}")
    assert "has a palette" in refused({"x": ("q", ["h", "w"])}, path)
