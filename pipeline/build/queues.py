"""Dask workers as jobs in a Slurm or PBS queue."""

import logging
import shutil
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cxrprep.manifests.errors import CxrError
from cxrprep.pipeline.build.job import Queue

_SYSTEMS = {
    "slurm": ("SLURMCluster", ("squeue", "--noheader", "--jobs")),
    "pbs": ("PBSCluster", ("qstat",)),
}
"""dask-jobqueue's class, and a command that prints something while a job is waiting or running."""

_ASK_SECONDS = 10
_ANSWERS = 3
"""A busy controller sometimes fails to answer, which looks the same as a job that has ended."""


def submit(queue: Queue, cores: int, logs: Path, environment: Mapping[str, str]) -> Any:
    """Submit the jobs and return their cluster. Closing it cancels them."""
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
    try:
        return kind(
            n_workers=queue.jobs * cores,
            cores=cores,
            processes=cores,
            memory=queue.memory or f"{2 * cores}GB",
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
        )
    except (RuntimeError, ValueError) as error:
        raise CxrError(f"the workers' jobs could not be submitted: {error}") from error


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
