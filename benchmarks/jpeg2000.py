"""Whole builds of JPEG 2000 radiographs beside decoding them alone, and how far reducing moves the cache.

``python -m benchmarks.jpeg2000 FILE...`` does the same for those DICOM files.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import imagecodecs
import numpy as np
from pydicom import dcmread
from pydicom.encaps import generate_frames

from benchmarks.build import linked_dataset, seconds_an_image
from benchmarks.peers import dicomsdl_pixels
from benchmarks.reading import write_radiographs
from benchmarks.timing import Result, median_seconds
from cxrprep.pipeline.extract import Extractor
from cxrprep.pipeline.inputs.from_files import features_from_files


def run(quick: bool) -> Iterator[Result]:
    # Pillow cannot stop at a quarter if a side is one more than a multiple of four.
    for shape in ((3000, 2500),) if quick else ((3000, 2500), (3001, 2500)):
        with tempfile.TemporaryDirectory() as folder:
            (path,) = write_radiographs(Path(folder), "JPEG 2000 DICOM", 1, shape)
            yield measure(path, "a synthetic radiograph")


def measure(path: Path, name: str, count: int = 12) -> Result:
    header = dcmread(path)
    stream = next(generate_frames(header.PixelData, number_of_frames=1))
    peers = median_seconds(
        lambda: dicomsdl_pixels(path), lambda: imagecodecs.jpeg2k_decode(stream), repeats=3
    )
    with tempfile.TemporaryDirectory() as scratch:
        root = linked_dataset(Path(scratch), [path], count, header.WindowCenter, header.WindowWidth)
        seconds = sorted(seconds_an_image("folder", root) for _ in range(3))[1]
    whole, reduced = (_features(path, settings) for settings in ({"reduce_jpeg2000": 0}, {}))
    moved = {feature: np.abs(reduced[feature].astype(float) - whole[feature]) for feature in whole}
    moments = np.linalg.norm(moved.pop("pzm")) / np.linalg.norm(whole["pzm"])
    greys = ", ".join(f"{feature} {each.mean():.2f} ({each.max():.0f})" for feature, each in moved.items())
    return Result(
        work=f"Default build of JPEG 2000, {name}, {header.Rows} x {header.Columns}, one core",
        seconds=seconds,
        baseline=f"decoding alone, by {('dicomsdl', 'OpenJPEG')[np.argmin(peers)]}",
        baseline_seconds=min(peers),
        target="2.5x",
        note=f"grey levels from whole decoding, mean (most): {greys}; moments {moments:.2%}",
    )


def _features(path: Path, settings: dict[str, int]) -> dict[str, np.ndarray]:
    recipes = [Extractor.of(feature, settings).recipe() for feature in ("cxr", "mf", "pzm")]
    return next(features_from_files(recipes, [path])).arrays


if __name__ == "__main__":
    from benchmarks.table import row

    for file in map(Path, sys.argv[1:]):
        print(row(measure(file, file.name)))
