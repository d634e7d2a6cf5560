"""PNG, JPEG, JPEG 2000, TIFF, BMP, WebP and GIF."""

import io
import struct
import zlib
from unittest import mock

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageFile, ImageOps

from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.pipeline.readers import png
from cxrprep.pipeline.readers.decode import frame_count
from cxrprep.pipeline.readers.formats import HEAD, identify
from cxrprep.pipeline.readers.options import ReadSettings
from tests.pipeline.readers.pictures import RAMP, levels, noise, picture, read, saved

LUMA = np.array([0.299, 0.587, 0.114]) / 255
LOSSLESS = ["PNG", "TIFF", "BMP", "WEBP", "JPEG2000"]


def tiff(pixels, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, pixels, **options)
    return file.getvalue()


def handmade_png(rows, cols, depth, colour, filtered, interlaced=0):
    header = struct.pack(">IIBB2xB", cols, rows, depth, colour, interlaced)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(filtered), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        (len(c) - 4).to_bytes(4) + c + zlib.crc32(c).to_bytes(4) for c in chunks
    )


@pytest.mark.parametrize("file_format", LOSSLESS)
def test_eight_bit_pictures_are_taken_as_they_are(file_format):
    grey, rgb = noise(7), noise(8, (48, 64, 3))
    data = saved(grey, file_format, lossless=True)

    assert identify(data[:HEAD])
    assert (frame_count(data), picture(data).facts["format"]) == (1, file_format.lower())
    assert_allclose(read(data), grey / 255, atol=1e-7)
    assert_array_equal(read(saved(np.dstack([grey] * 3), file_format, lossless=True)), read(data))
    assert_allclose(read(saved(rgb, file_format, lossless=True)), rgb @ LUMA, atol=1e-4)


@pytest.mark.parametrize("file_format", ["PNG", "TIFF", "JPEG2000"])
def test_twelve_bits_in_sixteen_fill_the_range(file_format):
    assert_allclose(read(saved(levels(12), file_format)), levels(12) / 4095, atol=1e-6)


@pytest.mark.parametrize("extension", [".png", ".tif"])
def test_sixteen_bit_colour_keeps_its_low_bits(extension):
    data = cv2.imencode(extension, np.dstack([levels(12)] * 3))[1].tobytes()

    assert_allclose(read(data), levels(12) / 4095, atol=1e-6)


@pytest.mark.parametrize("file_format", ["PNG", "TIFF", "BMP", "GIF"])
def test_a_palette_is_applied(file_format):
    palette, image = noise(8, (256, 3)), Image.fromarray(levels(8))
    image.putpalette(palette.tobytes())

    assert_allclose(read(saved(image, file_format)), palette[levels(8)] @ LUMA, atol=1e-4)


@pytest.mark.parametrize("file_format", ["PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("channels", [1, 3])
def test_what_is_transparent_is_black(file_format, channels):
    data = saved(np.dstack([levels(8)] * channels + [noise(8)]), file_format, lossless=True)

    assert_allclose(read(data), levels(8) / 255 * noise(8) / 255, atol=1e-6)


@pytest.mark.parametrize("file_format", ["PNG", "TIFF", "BMP"])
def test_one_bit_masks(file_format):
    assert_array_equal(read(saved(RAMP > 0.3, file_format)), RAMP > 0.3)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_jpeg_in_each_colour_mode(mode, progressive):
    image = Image.fromarray(np.dstack([levels(8), 255 - levels(8), levels(7)])).convert(mode)

    result = read(saved(image, "JPEG", quality=98, progressive=progressive))

    assert_allclose(result, np.asarray(image.convert("L")) / 255, atol=3 / 255)


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(file_format, orientation):
    image, exif = Image.fromarray(levels(8)), Image.Exif()
    exif[274] = orientation
    image.info["exif"] = exif.tobytes()

    result = read(
        saved(image, file_format, exif=exif, quality=100, lossless=True)
        if file_format != "TIFF"
        else saved(image, "TIFF", exif=exif)
    )

    assert_allclose(result, np.asarray(ImageOps.exif_transpose(image)) / 255, atol=2 / 255)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(1, 20), st.integers(1, 20), st.sampled_from([8, 16]), st.sampled_from([0, 2, 4, 6]))
def test_unfiltering_agrees_with_libpng(rows, cols, depth, colour):
    channels = {0: 1, 2: 3, 4: 2, 6: 4}[colour]
    filtered = noise(8, (rows, 1 + cols * channels * depth // 8))
    filtered[:, 0] %= 5
    data = handmade_png(rows, cols, depth, colour, filtered.tobytes())

    with mock.patch.object(png, "frame_from_pixels", lambda pixels, decoder, **_: (pixels, decoder)):
        pixels, decoder = next(png.frames(data, [0], ReadSettings()))  # Before colour becomes grey.

    assert decoder == "deflate"
    assert_array_equal(pixels, imagecodecs.png_decode(data))


def test_a_large_png_has_its_values():
    pixels = np.tile(noise(12), (16, 16))

    stored = next(png.frames(saved(pixels, "PNG", compress_level=1), [0], ReadSettings()))

    assert_array_equal(stored.pixels, pixels)


@pytest.mark.parametrize(("colour", "channels"), [(0, 1), (2, 3)])
def test_an_interlaced_png(colour, channels):
    pixels = np.dstack([levels(12)] * channels).astype(">u2")
    passes = [
        (0, 8, 0, 8),
        (0, 8, 4, 8),
        (4, 8, 0, 4),
        (0, 4, 2, 4),
        (2, 4, 0, 2),
        (0, 2, 1, 2),
        (1, 2, 0, 1),
    ]
    rows = [row for top, down, left, across in passes for row in pixels[top::down, left::across]]

    data = handmade_png(48, 64, 16, colour, b"".join(b"\0" + row.tobytes() for row in rows), interlaced=1)

    assert_allclose(read(data), levels(12) / 4095, atol=1e-6)


@pytest.mark.parametrize("side", [64, 1024])
def test_a_png_with_too_few_rows_is_refused(side):
    filtered = noise(2, (side // 2, 1 + side)).tobytes()

    with pytest.raises(UnreadableImageError, match="cut short"):
        read(handmade_png(side, side, 8, 0, filtered))


def test_a_flipped_bit_in_a_png_is_noticed():
    data = bytearray(saved(noise(8), "PNG"))
    data[1000] ^= 1

    with pytest.raises(UnreadableImageError, match="checksum"):
        read(bytes(data))


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (4095 - levels(12), {"photometric": "miniswhite"}),
        (levels(12), {"byteorder": ">", "compression": "lzw", "predictor": True}),
        (levels(12).astype(np.int16) - 2000, {"tile": (16, 16), "bigtiff": True}),
        (RAMP * 3 - 1, {}),
        (np.stack([levels(12)] * 3), {"photometric": "rgb", "planarconfig": "separate"}),
    ],
)
def test_tiff_as_instruments_write_it(pixels, options):
    assert_allclose(read(tiff(pixels, **options)), RAMP, atol=1e-3)


@pytest.mark.parametrize("file_format", ["TIFF", "GIF", "PNG", "WEBP"])
def test_pages_and_animations_are_frames(file_format):
    first, *others = map(Image.fromarray, frames := noise(8, (3, 20, 30)))

    data = saved(first, file_format, save_all=True, append_images=others, lossless=True)

    assert frame_count(data) == 3
    assert_allclose(read(data, frame=2), frames[2] / 255, atol=1e-6)


@pytest.mark.parametrize("file_format", [*LOSSLESS, "JPEG", "GIF"])
def test_a_file_cut_anywhere_is_refused(file_format):
    data = saved(noise(8), file_format)

    for length in range(0, len(data) - 4, 37):
        with pytest.raises(UnreadableImageError):
            read(data[:length])


@pytest.mark.parametrize("file_format", ["JPEG", "PNG"])
def test_half_a_file_is_refused_even_if_pillow_was_told_to_accept_it(file_format, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)

    with pytest.raises(UnreadableImageError, match="cut short"):
        read(saved(noise(8), file_format)[:1000])


@pytest.mark.parametrize(
    ("bits", "options"), [(8, {}), (12, {"bitspersample": 12}), (12, {"bitspersample": 12, "lossless": True})]
)
def test_half_a_jpeg_with_its_end_marker_put_back_is_refused(bits, options):
    pixels = noise(bits)
    pixels[-16:] = 2 ** (bits - 1)  # Just what a decoder puts in place of missing rows.
    data = imagecodecs.jpeg8_encode(pixels, **options)

    assert read(data + b"\0 a camera's notes").shape == (48, 64)
    with pytest.raises(UnreadableImageError, match="cut short"):
        read(data[: len(data) // 2] + b"\xff\xd9")


@pytest.mark.parametrize(
    ("file_format", "size", "huge"),
    [
        ("JPEG", struct.pack(">HH", 48, 64), struct.pack(">HH", 20000, 20000)),
        ("JPEG2000", struct.pack(">4I", 64, 48, 0, 0), struct.pack(">4I", 20000, 20000, 0, 0)),
        ("BMP", struct.pack("<II", 64, 48), struct.pack("<II", 20000, 20000)),
        ("GIF", struct.pack("<HH", 64, 48), struct.pack("<HH", 20000, 20000)),
        ("TIFF", struct.pack("<HHII", 256, 4, 1, 64), struct.pack("<HHII", 256, 4, 1, 10**7)),
    ],
)
def test_a_size_past_the_limit_is_refused_from_the_header(file_format, size, huge):
    with pytest.raises(UnreadableImageError, match="limit of 250 megapixels"):
        read(saved(levels(8), file_format).replace(size, huge, 1))


def test_a_png_past_the_limit_is_refused_and_one_below_it_gets_past_the_check():
    with pytest.raises(UnreadableImageError, match="limit of 250 megapixels"):
        read(handmade_png(20000, 20000, 8, 0, b""))
    with pytest.raises(UnreadableImageError, match="cut short"):
        read(handmade_png(15000, 15000, 8, 0, b""))
