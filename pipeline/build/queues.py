"""Dask workers as jobs in a Slurm or PBS queue."""

import contextlib
import logging
import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import dask.utils

from cxrprep.manifests.errors import CxrError, InputError
from cxrprep.pipeline.build.job import Queue

_SYSTEMS = {
    "slurm": ("SLURMCluster", ("squeue", "--noheader", "--jobs")),
    "pbs": ("PBSCluster", ("qstat",)),
}
"""dask-jobqueue's class, and a command that prints something while a job is waiting or running."""

_ASK_SECONDS = 10
_ANSWERS = 3
"""A busy controller sometimes fails to answer, which looks the same as a job that has ended."""


@contextlib.contextmanager
def submit(queue: Queue, cores: int, logs: Path, environment: Mapping[str, str]) -> Iterator[Any]:
    """Submit the jobs and yield their cluster. Leaving the block cancels them."""
    try:
        import dask_jobqueue
    except ModuleNotFoundError as error:
        raise CxrError(
            '--queue needs the cluster extra. In the checkout, run: pip install ".[cluster]"'
        ) from error
    kind = getattr(dask_jobqueue, _SYSTEMS[queue.system][0])
    if not shutil.which(kind.job_cls.submit_command):
        raise CxrError(f"{kind.job_cls.submit_command} was not found. Run this on the cluster's login node.")
    logs.mkdir(exist_ok=True)
    with kind(
        cores=cores,
        processes=cores,
        memory=_memory(queue.memory or f"{2 * cores}GB"),
        walltime=queue.walltime,
        job_name="cxrprep",
        job_extra_directives=list(queue.directives),
        job_script_prologue=[f"export {name}={value}" for name, value in environment.items()],
        worker_extra_args=["--no-dashboard", "--dashboard-address=127.0.0.1:0"],
        log_directory=str(logs),
        security=True,  # Other users of the cluster can reach these ports, and a worker runs what it is sent.
        shared_temp_directory=str(logs),
        scheduler_options={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        silence_logs=logging.CRITICAL,
    ) as cluster:
        if queue.system == "slurm":  # Jobs are submitted in the background, where a refusal would go unheard.
            trial = subprocess.run(
                ["sbatch", "--test-only"], input=cluster.job_script(), capture_output=True, text=True
            )
            if trial.returncode:
                raise CxrError(f"Slurm refuses the workers' jobs: {' '.join(trial.stderr.split())}")
        cluster.scale(jobs=queue.jobs)
        yield cluster


def _memory(text: str) -> str:
    try:
        dask.utils.parse_bytes(text)
    except ValueError:
        raise InputError(f"{text!r} is not an amount of memory. Write it like 16GB.") from None
    return text


class Watch:
    """Called while there are no workers. Ends the wait once no job is left that could bring any."""

    def __init__(self, cluster: Any, queue: Queue, logs: Path) -> None:
        self._cluster, self._logs = cluster, logs
        self._command = _SYSTEMS[queue.system][1]
        self._asked_at = time.monotonic()
        self._silences = 0

    def __call__(self) -> None:
        if time.monotonic() - self._asked_at < _ASK_SECONDS:
            return
        jobs = [job.job_id for job in list(self._cluster.workers.values()) if job.job_id]
        listed = any(subprocess.run([*self._command, job], capture_output=True).stdout for job in jobs)
        self._asked_at, self._silences = time.monotonic(), 0 if listed else self._silences + 1
        if self._silences == _ANSWERS:
            raise CxrError(
                f"the workers' jobs have all ended, perhaps at their time limit; their output is in {self._logs}. "
                "Run the same command again: what was finished is kept."
            )
