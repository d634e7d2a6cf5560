"""Builds in real processes: crashes, signals, schedulers and file permissions."""

import contextlib
import multiprocessing
import os
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import textwrap
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from numpy.testing import assert_array_equal

from cxrprep.cache import open_dataset
from cxrprep.pipeline.build.execution import build
from tests.folders import build_command, expected, run_unprivileged, write_folder

REPOSITORY = Path(__file__).parents[3]


def meddling(tmp_path, body):
    """Return an environment in which Dask's workers run ``body`` before they decode ``name``."""
    preload = tmp_path / "meddle.py"
    preload.write_text(f"""
import os, pathlib, signal, time
from cxrprep.pipeline.build import task
here = pathlib.Path({str(tmp_path)!r})
def meddled(payload, reading, real=task.decode_rows):
    name = pathlib.Path(payload.items[0].path).stem
{textwrap.indent(textwrap.dedent(body), "    ")}
    yield from real(payload, reading)
task.decode_rows = meddled
""")
    return os.environ | {"DASK_DISTRIBUTED__WORKER__PRELOAD": repr([str(preload)])}


def listening(process):
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    return {c.laddr for p in family for c in p.net_connections() if c.status == psutil.CONN_LISTEN}


def test_the_fault_harness_finds_no_wrong_row():
    command = [sys.executable, "-m", "tests.pipeline.build.faults", "--kills=15"]

    assert subprocess.check_output(command, cwd=REPOSITORY, text=True).startswith("No wrong row")


def test_a_crash_costs_a_retry_and_at_worst_one_image(job, tmp_path):
    environment = meddling(
        tmp_path,
        """
        if name == "00005" and not (here / "once").exists():
            (here / "once").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        if name == "00006":
            os.kill(os.getpid(), signal.SIGSEGV)
        """,
    )

    done = subprocess.run(
        build_command(job.root, job.cache, "--workers=1"), env=environment, capture_output=True, text=True
    )

    assert done.returncode == 1
    assert "normal/00006.bmp: reading it crashed the worker twice" in done.stdout
    assert "Traceback" not in done.stderr
    data = open_dataset(job.cache, "own")
    assert (len(data), (tmp_path / "once").exists()) == (11, True)
    assert_array_equal(data["cxr"], expected(data))


def test_sigterm_to_the_whole_job_keeps_what_is_finished_and_ports_are_on_loopback(job, tmp_path):
    write_folder(job.root, 600)
    environment = meddling(tmp_path, "(here / f'{name}.seen').touch(); time.sleep(0.2)")
    process = subprocess.Popen(
        build_command(job.root, job.cache, "--workers=2"),
        env=environment,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    while len(list(tmp_path.glob("*.seen"))) < 6 and process.poll() is None:
        time.sleep(0.05)
    hosts = {address.ip for address in listening(process)}

    os.killpg(process.pid, signal.SIGTERM)
    _, errors = process.communicate()

    assert hosts == {"127.0.0.1"}
    assert (process.returncode, "Run the same command again" in errors, "Traceback" in errors) == (
        143,
        True,
        False,
    )
    seen = len(list(tmp_path.glob("*.seen")))
    assert 6 <= seen < 600
    assert build(job).computed == 600 - seen


def test_every_port_of_a_build_asks_for_its_key(job, tmp_path):
    body = "(here / 'seen').touch()\nwhile not (here / 'asked').exists(): time.sleep(0.05)"
    process = subprocess.Popen(
        build_command(job.root, job.cache, "--workers=1"), env=meddling(tmp_path, body)
    )
    try:
        while not (tmp_path / "seen").exists() and process.poll() is None:
            time.sleep(0.05)
        addresses = listening(process)
        assert len(addresses) == 3  # The scheduler, a nanny and its worker. No HTTP.
        keyless = ssl.create_default_context()
        keyless.check_hostname, keyless.verify_mode = False, ssl.CERT_NONE
        keyless.maximum_version = ssl.TLSVersion.TLSv1_2  # Later versions refuse only after the handshake.
        for address in addresses:
            with (
                socket.create_connection(address, 60) as plain,
                pytest.raises((ssl.SSLError, ConnectionError)),
            ):
                keyless.wrap_socket(plain)
    finally:
        (tmp_path / "asked").touch()
        process.wait()
    assert process.returncode == 0


def test_a_signal_while_workers_start_stops_the_build_quietly(job):
    command = build_command(job.root, job.cache, "--workers=2")
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    while len(psutil.Process(process.pid).children()) < 3 and process.poll() is None:
        time.sleep(0.01)

    os.killpg(process.pid, signal.SIGINT)
    _, errors = process.communicate()

    assert (process.returncode, "Traceback" in errors) == (130, False)


def test_a_library_that_does_not_load_fails_the_build_and_no_image(job, tmp_path):
    environment = meddling(
        tmp_path, "(here / f'{name}.seen').touch()\nif len(list(here.glob('*.seen'))) > 3: import absent"
    )

    done = subprocess.run(
        build_command(job.root, job.cache, "--workers=1"), env=environment, capture_output=True, text=True
    )

    assert (done.returncode, "Traceback" in done.stderr, ".bmp" in done.stdout) == (1, False, False)
    assert "not an image (ModuleNotFoundError: No module named 'absent')" in done.stderr
    assert build(job).computed == 9


def test_a_running_scheduler_does_the_work_and_is_left_running(job):
    import distributed

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **options) as cluster:
        assert build(replace(job, scheduler=cluster.scheduler_address)).computed == 12
        with distributed.Client(cluster) as client:
            assert client.submit(sum, [1, 2]).result() == 3

    data = open_dataset(job.cache, "own")
    assert_array_equal(data["cxr"], expected(data))


@pytest.mark.skipif(sys.platform != "linux" and os.geteuid() == 0, reason="root ignores permissions")
def test_a_read_only_cache_is_up_to_date_or_refused_by_name(job):
    build(job)
    subprocess.run(["chmod", "-R", "a-w", job.cache], check=True)
    try:
        idle = run_unprivileged(build_command(job.root, job.cache))
        write_folder(job.root, 1, start=12)
        refused = run_unprivileged(build_command(job.root, job.cache))
    finally:
        subprocess.run(["chmod", "-R", "u+w", job.cache], check=True)

    assert (idle.returncode, "(0 computed" in idle.stdout) == (0, True)
    assert (refused.returncode, "Error: Cannot write to the cache" in refused.stderr) == (1, True)
    assert build(job).computed == 1


@pytest.mark.parametrize("scratch", ["short", "too long for a socket" * 6])
def test_workers_import_nothing_from_the_working_folder_and_none_outlives_the_build(job, tmp_path, scratch):
    (tmp_path / scratch).mkdir()
    for module in ("numba", "multiprocessing"):
        (tmp_path / f"{module}.py").write_text("open('imported', 'w')")
    command = [shutil.which("cxrprep", path=Path(sys.executable).parent), "build", "--source=folder"]
    command += [f"--root={job.root}", f"--cache={job.cache}", "--features=cxr", "--workers=2"]

    for computed in (12, 0):
        process = subprocess.Popen(
            command,
            cwd=tmp_path,
            env=os.environ | {"TMPDIR": str(tmp_path / scratch) if scratch != "short" else "/tmp"},
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        process.wait()
        left = [
            " ".join(p.info["cmdline"] or ())
            for p in psutil.process_iter(["cmdline"])
            if in_session(p, process)
        ]

        assert f"({computed} computed" in process.communicate()[0]
        assert not any("forkserver" in each or "spawn_main" in each for each in left)
    assert not (tmp_path / "imported").exists()
    assert not (tmp_path / scratch / "dask-scratch-space").exists()  # All users would share it.


def in_session(process, leader):
    with contextlib.suppress(ProcessLookupError):
        return os.getsid(process.pid) == leader.pid


def test_a_build_leaves_the_programs_own_environment_and_fork_server_alone(job):
    job.processes()  # Imports joblib, which sets a variable of its own.
    before, context = dict(os.environ), multiprocessing.get_context("forkserver")

    assert build(replace(job, workers=2)).computed == 12

    assert os.environ == before
    with context.Pool(1) as pool:
        assert pool.apply(os.getenv, ["MALLOC_MMAP_THRESHOLD_"]) is None
        write_folder(job.root, 1, start=12)
        assert build(replace(job, workers=2)).computed == 1
        assert pool.apply(sum, [[1, 2]]) == 3
