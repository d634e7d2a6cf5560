"""Reading the cache beside tensorstore, and the commands that look after it."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.commands import median_of_three, run_command
from benchmarks.peers import tensorstore_shards
from benchmarks.timing import Result, median_seconds
from cxrprep.cache import Dataset, open_dataset
from cxrprep.cache.blocks import checksum
from cxrprep.cache.files import sync
from tests.caches import write_dataset

_BATCH = 32


def run(quick: bool) -> Iterator[Result]:
    for program in ("cxrprep", "cxrtrain"):
        yield Result(work=f"{program} --help", seconds=median_of_three(program, "--help"), target="0.3 s")
    for count, side in ((2_048, 224),) if quick else ((2_048, 224), (25_000, 224), (250_000, 32)):
        with tempfile.TemporaryDirectory() as scratch:
            data = _fill(Path(scratch) / "cache", count, side)
            if side == 224:
                yield _batches(data)
            yield from _upkeep(data, side)


def _fill(cache: Path, count: int, side: int) -> Dataset:
    noise = np.random.default_rng(0).integers(0, 256, count + 3 * side * side, np.uint8)
    rows = np.lib.stride_tricks.sliding_window_view(noise, 3 * side * side)[:count].reshape(
        count, 3, side, side
    )
    manifest = {"label": np.arange(count) % 3, "patient_id": np.arange(count) // 3}
    return write_dataset(cache, "noise", manifest, {"cxr": rows[:, 0], "mf": rows})


def _batches(data: Dataset) -> Result:
    """The others take each batch from one segment, which spares them from finding where its rows lie."""
    rng = np.random.default_rng(0)
    arrays = data["cxr"], data["mf"]
    stores = {data.cache / "features" / array.recipe.key: array.recipe.row_bytes + 4 for array in arrays}
    shards = [tensorstore_shards(store) for store in stores]
    maps = [
        [
            np.memmap(path, (np.uint8, stride), "r", shape=path.stat().st_size // (stride + 16))
            for path in paths
        ]
        for store, stride in stores.items()
        for paths in [list(store.glob("*/c.*"))]
    ]

    def read(features: list[list[Any]], finish: Callable[[Any], object] = lambda rows: rows) -> None:
        for _ in range(32):
            for segments in features:
                segment = segments[rng.integers(len(segments))]
                finish(segment[rng.choice(segment.shape[0], _BATCH, replace=False)])

    def bare() -> None:
        for _ in range(32):
            for array, (file, stride, count) in zip(arrays, files, strict=True):
                rows = np.empty((_BATCH, array.recipe.row_bytes), np.uint8)
                for number, row in zip(rng.choice(count, _BATCH, replace=False).tolist(), rows, strict=True):
                    os.preadv(file, [row], number * stride)
                    checksum(row)

    files = [(os.open(each[0].filename, os.O_RDONLY), *each[0].shape[::-1]) for each in maps]
    times = median_seconds(
        lambda: read([[array] for array in arrays]),
        lambda: read(shards, lambda rows: rows.read().result()),
        lambda: read(maps),
        bare,
    )
    for file, *_ in files:
        os.close(file)
    seconds, baseline, mapped, floor = np.divide(times, 32 * _BATCH)
    return Result(
        work=f"Read X-ray and MF in shuffled batches from {len(data):,} images, checksums on, for each image",
        seconds=seconds,
        baseline="tensorstore",
        baseline_seconds=baseline,
        target="4x",
        note=f"{1 / seconds:,.0f} images/s; an unchecked memory map is {baseline / mapped:.1f}x, "
        f"and a bare loop of reads and checksums {baseline / floor:.1f}x",
    )


def _upkeep(data: Dataset, side: int) -> Iterator[Result]:
    size = f"{len(data):,} images of {side} x {side}"
    gigabytes = len(data) * 4 * side * side / 1e9
    cache = f"--cache={data.cache}"
    started = time.perf_counter()
    opened = open_dataset(data.cache, data.name)
    opened.manifest, opened["cxr"][0], opened["mf"][0]
    yield Result(work=f"open_dataset and a first row, {size}", seconds=time.perf_counter() - started)
    yield Result(
        work=f"cxrprep status, {size}", seconds=median_of_three("cxrprep", "status", cache), target="1 s"
    )
    seconds = run_command("cxrprep", "verify", cache).seconds
    yield Result(work=f"cxrprep verify, {size}", seconds=seconds, note=f"{gigabytes / seconds:.2f} GB/s")
    yield _pack(data, size)
    show = run_command("cxrprep", "show", cache, f"--out={data.cache.parent / 'show'}")
    yield Result(work=f"cxrprep show, {size}", seconds=show.seconds)
    yield Result(work=f"cxrprep gc, {size}", seconds=run_command("cxrprep", "gc", cache).seconds)


def _pack(data: Dataset, size: str) -> Result:
    out = data.cache.parent / "pack.h5"
    seconds = run_command("cxrprep", "pack", f"--cache={data.cache}", f"--out={out}").seconds
    out.unlink()
    started = time.perf_counter()
    with out.open("wb") as joined:
        for shard in data.cache.glob("features/*/*/c.*"):
            joined.write(shard.read_bytes())
    sync(out)
    return Result(
        work=f"cxrprep pack, {size}",
        seconds=seconds,
        baseline="joining the shards into one synced file",
        baseline_seconds=time.perf_counter() - started,
    )
