"""The job scripts and dask-jobqueue, against a real one-node Slurm."""

import json
import os
import random
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

from cxrprep.cache import open_dataset
from cxrprep.pipeline.build.execution import build
from tests.folders import CXRPREP, build_command, expected, small_job, write_folder

REPOSITORY = Path(__file__).parents[1]
BUILD_SCRIPT = REPOSITORY / "slurm" / "build.sbatch"


@pytest.fixture
def with_slurm(tmp_path):
    if not all(map(shutil.which, ("slurmctld", "munged", "ip", "unshare"))):
        pytest.skip("needs Debian's slurm-wlm, munge and iproute2")
    if subprocess.run(["unshare", "--net", "--pid", "--fork", "true"], capture_output=True).returncode:
        pytest.skip("starting Slurm needs root, with the right to make namespaces")

    def run(*command):
        environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        return subprocess.run(
            [REPOSITORY / "tools" / "one-node-slurm", *command],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            timeout=600,
        )

    return run


@pytest.fixture
def job(tmp_path):
    return small_job(write_folder(tmp_path / "images", 24), tmp_path / "cache")


def assert_whole(job):
    data = open_dataset(job.cache, "own")
    assert len(data) == 24
    assert_array_equal(data["cxr"], expected(data))


def test_the_build_array_fills_the_cache(with_slurm, job):
    arguments = build_command(job.root, job.cache)[len(CXRPREP) + 1 :]

    done = with_slurm("sbatch", "--wait", "--array=1,4,6", BUILD_SCRIPT, *arguments)

    assert done.returncode == 0, done.stderr
    assert_whole(job)


def fake_cxrprep(folder, body):
    """Return an environment in which ``cxrprep`` is a shell script."""
    (folder / "cxrprep").write_text(f"#!/bin/bash\n{body}\n")
    (folder / "cxrprep").chmod(0o755)
    return os.environ | {"PATH": f"{folder}:{os.environ['PATH']}", "SLURM_CPUS_PER_TASK": "1"}


def array_variables(index, indices, step=1):
    values = {"ID": index, "MIN": min(indices), "MAX": max(indices), "COUNT": len(indices), "STEP": step}
    return {f"SLURM_ARRAY_TASK_{name}": str(value) for name, value in values.items()}


@pytest.mark.parametrize(
    ("indices", "step", "once"),
    [
        ([5], 1, True),
        (range(8), 1, True),
        (range(3, 16, 4), 4, True),
        ([1, 4, 6], 1, True),
        ([0, 2, 3, 6], 2, False),  # 0-2:2,3,6 has the ends, length and step of 0-6:2.
        *((random.Random(seed).sample(range(30), 4 + seed), 1 + seed % 3, False) for seed in range(6)),
    ],
)
def test_any_array_covers_every_share(tmp_path, indices, step, once):
    environment = fake_cxrprep(tmp_path, 'echo "$3"; [ "$6" = "a b" ] && exit 3')

    parts = []
    for index in indices:
        variables = environment | array_variables(index, indices, step)
        done = subprocess.run(["bash", BUILD_SCRIPT, "a b"], env=variables, capture_output=True, text=True)
        assert done.returncode == 3
        parts += done.stdout.split()

    assert set(parts) == {f"{part}/{len(indices)}" for part in range(len(indices))}
    assert len(parts) == len(indices) or not once


def test_the_warning_of_the_time_limit_reaches_the_build_and_starts_no_other(tmp_path):
    body = "trap 'echo published; exit 143' TERM; echo started; while true; do sleep 0.05; done"
    environment = fake_cxrprep(tmp_path, body) | array_variables(4, [1, 4, 6, 9])
    process = subprocess.Popen(["bash", BUILD_SCRIPT], env=environment, stdout=subprocess.PIPE, text=True)
    process.stdout.readline()

    process.terminate()

    assert (process.communicate()[0], process.returncode) == ("published\n", 143)


def test_workers_are_started_as_batch_jobs_whatever_the_paths(with_slurm, job, tmp_path):
    odd = tmp_path / "Ann's $HOME #1 100%j"
    odd.mkdir()
    (odd / "environment").symlink_to(sys.prefix)
    job = replace(job, cache=odd / "cache")
    _, *arguments = build_command(job.root, job.cache, "--queue=slurm", "--jobs=2", "--workers=1")

    done = with_slurm(odd / "environment" / "bin" / "python", *arguments)

    assert done.returncode == 0, done.stderr
    assert {path.suffix for path in (job.cache / "logs").iterdir()} == {".out", ".err"}  # No key is left.
    assert_whole(job)


def test_a_job_that_slurm_refuses_is_reported(with_slurm, job):
    done = with_slurm(*build_command(job.root, job.cache, "--queue=slurm", "--job-option=--partition=absent"))

    assert (done.returncode, "invalid partition" in done.stderr.lower()) == (1, True)
    assert "Traceback" not in done.stderr


def test_the_training_array_gathers_its_folds(with_slurm, job, tmp_path):
    pytest.importorskip("torch")
    build(job)
    arguments = [
        f"--cache={job.cache}",
        "--model=dssae",
        "--epochs=2",
        "--folds=2",
        "--device=cpu",
        "--out=run",
    ]

    done = with_slurm("sbatch", "--wait", "--array=0-1", REPOSITORY / "slurm" / "train.sbatch", *arguments)

    assert done.returncode == 0, [log.read_text() for log in tmp_path.glob("*.log")]
    assert len((tmp_path / "run" / "predictions.csv").read_text().splitlines()) == 1 + 24
    assert json.loads((tmp_path / "run" / "metrics.json").read_text())
