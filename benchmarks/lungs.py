"""What the lung masks add to a default build, in processor time."""

import functools
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.timing import Result, median_seconds
from cxrprep.pipeline import lung_mask
from cxrprep.pipeline.build import Job, build
from cxrprep.pipeline.phantoms import phantom


class WithoutMasks(Job):
    def feature_names(self) -> list:
        return [name for name in super().feature_names() if name != "lungs"]


def _build(kind: type[Job], folder: Path) -> None:
    build(kind(source="folder", root=folder / "images", cache=folder / "cache", workers=1))
    shutil.rmtree(folder / "cache")


def run(quick: bool) -> Iterator[Result]:
    """Small files are the worst case, since reading them costs least."""
    cv2.setNumThreads(1)
    rng, count = np.random.default_rng(0), 16 if quick else 48
    for side, ending in ((256, "jpg"), (1024, "png")):
        with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
            folder = Path(scratch)
            (folder / "images/normal").mkdir(parents=True)
            image = phantom(rng, size=side)
            for i in range(count):
                levels = np.uint8(255 * np.roll(image, i, axis=1))
                cv2.imwrite(str(folder / f"images/normal/{i}.{ending}"), levels)
            builds = (functools.partial(_build, kind, folder) for kind in (Job, WithoutMasks))
            ours, without = median_seconds(*builds, repeats=5)
            (alone,) = median_seconds(functools.partial(lung_mask, image))
        yield Result(
            work=f"Default build of a {side} x {side} {ending.upper()}, one core",
            seconds=ours / count,
            baseline="without the mask",
            baseline_seconds=without / count,
            target="at most 15% slower",
            note=f"{ours / without - 1:.0%} slower; lung_mask at this size takes {alone * 1e3:.1f} ms",
        )
