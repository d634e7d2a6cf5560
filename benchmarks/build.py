"""Whole builds of full-size radiographs, beside MONAI's loading alone, and on more cores."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import joblib
from threadpoolctl import threadpool_limits

from benchmarks.commands import run_command
from benchmarks.reading import KINDS, monai_baseline, write_radiographs
from benchmarks.timing import Result
from cxrprep.pipeline.build.job import Job
from cxrprep.pipeline.build.run import build

_FILES = 8


def _dataset(folder: Path, kind: str, count: int) -> list[Path]:
    """Link a few files many times. Each link gets its own window, so a build must do all its work for each."""
    files = write_radiographs(folder / "files", kind, _FILES)
    (root := folder / "root").mkdir()
    paths = [root / f"{i:05}{files[0].suffix}" for i in range(count)]
    for i, path in enumerate(paths):
        os.link(files[i % _FILES], path)
    rows = (f"{path.name},{2048 + i / 1000}/4096\n" for i, path in enumerate(paths))
    (root / "overrides.csv").write_text("path,window\n" + "".join(rows))
    return paths


def run(quick: bool) -> Iterator[Result]:
    for kind, target in zip(KINDS, ("2x", "2x", "1x"), strict=True):
        yield from _one_core(kind, target, 16 if quick else 64)
    yield from more_cores(100 if quick else 800)


def _one_core(kind: str, target: str, count: int) -> Iterator[Result]:
    monai = monai_baseline()
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        paths = _dataset(Path(scratch), kind, count)
        cache = Path(scratch) / "cache"
        times: dict[bool | None, list[float]] = {None: [], False: [], True: []}
        for _ in range(4):  # The first round is a warm-up.
            started = time.perf_counter()
            for path in paths[:_FILES]:
                monai(path)
            times[None].append((time.perf_counter() - started) / _FILES)
            for sketch in (False, True):
                summary = build(
                    Job(source="folder", root=paths[0].parent, cache=cache, workers=1, sketch=sketch)
                )
                assert summary.computed == count
                times[sketch].append(summary.seconds / count)
                shutil.rmtree(cache)
    theirs, ours, with_sketch = (sorted(taken[1:])[1] for taken in times.values())
    yield Result(
        work=f"Build cxr, mf and pzm from a 3000 x 2500 {kind}, one core",
        seconds=ours,
        baseline="MONAI load, scale and resize",
        baseline_seconds=theirs,
        target=target,
        note=f"with the sketch for finding copies, {with_sketch * 1e3:.1f} ms: {theirs / with_sketch:.2f}x",
    )


def more_cores(images_a_core: int) -> Iterator[Result]:
    """Time the whole command. One worker gets a smaller set, and its start-up is counted once, as for the others."""
    cores = joblib.cpu_count()
    count = images_a_core * cores
    with tempfile.TemporaryDirectory() as scratch:
        root = _dataset(Path(scratch), KINDS[0], count)[0].parent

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
