"""Builds of many small files: the cost of each image, of doing nothing and of adding ten; then the audit."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks.commands import median_of_three, run_command
from benchmarks.timing import Result


def _write(root: Path, numbers: range) -> None:
    rng = np.random.default_rng(numbers.start)
    for number in numbers:
        folder = root / ("normal", "covid19")[number % 2] / f"{number // 1000:03}"
        folder.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / f"{number:06}.png"), rng.integers(0, 256, (48, 40), np.uint8))


def run(quick: bool) -> Iterator[Result]:
    for count in (2_500,) if quick else (25_000, 250_000):
        with tempfile.TemporaryDirectory() as scratch:
            root, cache = Path(scratch) / "root", Path(scratch) / "cache"
            _write(root, range(count))
            build = ("cxrprep", "build", "--source=folder", f"--root={root}", f"--cache={cache}")
            build += ("--size=32", "--features=cxr,pzm")
            first = run_command(*build, watch_memory=True)
            yield Result(
                work=f"cxrprep build --size 32 --features cxr,pzm, {count:,} small PNGs, for each image",
                seconds=first.seconds / count,
                target="does not grow; under 1 GB; under 10,000 files",
                note=f"{first.peak_bytes / 1e6:.0f} MB a worker; {len(list(cache.rglob('*'))):,} files and folders",
            )
            yield Result(
                work=f"The same with nothing to do, {count:,} images",
                seconds=median_of_three(*build),
                target="5 s at 25,000",
            )
            _write(root, range(count, count + 10))
            more = run_command(*build)
            assert "(10 computed" in more.output, more.output
            yield Result(
                work=f"The same after adding 10 images to {count:,}", seconds=more.seconds, note="10 computed"
            )
            audit = run_command("cxrprep", "audit", f"--cache={cache}", f"--out={Path(scratch) / 'audit'}")
            yield Result(
                work=f"cxrprep audit of {count:,}, with the search for copies", seconds=audit.seconds
            )
            scan = run_command("cxrprep", "scan", "--source=folder", f"--root={root}")
            yield Result(work=f"cxrprep scan of {count:,}", seconds=scan.seconds)
            status = median_of_three("cxrprep", "status", f"--cache={cache}")
            yield Result(work=f"cxrprep status of {count:,}, three features", seconds=status, target="1 s")
