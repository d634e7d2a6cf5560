"""DICOM pixel data: native or compressed, monochrome or colour, of one frame or many.

pydicom parses the header and splits encapsulated frames, but `pydicom.pixels` does not decode them. Here a native
frame is a view of the file's bytes and not a copy, and JPEG 2000 can stop at a reduced resolution. Each kind of stream
also has one decoder, without GPL, where pydicom chooses among the plugins that happen to be installed: lossy decoders
differ slightly, so the same cache key would hold different pixels on different machines.
"""

import dataclasses
import functools
import io
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames
from pydicom.pixels import apply_color_lut

from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.manifests.wording import counted
from cxrprep.pipeline.readers import jpeg, jpeg2000, overlays
from cxrprep.pipeline.readers.damage import attempt, check_frame, check_size, check_unpacked, cut_short
from cxrprep.pipeline.readers.dicom_header import PIXELS, UNDEFINED_LENGTH, ParsedHeader, inflate, parse
from cxrprep.pipeline.readers.greyscale import Greyscale, read_greyscale, text
from cxrprep.pipeline.readers.jpeg import Samples
from cxrprep.pipeline.readers.options import ReadSettings
from cxrprep.pipeline.readers.presentation import presentation_flags
from cxrprep.pipeline.readers.raw_frame import RawFrame, apply_palette, frame_from_pixels
from cxrprep.pipeline.readers.shutters import read_shutter

_ENCAPSULATED_UNCOMPRESSED, _DEFLATED_FRAMES = "1.2.840.10008.1.2.1.98", "1.2.840.10008.1.2.8.1"
_LOSSLESS_JPEG2000 = (uid.JPEG2000Lossless, uid.JPEG2000MCLossless, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL)
_FUNCTIONAL_GROUPS = (
    "PixelValueTransformationSequence",
    "FrameVOILUTSequence",
    "FrameDisplayShutterSequence",
    "PatientOrientationInFrameSequence",
)

_MOST_PADDING = 256
"""Bytes beyond the last frame that are taken for padding, whatever their number."""
_NEUTRAL_CHROMA = 2
"""In a grey picture, Cb and Cr stay on average within this many levels of the middle."""

_Decode = Callable[[int], Samples]
"""Decodes one frame, given the side that JPEG 2000 may be reduced to."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Layout:
    """The Image Pixel module (PS3.3 C.7.6.3)."""

    rows: int
    cols: int
    samples: int
    frames: int
    allocated: int
    bits: int
    signed: bool
    photometric: str


def count(data: bytes) -> int:
    """Return the Number of Frames."""
    return _layout(parse(io.BytesIO(data))).frames


def frames(
    data: bytes, indices: Sequence[int], reading: ReadSettings
) -> Iterator[RawFrame | UnreadableImageError]:
    """Yield these frames, or the error of one that fails alone."""
    parsed = parse(io.BytesIO(data))
    layout = _layout(parsed)
    find = _encapsulated_frames if parsed.pixel_length == UNDEFINED_LENGTH else _native_frames
    decoders = find(data, parsed, layout, indices)
    for index in indices:
        check_frame(index, layout.frames)
        yield attempt("dicom", _read_frame, next(decoders), parsed, layout, index, reading)


def _layout(parsed: ParsedHeader) -> _Layout:
    header = parsed.header
    if not parsed.pixel_tag:
        raise UnreadableImageError(
            "it has no pixel data: it is cut short, or is a DICOM file but not an image"
        )
    allocated = int(header.BitsAllocated)
    layout = _Layout(
        rows=int(header.Rows),
        cols=int(header.Columns),
        samples=int(header.get("SamplesPerPixel") or 1),
        frames=max(int(header.get("NumberOfFrames") or 1), 1),
        allocated=allocated,
        bits=min(int(header.get("BitsStored") or allocated), allocated),
        signed=header.get("PixelRepresentation") == 1,
        photometric=text(header, "PhotometricInterpretation"),
    )
    check_size(layout.rows, layout.cols)
    if allocated not in (8, 16, 32, 64) or layout.samples not in (1, 3):
        samples = counted(layout.samples, "sample")
        raise UnreadableImageError(f"pixels of {samples} of {allocated} bits are not supported")
    known = ("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR") if layout.samples == 1 else ("RGB", "YBR")
    if not layout.photometric.startswith(known):
        raise UnreadableImageError("its Photometric Interpretation is missing or does not fit its pixels")
    return layout


def _frame_length(layout: _Layout, available: int) -> int:
    """Return the bytes in an uncompressed frame. In YBR_FULL_422, each two pixels share their Cb and Cr."""
    plane = layout.rows * layout.cols * layout.allocated // 8
    subsampled = layout.photometric.endswith("422") and available < plane * layout.samples
    return plane * (2 if subsampled else layout.samples)


def _native_frames(
    data: bytes, parsed: ParsedHeader, layout: _Layout, indices: Sequence[int]
) -> Iterator[_Decode]:
    rows, cols = layout.rows, layout.cols
    size = _frame_length(layout, parsed.pixel_length // layout.frames)
    length = size * layout.frames
    if parsed.syntax == uid.DeflatedExplicitVRLittleEndian:
        check_unpacked(length)
        data = inflate(data[parsed.dataset_start :], parsed.pixel_start + length)
    if min(parsed.pixel_length, len(data) - parsed.pixel_start) < length:
        raise cut_short("its pixel data")
    # Some writers pad the data, but a whole number of further columns means that every row would be sheared.
    surplus, column = parsed.pixel_length - length, rows * layout.allocated // 8
    if surplus > _MOST_PADDING and parsed.pixel_length % column == 0:
        raise UnreadableImageError(f"it has more pixel data than fits its size of {rows} x {cols}")
    start = parsed.pixel_start
    if (parsed.byte_order, parsed.pixel_vr, layout.allocated) == (">", "OW", 8):  # Bytes in swapped pairs.
        data, start = np.frombuffer(data, ">u2", (length + 1) // 2, start).astype("<u2").tobytes(), 0
    for index in indices:
        frame = memoryview(data)[start + index * size :][:size]
        yield lambda side, frame=frame: _uncompressed(frame, parsed, layout)  # type: ignore[misc]


def _uncompressed(frame: bytes | memoryview, parsed: ParsedHeader, layout: _Layout) -> Samples:
    """Return a view of the frame's own bytes."""
    rows, cols, length = layout.rows, layout.cols, _frame_length(layout, len(frame))
    if len(frame) < length:
        raise cut_short("its pixel data")
    if len(frame) > length + 1:
        raise UnreadableImageError(f"it has more pixel data than fits its size of {rows} x {cols}")
    kind = "u" if parsed.pixel_tag == PIXELS else "f"
    dtype = np.dtype(f"{parsed.byte_order}{kind}{layout.allocated // 8}")
    pixels = np.frombuffer(frame, dtype, length // dtype.itemsize).astype(dtype.newbyteorder("="), copy=False)
    shift = int(parsed.header.get("HighBit") or 0) + 1 - layout.bits
    if 0 < shift <= layout.allocated - layout.bits:
        pixels = pixels >> shift
    if pixels.size < rows * cols * layout.samples:  # Y Y Cb Cr
        pixels = pixels.reshape(-1, 4)[:, :2].reshape(rows, cols)
    elif layout.samples == 1:
        pixels = pixels.reshape(rows, cols)
    elif parsed.header.get("PlanarConfiguration"):
        pixels = np.moveaxis(pixels.reshape(-1, rows, cols), 0, -1)
    else:
        pixels = pixels.reshape(rows, cols, -1)
    return Samples(pixels, "native", layout.bits, exact=True)


def _encapsulated_frames(
    data: bytes, parsed: ParsedHeader, layout: _Layout, indices: Sequence[int]
) -> Iterator[_Decode]:
    file = io.BytesIO(data)
    file.seek(parsed.pixel_start)
    wanted = set(indices)
    for index, stream in enumerate(generate_frames(file, number_of_frames=layout.frames)):
        if index in wanted:
            yield functools.partial(_decompress, stream, parsed, layout)
    raise cut_short("its pixel data")


def _decompress(stream: bytes, parsed: ParsedHeader, layout: _Layout, side: int) -> Samples:
    if parsed.syntax == _ENCAPSULATED_UNCOMPRESSED:
        return _uncompressed(stream, parsed, layout)
    if parsed.syntax == _DEFLATED_FRAMES:
        most = layout.rows * layout.cols * layout.samples * layout.allocated // 8
        check_unpacked(most)
        return _uncompressed(inflate(stream, most + 2), parsed, layout)
    if parsed.syntax == uid.RLELossless:
        return _run_length(stream, layout)
    if stream.startswith(b"\xff\xd8"):
        return jpeg.decompress(stream, rgb=layout.photometric == "RGB")
    if stream.startswith((b"\xff\x4f", b"\0\0\0\x0cjP")):
        return jpeg2000.decompress(stream, side, bits=layout.bits, signed_header=layout.signed)
    if parsed.syntax in uid.MPEGTransferSyntaxes or parsed.syntax.startswith("1.2.840.10008.1.2.4.11"):
        raise UnreadableImageError("DICOM compressed as MPEG or JPEG XL is not supported; decompress it")
    raise UnreadableImageError("its compressed pixel data is damaged, or of an unknown kind")


def _run_length(stream: bytes, layout: _Layout) -> Samples:
    import imagecodecs

    shape, dtype = (layout.samples, layout.rows, layout.cols), np.dtype(f"u{layout.allocated // 8}")
    # Each of the segments may end with a byte of padding.
    size = (layout.rows * layout.cols + 1) * layout.samples * dtype.itemsize
    samples = np.frombuffer(imagecodecs.dicomrle_decode(stream, dtype, out=size), dtype)
    if samples.size < np.prod(shape):
        raise cut_short("its pixel data")
    planes = samples.reshape(layout.samples, -1)[:, : layout.rows * layout.cols].reshape(shape)
    return Samples(planes[0] if layout.samples == 1 else np.moveaxis(planes, 0, -1), "rle", layout.bits, True)


def _read_frame(
    decode: _Decode, parsed: ParsedHeader, layout: _Layout, index: int, reading: ReadSettings
) -> RawFrame:
    header, shape = _frame_header(parsed.header, index), (layout.rows, layout.cols)
    shutter, flags = read_shutter(header, shape, parsed.byte_order)
    if layout.photometric == "PALETTE COLOR":
        decoded = decode(0)
        pixels = decoded.pixels
        if layout.bits < 8 * pixels.itemsize:
            pixels = pixels & (1 << layout.bits) - 1
        raw = frame_from_pixels(_palette_colours(pixels, header), decoded.decoder)
    elif layout.samples > 1:
        raw = _colour(decode(0), layout)
    else:
        greyscale = read_greyscale(header, parsed.byte_order)
        # Reducing would smear what is covered, or padding, into the anatomy, and it changes the range.
        by_range = reading.voi == "range" or not (greyscale.windows or greyscale.tables or greyscale.white)
        side = 0 if shutter or greyscale.padding or by_range else reading.reduce_jpeg2000
        raw = _monochrome(decode(side), greyscale, header, parsed, layout)
    if shutter and raw.pixels.shape != shape:
        shutter, flags = None, ["unusable shutter"]
    flags += presentation_flags(header)
    return dataclasses.replace(raw, shutter=shutter, multi_frame=layout.frames > 1, flags=tuple(flags))


def _colour(decoded: Samples, layout: _Layout) -> RawFrame:
    """Return the luma: the Y of YBR (PS3.3 C.7.6.3.1.2), or else what `frame_from_pixels` makes of RGB."""
    pixels = decoded.pixels
    if pixels.ndim == 3 and layout.photometric != "RGB":
        # Where the stream, or YBR_RCT or YBR_ICT, promises RGB, an encoder may yet have been handed YBR.
        # A grey picture then shows it, by a Cb and Cr that stay in the middle.
        promised = decoded.rgb or layout.photometric in ("YBR_RCT", "YBR_ICT")
        if not promised or np.abs(pixels[::4, ::4, 1:3] - 2.0 ** (layout.bits - 1)).mean() < _NEUTRAL_CHROMA:
            pixels = pixels[..., 0]
    raw = frame_from_pixels(pixels, decoded.decoder)
    if layout.photometric.startswith("YBR_PARTIAL") and (pixels.ndim, pixels.dtype) == (2, np.uint8):
        # Black is 16 and white 235.
        greyscale = dataclasses.replace(raw.greyscale, slope=255 / 219, intercept=-16 * 255 / 219)
        return dataclasses.replace(raw, greyscale=greyscale)
    return raw


def _monochrome(
    decoded: Samples, greyscale: Greyscale, header: Dataset, parsed: ParsedHeader, layout: _Layout
) -> RawFrame:
    pixels = decoded.pixels
    if pixels.ndim == 3:
        raise UnreadableImageError("its header says monochrome, but its pixel data is in colour")

    # Lossy coding overshoots Bits Stored and JPEG 2000 may differ from it: then the stream's depth holds.
    signed_in_stream = pixels.dtype.kind == "i"
    patterns = decoded.exact or (layout.signed and not signed_in_stream)
    if pixels.dtype.kind != "f":
        pixels = pixels.view(f"{'i' if layout.signed else 'u'}{pixels.itemsize}")
    if not patterns and decoded.precision > layout.bits:
        lossy = parsed.syntax not in _LOSSLESS_JPEG2000
        pixels = overlays.without_overlays(pixels, layout.bits, header, lossy=lossy)
    return RawFrame(
        pixels=pixels,
        decoder=decoded.decoder,
        greyscale=greyscale,
        reduction=decoded.reduction,
        bits=min(layout.bits, decoded.precision) if patterns else decoded.precision,
    )


def _palette_colours(pixels: NDArray[Any], header: Dataset) -> NDArray[np.uint8]:
    every_index = np.arange(2 ** (8 * pixels.itemsize), dtype=pixels.dtype)
    return apply_palette(pixels, apply_color_lut(every_index, header)[:, :3])


def _frame_header(header: Dataset, index: int) -> Dataset:
    """Return the header with the frame's functional groups, where enhanced images keep their transforms."""
    shared = header.get("SharedFunctionalGroupsSequence") or []
    own = header.get("PerFrameFunctionalGroupsSequence") or []
    groups = [*shared[:1], *own[index : index + 1]]
    if not groups:
        return header
    merged = Dataset()
    merged.update(header)
    for group in groups:
        for keyword in _FUNCTIONAL_GROUPS:
            for item in (group.get(keyword) or [])[:1]:
                merged.update(item)
    return merged
