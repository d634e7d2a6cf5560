import os
import socket
import subprocess
from dataclasses import replace

import pytest

from cxrprep.pipeline.download import catalogue, http
from cxrprep.pipeline.download.git import Repository
from tests.pipeline.download.servers import PORTS
from tests.pipeline.sources.trees import put


@pytest.fixture(autouse=True)
def _only_our_servers(monkeypatch, tmp_path):
    """No test sees the user's credentials or proxies, or reaches anything that it did not start."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("KAGGLE", "GIT_", "CXRPREP_LINK")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("KAGGLE_CONFIG_DIR", str(tmp_path / "home"))
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    monkeypatch.setenv("CXRPREP_IDC_ENDPOINT", "no address")  # s5cmd refuses to start with it.
    monkeypatch.setattr(http, "PAUSES", (0, 0))
    look_up = socket.getaddrinfo

    def only_ours(host, port, *arguments, **options):
        if host != "127.0.0.1" or port not in {0, *PORTS}:
            pytest.fail(f"{host}:{port} is not a server of this test")
        return look_up(host, port, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_ours)


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """Commits files to a repository on disk, and has a source fetch that commit in place of its own."""

    def git(*arguments):
        identity = ["-c", "user.name=tests", "-c", "user.email=tests@example.org"]
        command = ["git", "-C", tmp_path / "repository", *identity, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def commit(source, files):
        put(tmp_path / "repository", files)
        git("init")
        git("config", "uploadpack.allowFilter", "true")  # As GitHub has it.
        git("add", ".")
        git("commit", "-m", "Add files")
        pinned = {"url": (tmp_path / "repository").as_uri(), "commit": git("rev-parse", "HEAD")}
        hosted = catalogue.HOSTED[source]
        hosts = tuple(replace(h, **pinned) if isinstance(h, Repository) else h for h in hosted.hosts)
        monkeypatch.setitem(catalogue.HOSTED, source, replace(hosted, hosts=hosts))
        return git

    return commit
