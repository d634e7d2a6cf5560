"""The sketch, the search for copies and the audit, on synthetic chests with copies hidden among them."""

import itertools
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from benchmarks.commands import run_command
from benchmarks.timing import Result, median_seconds
from cxrprep.cache import Dataset, open_dataset
from cxrprep.pipeline.features.sketch import Sketch
from cxrprep.train.audit.copies import find_copies
from tests.sketches import ALTERATIONS, chests, sketched

_EVERY = 20
"""Each image at a multiple of this is followed by an altered copy."""


def run(quick: bool) -> Iterator[Result]:
    cv2.setNumThreads(1)
    originals = chests(60)
    orb, matcher = cv2.ORB.create(), cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True)
    planes = [image / np.float32(255) for image in originals]
    codes = [orb.detectAndCompute(image, None)[1] for image in originals]
    ours, theirs, matching = median_seconds(
        lambda: [Sketch().compute(plane, 0) for plane in planes],
        lambda: [orb.detectAndCompute(image, None) for image in originals],
        lambda: [matcher.match(one, other) for one, other in zip(codes, codes[1:] + codes[:1], strict=True)],
        repeats=3,
    )
    yield Result(
        work="Sketch of one image",
        seconds=ours / len(planes),
        baseline="OpenCV's ORB keypoints",
        baseline_seconds=theirs / len(planes),
        target="10 ms",
        note=f"{Sketch().shape[0]:,} bytes",
    )
    counts = (400, 2_000) if quick else (400, 2_500, 25_000)
    with tempfile.TemporaryDirectory() as scratch:
        cache, rows = Path(scratch) / "cache", np.arange(counts[-1])
        images = itertools.islice(_images(originals), len(rows))
        whole = sketched(cache, "chests", images, label=rows % 3, patient_id=rows // 2)
        for count in counts:
            yield _search(whole.take(range(count)), matching / len(codes))
        (again,) = median_seconds(lambda: find_copies(open_dataset(cache, "chests")), repeats=3)
        yield Result(work=f"The same again, {len(whole):,} images", seconds=again, note="remembered")
        took = run_command("cxrprep", "audit", "--cache", cache, "--out", Path(scratch) / "audit")
        yield Result(
            work=f"cxrprep audit, {len(whole):,} images", seconds=took.seconds, note="copies remembered"
        )


def _search(data: Dataset, seconds_a_pair: float) -> Result:
    started = time.process_time()
    copies = find_copies(data)
    seconds, count = time.process_time() - started, len(data)
    right = ((copies["a"] % _EVERY == 0) & (copies["b"] == copies["a"] + 1)).sum()
    return Result(
        work=f"Search for copies, {count:,} images",
        seconds=seconds,
        baseline="ORB matching of all pairs, extrapolated",
        baseline_seconds=seconds_a_pair * count * (count - 1) / 2,
        target="300 s" if count == 25_000 else "",
        note=f"one core; {right:,} of {count // _EVERY:,} copies found, {len(copies) - right} false",
    )


def _images(originals: list[NDArray[np.uint8]]) -> Iterator[NDArray[np.uint8]]:
    """Yield chests without end. Each blends two bent originals, which is much quicker than drawing one."""
    rng = np.random.default_rng(0)
    grid = np.dstack(np.meshgrid(*[np.arange(224, dtype=np.float32)] * 2))

    def bent() -> NDArray[np.uint8]:
        shifts = cv2.resize(rng.normal(0, 3, (8, 8, 2)).astype(np.float32), (224, 224))
        original = originals[rng.integers(len(originals))]
        return cv2.remap(original, grid + shifts, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)

    for alter, _ in itertools.cycle(ALTERATIONS.values()):
        first, *others = (cv2.addWeighted(bent(), 0.5, bent(), 0.5, 0) for _ in range(_EVERY - 1))
        yield from (first, alter(first), *others)
