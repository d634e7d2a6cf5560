"""Dask workers as jobs in a Slurm or PBS queue."""

import contextlib
import logging
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import dask.config
import dask.utils
import distributed

from cxrprep.manifests.errors import CxrError, InputError
from cxrprep.pipeline.build import no_http
from cxrprep.pipeline.build.job import Queue

_SYSTEMS = {
    "slurm": ("SLURMCluster", ("squeue", "--noheader", "--jobs")),
    "pbs": ("PBSCluster", ("qstat",)),
}
"""dask-jobqueue's class, and a command that prints something while a job is waiting or running."""

_TLS_FILES = (
    "tls_ca_file",
    *(f"tls_{role}_{kind}" for role in ("client", "scheduler", "worker") for kind in ("key", "cert")),
)
_PRIVATE_SCRATCH = (
    'export DASK_TEMPORARY_DIRECTORY="$(mktemp -d)"',
    """trap 'rm -rf "$DASK_TEMPORARY_DIRECTORY"' EXIT""",
)

_ASK_SECONDS = 10
_MAX_SILENCES = 3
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
    python = dask.config.get(f"jobqueue.{queue.system}.python", None) or shlex.quote(sys.executable)
    exports = [f"export {name}={shlex.quote(text)}" for name, text in environment.items()]
    with (
        _key_file(logs) as key,
        kind(
            job_cls=_quoting_keys(kind.job_cls),
            cores=cores,
            processes=cores,
            memory=_memory(queue.memory or f"{2 * cores}GB"),
            walltime=queue.walltime,
            job_name="cxrprep",
            python=python,
            job_extra_directives=[*_log_directives(queue.system, logs), *queue.directives],
            job_script_prologue=[*exports, *_PRIVATE_SCRATCH],
            worker_extra_args=no_http.WORKER_ARGUMENTS,
            # Other users of the cluster can reach these ports, and a worker runs what it is sent.
            security=distributed.Security(require_encryption=True, **dict.fromkeys(_TLS_FILES, str(key))),
            scheduler_options=no_http.SCHEDULER_OPTIONS,
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        if queue.system == "slurm":  # Jobs are submitted in the background, where a refusal would go unheard.
            trial = subprocess.run(
                ["sbatch", "--test-only"], input=cluster.job_script(), capture_output=True, text=True
            )
            if trial.returncode:
                raise CxrError(f"Slurm refuses the workers' jobs: {' '.join(trial.stderr.split())}")
        cluster.scale(jobs=queue.jobs)
        yield cluster


@contextlib.contextmanager
def _key_file(folder: Path) -> Iterator[Path]:
    """Yield a file that only this user can read, with a TLS key and certificate made for one build."""
    made = distributed.Security.temporary()
    with tempfile.NamedTemporaryFile("w", dir=folder, prefix=".key-", suffix=".pem") as file:
        path = Path(file.name)
        if path.stat().st_mode & 0o077:
            raise CxrError(
                f"Other users could read the workers' key, because the file system of {folder} ignores "
                "permissions. Give another --cache, or build with a job array."
            )
        file.write(made.tls_worker_key + made.tls_worker_cert)
        file.flush()
        yield path


def _quoting_keys(job_class: Any) -> Any:
    """dask-jobqueue joins a worker's arguments with spaces, so it is given the key's path already quoted."""

    class QuotingJob(job_class):
        def __init__(self, *args: Any, security: distributed.Security, **options: Any) -> None:
            quoted = {name: shlex.quote(getattr(security, name)) for name in _TLS_FILES}
            super().__init__(*args, security=distributed.Security(**quoted), **options)

    return QuotingJob


def _log_directives(system: str, logs: Path) -> list[str]:
    if system == "pbs":
        return [f"{flag} {shlex.quote(f'{logs}/')}" for flag in ("-o", "-e")]
    folder = str(logs).replace("%", "%%")
    return [
        f"{flag} {shlex.quote(f'{folder}/cxrprep-%J.{end}')}" for flag, end in (("-o", "out"), ("-e", "err"))
    ]


def _memory(text: str) -> str:
    try:
        dask.utils.parse_bytes(text)
    except ValueError:
        raise InputError(f"{text!r} is not an amount of memory. Write it like 16GB.") from None
    return text


class JobWatcher:
    """Called while there are no workers. Ends the wait once no job is left that could bring any."""

    def __init__(self, cluster: Any, queue: Queue, logs: Path) -> None:
        self._cluster, self._logs = cluster, logs
        self._command = _SYSTEMS[queue.system][1]
        self._asked_at = time.monotonic()
        self._silences = 0

    def __call__(self) -> None:
        """Ask the batch system now and then, and raise `CxrError` once it has long listed no job."""
        if time.monotonic() - self._asked_at < _ASK_SECONDS:
            return
        jobs = [job.job_id for job in list(self._cluster.workers.values()) if job.job_id]
        listed = any(subprocess.run([*self._command, job], capture_output=True).stdout for job in jobs)
        self._asked_at, self._silences = time.monotonic(), 0 if listed else self._silences + 1
        if self._silences == _MAX_SILENCES:
            raise CxrError(
                f"The workers' jobs have all ended, perhaps at their time limit; their output is in {self._logs}. "
                "Run the same command again: what was finished is kept."
            )
