"""A seeded fault harness. The tests run it briefly; for a long run:

    python -m tests.pipeline.build.faults --kills 600 --seed 1

After every fault each row must be right or an error, and one more build must give a complete cache.
"""

import argparse
import contextlib
import itertools
import multiprocessing
import os
import random
import resource
import shutil
import signal
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

import cxrprep
from cxrprep.cache import open_dataset
from cxrprep.cache.maintenance.verification import verify
from cxrprep.manifests.errors import CacheError, CxrError
from cxrprep.pipeline import pseudo_zernike
from cxrprep.pipeline.build import output
from cxrprep.pipeline.build.execution import build
from cxrprep.pipeline.inputs import decoding
from tests.folders import flip_bit, pixels, small_job, write_folder, write_image

IMAGES = 60
WRITERS = 3
NUDGE = np.float32(2**-10)
"""Writer ``w`` adds ``w`` times this to its moments, so that no two write the same bytes."""


def _write(job, writer):
    output.MAX_ROWS = 4  # Publish often, so that kills land inside every step of it.
    real = decoding.extract
    decoding.extract = lambda *args: (row + writer * NUDGE if row.ndim == 1 else row for row in real(*args))
    with contextlib.suppress(CxrError):
        build(job)


def _fill_disk(job, limit):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    try:
        build(job)
    except CacheError as error:
        os._exit(0 if "Free some space" in str(error) else 1)
    os._exit(1)


def _start(target, *args):
    process = multiprocessing.get_context("fork").Process(target=target, args=args)
    process.start()
    return process


class Harness:
    def __init__(self, folder, seed):
        self.random = random.Random(seed)
        self.job = small_job(write_folder(folder / "images", IMAGES), folder / "cache")
        self.paths = sorted(self.job.root.glob("*/*"))
        self.seeds = {path: [int(path.stem)] for path in self.paths}
        """What each file has held since the last finished build; the last is what it holds now."""
        self.fresh = itertools.count(IMAGES)
        self.counts = Counter()
        build(self.job)  # Compiles and plans once, for every fork.
        shutil.rmtree(self.job.cache)
        started = time.monotonic()
        _start(_write, self.job, 0).join()
        self.seconds = time.monotonic() - started

    def is_right(self, feature, row, seed):
        if feature == "cxr":
            return np.array_equal(row, pixels(seed))
        moments = pseudo_zernike(pixels(seed) / 255, order=3)
        return any(np.allclose(row, moments + writer * NUDGE, rtol=0, atol=1e-5) for writer in range(WRITERS))

    def read_all(self):
        """Return how many rows could be read. Each of them must be right."""
        read = 0
        with contextlib.suppress(CacheError):
            data = open_dataset(self.job.cache, "own")
            for feature, (position, path) in itertools.product(
                ("cxr", "pzm"), enumerate(data.column("path"))
            ):
                with contextlib.suppress(CacheError):
                    row = data[feature][position]
                    seeds = self.seeds[self.job.root / path]
                    assert any(self.is_right(feature, row, seed) for seed in seeds), (
                        f"wrong {feature}: {path}"
                    )
                    read += 1
        self.counts["rows checked"] += read
        return read

    def finish(self):
        assert build(self.job).cached == IMAGES
        self.seeds = {path: seeds[-1:] for path, seeds in self.seeds.items()}
        assert self.read_all() == 2 * IMAGES
        assert not verify(self.job.cache).faults

    def change_a_source(self):
        path, seed = self.random.choice(self.paths), next(self.fresh)
        self.seeds[path].append(seed)
        write_image(path, seed)
        self.counts["sources changed"] += 1

    def race(self):
        """Three writers with their own idea of the shares, each killed at a random moment, beside a reader."""
        shares = [
            (self.random.randrange(count), count) for count in self.random.choices([1, 1, 2, 3], k=WRITERS)
        ]
        writers = [_start(_write, replace(self.job, part=share), w) for w, share in enumerate(shares)]
        for writer in self.random.sample(writers, WRITERS):
            time.sleep(self.random.uniform(0, self.seconds / 2))
            if self.random.random() < 0.3:
                self.change_a_source()
            writer.kill()
            writer.join()
            assert writer.exitcode in (0, -signal.SIGKILL)
            self.counts["kills"] += writer.exitcode != 0
        self.read_all()

    def damage(self, how):
        files = [p for top in ("features", "datasets") for p in sorted((self.job.cache / top).rglob("*"))]
        path = self.random.choice([p for p in files if p.is_file() and ".partial" not in str(p)])
        where = self.random.randrange(path.stat().st_size or 1)
        if how == "deleted":
            path.unlink()
        elif how == "truncated":
            os.truncate(path, where)
        elif path.stat().st_size:
            flip_bit(path, where, silently=how == "rotted")
        self.counts[f"files {how}"] += 1
        self.read_all()
        if how == "rotted":
            with contextlib.suppress(CacheError):
                verify(self.job.cache)

    def full_disk(self):
        writer = _start(_fill_disk, self.job, self.random.randrange(1, 12_000))
        writer.join()
        assert writer.exitcode == 0
        assert not list(self.job.cache.rglob("*.partial"))
        self.counts["full disks"] += 1
        self.read_all()

    def round(self):
        shutil.rmtree(self.job.cache)
        self.full_disk()
        for _ in range(2):
            self.race()
        self.finish()
        for how in ("deleted", "truncated", "flipped", "rotted"):
            self.damage(how)
            self.finish()
        collector = _start(cxrprep.gc, self.job.cache)
        self.read_all()
        collector.kill()
        collector.join()
        assert self.read_all() == 2 * IMAGES
        cxrprep.gc(self.job.cache)
        assert build(self.job).computed == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        harness = Harness(Path(folder), options.seed)
        while harness.counts["kills"] < options.kills:
            harness.round()
    print(
        "No wrong row after:",
        ", ".join(f"{count:,} {name}" for name, count in sorted(harness.counts.items())),
    )


if __name__ == "__main__":
    main()
