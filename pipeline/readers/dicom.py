"""DICOM pixel data: native or compressed, monochrome or colour, of one frame or many."""

import dataclasses
import io
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames
from pydicom.pixels import apply_color_lut

from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.pipeline.readers import jpeg, jpeg2000
from cxrprep.pipeline.readers.dicom_header import PIXELS, UNDEFINED_LENGTH, Parsed, inflate, parse
from cxrprep.pipeline.readers.greyscale import describe, text
from cxrprep.pipeline.readers.jpeg import Decoded
from cxrprep.pipeline.readers.options import Reading
from cxrprep.pipeline.readers.stored import Stored, check_frame, check_size, check_unpacked, cut_short, plain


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
    return _layout(parse(io.BytesIO(data))).frames


def frames(data: bytes, indices: Sequence[int], reading: Reading) -> Iterator[Stored]:
    parsed = parse(io.BytesIO(data))
    layout = _layout(parsed)
    if parsed.pixel_length == UNDEFINED_LENGTH:
        decoded = _compressed_frames(data, parsed, layout, indices, reading)
    else:
        decoded = _native_frames(data, parsed, layout, indices)
    for index in indices:
        check_frame(index, layout.frames)
        yield _interpret(next(decoded), parsed, layout, index)


def _layout(parsed: Parsed) -> _Layout:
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
        raise UnreadableImageError(
            f"pixels of {layout.samples} sample(s) of {allocated} bits are not supported"
        )
    known = ("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR") if layout.samples == 1 else ("RGB", "YBR")
    if not layout.photometric.startswith(known):
        raise UnreadableImageError("its Photometric Interpretation is missing or does not fit its pixels")
    return layout


def _native_frames(data: bytes, parsed: Parsed, layout: _Layout, indices: Sequence[int]) -> Iterator[Decoded]:
    """Yield views of the file's own bytes."""
    rows, cols = layout.rows, layout.cols
    dtype = np.dtype(
        f"{parsed.byte_order}{'u' if parsed.pixel_tag == PIXELS else 'f'}{layout.allocated // 8}"
    )
    full = rows * cols * layout.samples
    subsampled = layout.photometric.endswith("422") and parsed.pixel_length < full * layout.frames
    size = rows * cols * 2 if subsampled else full
    length = size * dtype.itemsize * layout.frames
    if parsed.syntax == uid.DeflatedExplicitVRLittleEndian:
        check_unpacked(length)
        data = inflate(data[parsed.dataset_start :], parsed.pixel_start + length)
    if min(parsed.pixel_length, len(data) - parsed.pixel_start) < length:
        raise cut_short("its pixel data")
    # Some writers pad the data, but a whole number of further columns means that every row would be sheared.
    if parsed.pixel_length > length + 256 and parsed.pixel_length % (rows * dtype.itemsize) == 0:
        raise UnreadableImageError(f"it has more pixel data than fits its size of {rows} x {cols}")
    shift = int(parsed.header.get("HighBit") or 0) + 1 - layout.bits
    start = parsed.pixel_start
    if (parsed.byte_order, parsed.pixel_vr, layout.allocated) == (">", "OW", 8):  # Bytes in swapped pairs.
        data, start = np.frombuffer(data, ">u2", (length + 1) // 2, start).astype("<u2").tobytes(), 0
    for index in indices:
        pixels = np.frombuffer(data, dtype, size, start + index * size * dtype.itemsize)
        pixels = pixels.astype(dtype.newbyteorder("="), copy=False)
        if 0 < shift <= layout.allocated - layout.bits:
            pixels = pixels >> shift
        if subsampled:  # Y Y Cb Cr
            pixels = pixels.reshape(-1, 4)[:, :2].reshape(rows, cols)
        elif layout.samples == 1:
            pixels = pixels.reshape(rows, cols)
        elif parsed.header.get("PlanarConfiguration"):
            pixels = np.moveaxis(pixels.reshape(-1, rows, cols), 0, -1)
        else:
            pixels = pixels.reshape(rows, cols, -1)
        yield Decoded(pixels, "native", layout.bits, exact=True)


def _compressed_frames(
    data: bytes, parsed: Parsed, layout: _Layout, indices: Sequence[int], reading: Reading
) -> Iterator[Decoded]:
    file = io.BytesIO(data)
    file.seek(parsed.pixel_start)
    wanted = set(indices)
    for index, stream in enumerate(generate_frames(file, number_of_frames=layout.frames)):
        if index not in wanted:
            continue
        if parsed.syntax == uid.RLELossless:
            yield _run_length(stream, layout)
        elif stream.startswith(b"\xff\xd8"):
            yield jpeg.decompress(stream, rgb=layout.photometric == "RGB")
        elif stream.startswith((b"\xff\x4f", b"\0\0\0\x0cjP")):
            yield jpeg2000.decompress(stream, reading.reduce_jpeg2000, layout.signed)
        elif parsed.syntax in uid.MPEGTransferSyntaxes or parsed.syntax.startswith("1.2.840.10008.1.2.4.11"):
            raise UnreadableImageError("DICOM compressed as MPEG or JPEG XL is not supported; decompress it")
        else:
            raise UnreadableImageError("its compressed pixel data is damaged, or of an unknown kind")
    raise cut_short("its pixel data")


def _run_length(stream: bytes, layout: _Layout) -> Decoded:
    import imagecodecs

    shape, dtype = (layout.samples, layout.rows, layout.cols), np.dtype(f"u{layout.allocated // 8}")
    # Each of the segments may end with a byte of padding.
    size = (layout.rows * layout.cols + 1) * layout.samples * dtype.itemsize
    samples = np.frombuffer(imagecodecs.dicomrle_decode(stream, dtype, out=size), dtype)
    if samples.size < np.prod(shape):
        raise cut_short("its pixel data")
    planes = samples.reshape(layout.samples, -1)[:, : layout.rows * layout.cols].reshape(shape)
    return Decoded(planes[0] if layout.samples == 1 else np.moveaxis(planes, 0, -1), "rle", layout.bits, True)


def _interpret(decoded: Decoded, parsed: Parsed, layout: _Layout, index: int) -> Stored:
    pixels, decoder, more = decoded.pixels, decoded.decoder, layout.frames > 1
    if layout.photometric == "PALETTE COLOR":
        return plain(_paint(pixels, parsed.header), decoder, more=more)
    if layout.samples > 1:
        if pixels.ndim == 3 and decoded.exact and layout.photometric != "RGB":
            pixels = pixels[..., 0]  # The Y of YBR is the luma. Lossy decoders have converted it already.
        return plain(pixels, decoder, more=more)
    if pixels.ndim == 3:
        raise UnreadableImageError("its header says monochrome, but its pixel data is in colour")

    # Lossy coding overshoots Bits Stored and JPEG 2000 may differ from it: then the stream's depth holds.
    signed_in_stream = pixels.dtype.kind == "i"
    patterns = decoded.exact or (layout.signed and not signed_in_stream)
    if pixels.dtype.kind != "f":
        pixels = pixels.view(f"{'i' if layout.signed else 'u'}{pixels.itemsize}")
    return Stored(
        pixels=pixels,
        decoder=decoder,
        greyscale=describe(_frame_header(parsed.header, index), parsed.byte_order),
        bits=min(layout.bits, decoded.precision) if patterns else decoded.precision,
        more=more,
    )


def _paint(pixels: NDArray[Any], header: Dataset) -> NDArray[np.uint8]:
    palette = apply_color_lut(np.arange(2 ** (8 * pixels.itemsize), dtype=pixels.dtype), header)[:, :3]
    return (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)[pixels]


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
        for keyword in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
            for item in (group.get(keyword) or [])[:1]:
                merged.update(item)
    return merged
