"""A Dask preload that closes the HTTP port which each scheduler and worker opens, with no key, whatever it is told."""

from typing import Any

_ADDRESS = "127.0.0.1:0"
"""Where the port is in the moment before it is closed."""

SCHEDULER_OPTIONS = {"dashboard": False, "dashboard_address": _ADDRESS, "preload": [__name__]}
WORKER_ARGUMENTS = ["--no-dashboard", f"--dashboard-address={_ADDRESS}", f"--preload={__name__}"]


def dask_setup(server: Any) -> None:
    """Called by Dask as a scheduler or worker starts."""
    server.http_server.stop()
