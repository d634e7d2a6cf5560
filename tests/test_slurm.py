"""The job scripts and dask-jobqueue, against a real one-node Slurm."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

from cxrprep.cache import open_dataset
from cxrprep.pipeline.build.run import build
from tests.folders import CXRPREP, build_command, expected, small_job, write_folder

REPOSITORY = Path(__file__).parents[1]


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

    done = with_slurm("sbatch", "--wait", "--array=1-2", REPOSITORY / "slurm" / "build.sbatch", *arguments)

    assert done.returncode == 0, done.stderr
    assert_whole(job)


def test_workers_are_started_as_batch_jobs(with_slurm, job):
    done = with_slurm(*build_command(job.root, job.cache, "--queue=slurm", "--jobs=2", "--workers=1"))

    assert done.returncode == 0, done.stderr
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
