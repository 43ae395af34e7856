import io

import numpy as np
import pytest
from PIL import Image

from operators.harness import FORMS, Node

FILES = [
    *[
        (kind, mode, {})
        for kind in ("BMP", "PNG", "TIFF", "PPM", "JPEG2000", "JPEG")
        for mode in ("RGB", "L")
    ],
    *[("PNG", mode, {}) for mode in ("RGBA", "P", "1")],
    ("JPEG2000", "RGBA", {"no_jp2": True}),
    ("TIFF", "RGB", {"compression": "tiff_lzw"}),
    ("WEBP", "RGB", {"lossless": True}),
    ("WEBP", "RGB", {}),
    ("JPEG", "RGB", {"subsampling": "4:4:4"}),
    ("JPEG", "RGB", {"subsampling": "4:2:2", "progressive": True}),
]


def encoded(rng, kind, mode, options):
    file = io.BytesIO()
    Image.fromarray(rng.integers(0, 256, (19, 37, 3), np.uint8)).convert(mode).save(file, kind, **options)
    return np.frombuffer(file.getvalue(), np.uint8)


@pytest.mark.parametrize(("kind", "mode", "options"), FILES)
def test_gives_the_pixels_that_pillow_does(kind, mode, options, rng):
    file = encoded(rng, kind, mode, options)
    for pixel_format in "RGB", "BGR", "Grayscale":
        Node("ImageDecoder", 20, file, pixel_format=pixel_format).matches_reference(forms=FORMS[-2:])


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "JPEG2000", "TIFF", "WEBP", "BMP"])
def test_a_damaged_file_gives_no_pixels(kind, rng):
    file = encoded(rng, kind, "RGB", {})
    for length in 0, 30, len(file) * 3 // 4:
        Node("ImageDecoder", 20, file[:length]).gives(np.empty((0, 0, 3), np.uint8))
