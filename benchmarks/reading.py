"""From a file to the planes that the features need, beside the fastest peer and the decoder's floor.

``python -m benchmarks.reading FILE...`` does the same for those radiographs: raw or JPEG DICOM, or 16-bit PNG.
"""

import io
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydicom import dcmread, uid
from pydicom.encaps import generate_frames

from benchmarks.peers import dicomsdl_opencv, vips
from benchmarks.timing import Result, median_seconds
from cxrprep.pipeline.phantoms import LABELS, phantom
from cxrprep.pipeline.readers import png
from cxrprep.pipeline.readers.decode import decode
from cxrprep.pipeline.readers.dicom_header import read_header
from cxrprep.pipeline.readers.dicom_writer import dicom_bytes
from cxrprep.pipeline.readers.formats import format_name
from cxrprep.pipeline.readers.options import FrameRequest, ReadSettings, View
from cxrprep.pipeline.resize import resize
from cxrprep.pipeline.show import show
from tests.caches import write_dataset

SHAPE = (3000, 2500)
KINDS = ("raw DICOM", "lossless JPEG DICOM", "16-bit PNG")
"""The kinds of full-size file that the build is timed on."""

_VIEWS = (View(size=512), View(size=256, stretch=True), View(size=224))


def radiograph(seed: int, shape: tuple[int, int] = SHAPE) -> NDArray[np.uint16]:
    """Return a synthetic 12-bit chest. With its noise, lossless JPEG packs it about 2.4 to 1."""
    rng = np.random.default_rng(seed)
    image = 4095 * resize(phantom(rng, LABELS[seed % 3], (600, 500)), shape)
    image += 14 * rng.standard_normal(shape, np.float32)
    return image.clip(0, 4095).astype(np.uint16)


def encode(kind: str, pixels: NDArray[np.uint16]) -> bytes:
    """Return the pixels as a file of this kind."""
    tags = {"BitsStored": 12, "WindowCenter": 2048, "WindowWidth": 4096}
    if kind == "raw DICOM":
        return dicom_bytes(pixels, **tags)
    if kind == "lossless JPEG DICOM":
        stream = imagecodecs.jpeg8_encode(pixels, lossless=True, predictor=1, bitspersample=12)
        return dicom_bytes(pixels, streams=[stream], TransferSyntaxUID=uid.JPEGLosslessSV1, **tags)
    if kind == "JPEG 2000 DICOM":
        stream = imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", reversible=True, bitspersample=12)
        return dicom_bytes(pixels, streams=[stream], TransferSyntaxUID=uid.JPEG2000Lossless, **tags)
    file = io.BytesIO()
    image = Image.fromarray(pixels if kind == "16-bit PNG" else (pixels >> 4).astype(np.uint8))
    image.save(file, kind.split()[-1], quality=90)
    return file.getvalue()


def write_radiographs(folder: Path, kind: str, count: int, shape: tuple[int, int] = SHAPE) -> list[Path]:
    """Write ``count`` different files of one kind into ``folder``, and return their paths."""
    folder.mkdir(parents=True, exist_ok=True)
    extension = {"DICOM": "dcm", "PNG": "png", "JPEG": "jpg"}[kind.split()[-1]]
    paths = [folder / f"{seed:04}.{extension}" for seed in range(count)]
    for seed, path in enumerate(paths):
        path.write_bytes(encode(kind, radiograph(seed, shape)))
    return paths


def read_planes(path: Path, views: Sequence[View] = _VIEWS) -> object:
    """Do all that a build does before its features: read, decode, and make the planes."""
    return next(decode(path.read_bytes(), [FrameRequest()])).views(views)


def run(quick: bool) -> Iterator[Result]:
    yield from _reading(quick)
    yield from png_decoders(radiograph(0), "synthetic")
    yield _headers()
    for count in (100,) if quick else (100, 25_000):
        yield _contact_sheet(count)


def png_decoders(pixels: NDArray[np.uint16], name: str) -> Iterator[Result]:
    """Time our decoder beside libpng on 12-bit pixels. It is worth keeping while it is 1.5 times as fast."""
    for kind in ("16-bit PNG", "8-bit PNG"):
        data = encode(kind, pixels)
        ours, theirs = median_seconds(
            lambda data=data: next(png.frames(data, [0], ReadSettings())),
            lambda data=data: imagecodecs.png_decode(data),
        )
        yield Result(
            work=f"Decode {kind}, {name}, {pixels.shape[0]} x {pixels.shape[1]}",
            seconds=ours,
            baseline="libpng, by imagecodecs",
            baseline_seconds=theirs,
            note=f"{theirs / ours:.2f} times as fast",
        )


def _headers() -> Result:
    keywords = ["Modality", "PatientID", "ViewPosition", "Rows"]
    with tempfile.TemporaryDirectory() as folder:
        (path,) = write_radiographs(Path(folder), "raw DICOM", 1, (64, 64))
        ours, theirs = median_seconds(
            lambda: read_header(path, keywords),
            lambda: list(map(dcmread(path, stop_before_pixels=True).get, keywords)),
            repeats=99,
        )
    return Result(
        work="Read a DICOM header", seconds=ours, baseline="pydicom dcmread", baseline_seconds=theirs
    )


def _contact_sheet(count: int) -> Result:
    """The cached images are small so that the cache is quick to make; they are enlarged to the sheet's 224."""
    grey = (radiograph(0, (32, 32)) >> 4).astype(np.uint8)
    arrays = {"cxr": np.broadcast_to(grey, (count, 32, 32)), "mf": np.broadcast_to(grey, (count, 3, 32, 32))}
    with tempfile.TemporaryDirectory() as folder:
        cache = Path(folder) / "cache"
        write_dataset(cache, "chests", {"label": [LABELS[row % 3] for row in range(count)]}, arrays)
        (seconds,) = median_seconds(lambda: show(cache, out=folder), repeats=3)
    return Result(work=f"show, one sheet from a cache of {count:,} images", seconds=seconds)


def _reading(quick: bool) -> Iterator[Result]:
    cases = [(kind, SHAPE) for kind in KINDS] + [("8-bit PNG", (1024, 1024)), ("8-bit JPEG", (390, 320))]
    for kind, shape in cases:
        with tempfile.TemporaryDirectory() as folder:
            (path,) = write_radiographs(Path(folder), kind, 1, shape)
            yield beside_peer(path, f"{kind}, {shape[0]} x {shape[1]}", repeats=3 if quick else 9)


def beside_peer(path: Path, name: str, repeats: int = 9) -> Result:
    """Time one file to 224 beside the fastest peer, and beside the part of the work that is our decoder's."""
    is_dicom = format_name(path.read_bytes()) == "dicom"
    floor_name, floor = _floor(path)
    ours, theirs, least, planes = median_seconds(
        lambda: read_planes(path, [View(size=224)]),
        lambda: (dicomsdl_opencv if is_dicom else vips)(path),
        floor,
        lambda: read_planes(path),
        repeats=repeats,
    )
    return Result(
        work=f"Read {name} to 224",
        seconds=ours,
        baseline="dicomsdl and OpenCV" if is_dicom else "pyvips",
        baseline_seconds=theirs,
        note=f"floor, {floor_name}: {least * 1e3:.1f} ms; to a build's three planes: {planes * 1e3:.1f} ms",
    )


def _floor(path: Path) -> tuple[str, Callable[[], object]]:
    data = path.read_bytes()
    if format_name(data) == "png":
        stream = b"".join(png.read_chunks(data)[b"IDAT"])
        out = bytearray(imagecodecs.deflate_decode(stream, out=1 << 27))
        return "libdeflate", lambda: imagecodecs.deflate_decode(stream, out=out)
    if format_name(data) == "dicom":
        header = dcmread(path)
        if not header.file_meta.TransferSyntaxUID.is_compressed:
            return "reading the file", path.read_bytes
        data = next(generate_frames(header.PixelData, number_of_frames=1))
    return "libjpeg-turbo", lambda: imagecodecs.jpeg8_decode(data)


if __name__ == "__main__":
    from benchmarks.table import row

    for file in map(Path, sys.argv[1:]):
        print(row(beside_peer(file, file.name)))
        if format_name(file.read_bytes()) == "png":
            print(*map(row, png_decoders(imagecodecs.png_decode(file.read_bytes()), file.name)), sep="\n")
