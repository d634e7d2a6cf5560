"""This job's share of the machine's cores, which every count of threads and workers follows.

It imports no numerical library, as joblib's count would: those fix their threads as they load.
"""

import contextlib
import math
import os
import re
import sys
from pathlib import Path

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
    "NUMBA_NUM_THREADS",
)
_GRANTS = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NCPUS")
"""What Slurm and PBS say that they gave a job, the most exact first. Not every cluster enforces it."""
_BRIEF_SPINNING = {"GOMP_SPINCOUNT": "500", "KMP_BLOCKTIME": "0"}
"""GNU's OpenMP otherwise spins 300,000 times before it sleeps, and LLVM's and Intel's for 200 ms."""


def usable_cores() -> int:
    """Return how many cores this process may keep busy.

    That is the least of its affinity, its cgroup's quota and what a queue gave it, shared among torchrun's processes.
    """
    granted = next(filter(None, map(_count, _GRANTS)), None)
    return max(1, min(filter(None, (_affinity(), granted, *_quotas()))) // (_count("LOCAL_WORLD_SIZE") or 1))


def thread_environment(threads: int) -> dict[str, str]:
    """Return the variables that give torch, BLAS, OpenCV and numba this many threads, if set before they load."""
    return dict.fromkeys(_THREAD_COUNTS, str(threads))


def limit_threads() -> None:
    """Keep the threads of every library, loaded or not, within `usable_cores`.

    They heed the affinity by themselves. A user who has set ``OMP_NUM_THREADS`` has chosen, and is not overruled.
    """
    cores = usable_cores()
    if cores >= _affinity() or "OMP_NUM_THREADS" in os.environ:
        return
    for name, value in thread_environment(cores).items():
        if name != "NUMBA_NUM_THREADS" or "numba" not in sys.modules:  # Once loaded, it refuses a change.
            os.environ.setdefault(name, value)
    if "numpy" in sys.modules:
        import threadpoolctl

        threadpoolctl.threadpool_limits(cores, "blas")
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(min(cores, torch.get_num_threads()))
    if cv2 := sys.modules.get("cv2"):
        cv2.setNumThreads(min(cores, cv2.getNumThreads()))


def sleep_when_idle() -> None:
    """Have OpenMP's threads soon sleep while they wait for each other. It must be called before torch is imported.

    On a busy machine a spinning thread burns the turn that the thread it waits for needs, at every small operation.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        for name, value in _BRIEF_SPINNING.items():
            os.environ.setdefault(name, value)


def _affinity() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _quotas() -> list[int]:
    """Return the quota, in cores, of each control group that this process is in or under, of either version."""
    own = re.search(r"^0::/(.*)", _read(_MEMBERSHIP), re.MULTILINE)
    group = Path(own[1] if own else "")
    limits = [_read(_CGROUPS / each / "cpu.max") for each in (group, *group.parents)]
    limits.append(" ".join(_read(_CGROUPS / f"cpu/cpu.cfs_{part}_us") for part in ("quota", "period")))
    shares = filter(None, (re.fullmatch(r"(\d+) (\d+)", limit) for limit in limits))
    return [math.ceil(int(share[1]) / int(share[2])) for share in shares]


def _read(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text("utf-8").strip()
    return ""


def _count(variable: str) -> int:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0
