import json
import os
import subprocess
import sys

import pytest

from cxrprep.manifests import cores


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sixteen cores, in the control group jobs/7, with no limit yet."""
    (tmp_path / "membership").write_text("1:name=systemd:/other\n0::/jobs/7\n")
    monkeypatch.setattr(cores, "_CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)))
    monkeypatch.setattr(os, "environ", {})
    return tmp_path


@pytest.mark.parametrize(
    ("environment", "files", "expected"),
    [
        ({}, {"cpu.max": "max 100000\n"}, 16),
        ({}, {"cpu.max": "250000 100000\n"}, 3),
        ({}, {"jobs/cpu.max": "200000 100000\n", "jobs/7/cpu.max": "800000 100000\n"}, 2),
        ({}, {"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        ({}, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 16),
        ({"SLURM_CPUS_PER_TASK": "4", "SLURM_CPUS_ON_NODE": "12"}, {}, 4),
        ({"SLURM_CPUS_ON_NODE": "64"}, {}, 16),
        ({"SLURM_CPUS_PER_TASK": "8", "LOCAL_WORLD_SIZE": "4"}, {}, 2),
        ({"SLURM_CPUS_PER_TASK": "1", "LOCAL_WORLD_SIZE": "4"}, {}, 1),
        ({"NCPUS": "6", "SLURM_CPUS_PER_TASK": "many"}, {}, 6),
    ],
)
def test_the_share_is_the_least_of_the_limits(machine, environment, files, expected):
    os.environ.update(environment)
    for name, text in files.items():
        (machine / name).parent.mkdir(parents=True, exist_ok=True)
        (machine / name).write_text(text)

    assert cores.usable_cores() == expected


def test_what_the_user_has_set_stays(machine):
    chosen = {"SLURM_CPUS_PER_TASK": "4", "OMP_NUM_THREADS": "9", "OMP_WAIT_POLICY": "ACTIVE"}
    os.environ.update(chosen)
    before = dict(os.environ)

    cores.limit_threads()
    cores.sleep_when_idle()

    assert os.environ == before


@pytest.mark.skipif(cores.usable_cores() < 2, reason="needs two cores")
def test_libraries_follow_the_share_whether_they_load_before_or_after():
    program = """
import cxrprep.train, numpy, torch
from cxrprep.train.fitting.device import choose_device
choose_device("cpu")
import cv2, json, numba, threadpoolctl
blas = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
print(json.dumps([torch.get_num_threads(), cv2.getNumThreads(), numba.config.NUMBA_NUM_THREADS, *blas]))
"""
    unset = {
        name: value for name, value in os.environ.items() if "THREADS" not in name and "SPIN" not in name
    }
    environment = unset | {"SLURM_CPUS_PER_TASK": "1", "OMP_DISPLAY_ENV": "verbose"}

    ran = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, check=True)

    assert set(json.loads(ran.stdout)) == {1}
    assert b"GOMP_SPINCOUNT = '500'" in ran.stderr
