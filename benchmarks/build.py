"""Whole builds of full-size radiographs, beside MONAI's loading alone, and on more cores."""

import itertools
import multiprocessing
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import joblib
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.commands import run_command
from benchmarks.peers import monai_baseline
from benchmarks.reading import KINDS, write_radiographs
from benchmarks.timing import Result, median_seconds
from cxrprep.pipeline.build.execution import build
from cxrprep.pipeline.build.job import Job

_FILES = 4


def linked_dataset(
    folder: Path, files: Sequence[Path], count: int, centre: float = 2048, width: float = 4096
) -> Path:
    """Link a few files many times. Each link gets its own window, so a build must do all its work for each."""
    (root := folder / "root").mkdir()
    paths = [root / f"{i:05}{files[0].suffix}" for i in range(count)]
    for path, file in zip(paths, itertools.cycle(files)):
        path.symlink_to(file.absolute())
    rows = (f"{path.name},{centre + i / 1000}/{width}\n" for i, path in enumerate(paths))
    (root / "overrides.csv").write_text("path,window\n" + "".join(rows))
    return root


def seconds_an_image(source: str, root: Path, **options: object) -> float:
    """Return the processor time of a scan and build into a new cache, in this process and on one thread."""
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as cache, threadpool_limits(1):
        started = time.process_time()
        summary = build(Job.from_options(source, root=root, cache=cache, workers=1, **options))
        seconds = time.process_time() - started
    assert summary.computed == summary.images
    return seconds / summary.images


def run(quick: bool) -> Iterator[Result]:
    for kind, target in zip(KINDS, ("3x", "3x", "1x"), strict=True):
        yield one_core(kind, target, 16 if quick else 32)
    yield robust(16 if quick else 32)
    yield from more_cores(100 if quick else 800)


def one_core(kind: str, target: str, count: int) -> Result:
    with tempfile.TemporaryDirectory() as scratch:
        files = write_radiographs(Path(scratch) / "files", kind, _FILES)
        root = linked_dataset(Path(scratch), files, count)
        rounds = [(_monai_seconds(files[0]), seconds_an_image("folder", root)) for _ in range(4)]
        # MONAI's time depends on whether the allocator keeps its large buffers, as it has learnt to do here.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            fresh = pool.submit(_monai_seconds, files[0]).result()
    theirs, ours = np.median(rounds[1:], axis=0)  # The first round is a warm-up.
    return Result(
        work=f"Default build of a 3000 x 2500 {kind}, one core",
        seconds=ours,
        baseline="MONAI load, scale and resize",
        baseline_seconds=theirs,
        target=target,
        note=f"MONAI in a new process, {fresh * 1e3:.0f} ms: {fresh / ours:.2f}x",
    )


def robust(count: int) -> Result:
    with tempfile.TemporaryDirectory() as scratch:
        files = write_radiographs(Path(scratch) / "files", KINDS[0], _FILES)
        root = linked_dataset(Path(scratch), files, count)
        rounds = [[seconds_an_image("folder", root, robust=each) for each in (True, False)] for _ in range(4)]
    ours, default = np.median(rounds[1:], axis=0)
    return Result(
        work=f"Build with --robust of a 3000 x 2500 {KINDS[0]}, one core",
        seconds=ours,
        baseline="the default build, which it includes",
        baseline_seconds=default,
    )


def _monai_seconds(path: Path) -> float:
    monai = monai_baseline()
    return median_seconds(lambda: monai(path), repeats=5)[0]


def more_cores(images_a_core: int) -> Iterator[Result]:
    """Time the whole command. One worker gets a smaller set, and its start-up is counted once, as for the others."""
    cores = joblib.cpu_count()
    count = images_a_core * cores
    with tempfile.TemporaryDirectory() as scratch:
        root = linked_dataset(
            Path(scratch), write_radiographs(Path(scratch) / "files", KINDS[0], _FILES), count
        )

        def command(workers: int, images: int) -> float:
            cache = Path(scratch) / "cache"
            arguments = ("--source=folder", f"--root={root}", f"--cache={cache}", f"--workers={workers}")
            seconds = run_command("cxrprep", "build", *arguments, f"--limit={images}").seconds
            shutil.rmtree(cache)
            return seconds

        command(1, 1)  # Compiles, on a fresh install.
        start_up = command(1, 1)
        sample = min(count, 2 * images_a_core)
        pairs = [
            (start_up + (command(1, sample) - start_up) * count / sample, command(cores, count))
            for _ in range(3)
        ]
    pairs.sort(key=lambda pair: pair[0] / pair[1])
    alone, together = pairs[1]
    ratios = ", ".join(f"{one / many:.2f}x" for one, many in pairs)
    yield Result(work="cxrprep build of one raw DICOM, start-up included", seconds=start_up)
    yield Result(
        work=f"cxrprep build of {count:,} raw DICOMs on {cores} cores, start-up included",
        seconds=together,
        baseline="one worker" if sample == count else f"one worker, scaled from {sample:,} images",
        baseline_seconds=alone,
        target="1.85x on 2; 12x on 16",
        note=f"the middle of {ratios}; {count / together:,.0f} images/s; "
        f"{(alone - start_up) / (together - start_up):.2f}x without start-up",
    )
