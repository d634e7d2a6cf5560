"""BIMCV from a ``.tar.gz`` part beside the same files unpacked, and one part on every core."""

import json
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

import joblib

from benchmarks.build import seconds_an_image
from benchmarks.commands import run_command
from benchmarks.reading import encode, radiograph
from benchmarks.timing import Result


def run(quick: bool) -> Iterator[Result]:
    count = 16 if quick else 60 * joblib.cpu_count()
    with tempfile.TemporaryDirectory() as scratch:
        unpacked, packed = _download(Path(scratch), count)
        sample = min(count, 32)
        small = _download(Path(scratch) / "small", sample)
        pairs = [[seconds_an_image("bimcv", root) for root in small] for _ in range(4)][1:]
        theirs, ours = sorted(pairs, key=lambda pair: pair[1] / pair[0])[1]
        yield Result(
            work="Scan and build BIMCV from a .tar.gz part, half of it laterals, for each frontal, one core",
            seconds=ours,
            baseline="the unpacked files",
            baseline_seconds=theirs,
            target="0.8x",
            note=f"{ours / theirs:.2f} times the processor time",
        )
        alone, together, files = _command(packed, 1), _command(packed), _command(unpacked)
        yield Result(
            work=f"cxrprep build of one part with {count} frontals on {joblib.cpu_count()} cores",
            seconds=together,
            baseline="one worker",
            baseline_seconds=alone,
            note=f"unpacked, {files:.1f} s",
        )


def _download(folder: Path, count: int) -> tuple[Path, Path]:
    """Write a frontal and a lateral for each patient. Each has its own window, so none is taken for a copy."""
    unpacked, packed = folder / "unpacked", folder / "packed"
    images = [encode("16-bit PNG", radiograph(seed)) for seed in range(2)]
    for patient in range(count):
        (visit := unpacked / f"covid19_posi/sub-S{patient:05}/ses-E{patient:05}/mod-rx").mkdir(parents=True)
        tags = {
            "00280004": ("CS", "MONOCHROME2"),
            "00281050": ("DS", 2048 + patient),
            "00281051": ("DS", 4096),
        }
        sidecar = json.dumps({tag: {"vr": vr, "Value": [value]} for tag, (vr, value) in tags.items()})
        for view, image in zip(("pa", "ll"), images, strict=True):
            stem = visit / f"sub-S{patient:05}_ses-E{patient:05}_run-1_bp-chest_vp-{view}_dx"
            stem.with_suffix(".png").write_bytes(image)
            stem.with_suffix(".json").write_text(sidecar)
    packed.mkdir()
    # At any level gzip stores these PNGs as they are, so level 0 makes the same kind of stream, and sooner.
    with tarfile.open(packed / "covid19_posi_subjects_partaa.tar.gz", "w:gz", compresslevel=0) as archive:
        archive.add(unpacked / "covid19_posi", "covid19_posi")
    return unpacked, packed


def _command(root: Path, workers: int | None = None) -> float:
    cache = root.with_name("cache")
    arguments = (
        "--source=bimcv",
        f"--root={root}",
        f"--cache={cache}",
        *[f"--workers={workers}"] * bool(workers),
    )
    seconds = run_command("cxrprep", "build", *arguments).seconds
    shutil.rmtree(cache)
    return seconds
