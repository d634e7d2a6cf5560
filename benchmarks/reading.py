"""From a file to the planes that the features need, beside MONAI's LoadImage, scale and Resize."""

import io
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydicom import dcmread, uid

from benchmarks.timing import Result, median_seconds
from cxrprep.pipeline.phantoms import LABELS, phantom
from cxrprep.pipeline.readers.decode import decode
from cxrprep.pipeline.readers.dicom_header import read_header
from cxrprep.pipeline.readers.dicom_writer import dicom_bytes
from cxrprep.pipeline.readers.options import Reading, Request, View
from cxrprep.pipeline.resize import resize
from cxrprep.pipeline.show import Choice, show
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


def monai_baseline(size: int = 224) -> Callable[[Path], object]:
    """Return MONAI's LoadImage, ScaleIntensity and Resize as one call on a path, held to one thread."""
    import torch
    from monai.transforms import Compose, LoadImage, Resize, ScaleIntensity

    warnings.filterwarnings("ignore", module="monai")  # Radiographs have no patient orientation.
    torch.set_num_threads(1)
    return Compose(
        [LoadImage(image_only=True, ensure_channel_first=True), ScaleIntensity(), Resize((size, size))]
    )


def read_planes(path: Path, reading: Reading) -> object:
    """Do all that a build does before its features: read, decode, and make three planes."""
    return next(decode(path.read_bytes(), [Request()], reading=reading)).views(_VIEWS)


def run(quick: bool) -> Iterator[Result]:
    yield from _reading(quick)
    yield _headers()
    for count in (100,) if quick else (100, 25_000):
        yield _contact_sheet(count)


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
        (seconds,) = median_seconds(lambda: list(show(cache, [], Path(folder), Choice())), repeats=3)
    return Result(work=f"show, one sheet from a cache of {count:,} images", seconds=seconds)


def _reading(quick: bool) -> Iterator[Result]:
    monai = monai_baseline()
    cases = [(kind, SHAPE, Reading()) for kind in KINDS]
    cases += [("8-bit PNG", (1024, 1024), Reading()), ("8-bit JPEG", (390, 320), Reading())]
    if not quick:
        cases += [("JPEG 2000 DICOM", SHAPE, Reading(reduce_jpeg2000=side)) for side in (0, 512)]
    for kind, shape, reading in cases:
        with tempfile.TemporaryDirectory() as folder:
            (path,) = write_radiographs(Path(folder), kind, 1, shape)
            ours, theirs = median_seconds(
                lambda path=path, reading=reading: read_planes(path, reading),
                lambda path=path: monai(path),
                repeats=3 if quick or "2000" in kind else 9,
            )
            reduced = ", reduced" if reading.reduce_jpeg2000 else ""
            yield Result(
                work=f"Read {kind}{reduced}, {shape[0]} x {shape[1]}, to 512, 256 and 224",
                seconds=ours,
                baseline="MONAI LoadImage, scale and Resize, to 224",
                baseline_seconds=theirs,
                note=f"{path.stat().st_size / 1e6:.2f} MB",
            )
