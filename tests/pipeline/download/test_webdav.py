"""BIMCV's share, as a WebDAV server that holds made-up archives. What every host has in common is tested here."""

import hashlib
import logging
import os
import shutil
import time
import traceback

import numpy as np
import pytest
from click.testing import CliRunner
from wsgidav.wsgidav_app import WsgiDAVApp

import cxrprep
from cxrprep.cli.prep import main
from cxrprep.pipeline.download.transfer import exclusive
from tests.pipeline.download.servers import Server, build, file_limit, start, visible
from tests.pipeline.sources.trees import archive, film, sidecar

TOKEN = "made-up-token"
FIRST, SECOND = PARTS = [f"covid19_posi_subjects_part{letters}.tar.gz" for letters in ("aa", "ab")]


def write_archives(folder, names, first=0):
    for number, name in enumerate(names, first):
        image = f"sub-S{number}/ses-E{number}/mod-rx/sub-S{number}_ses-E{number}_run-1_bp-chest_vp-ap_dx"
        filler = np.random.default_rng(number).bytes(1_200_000)
        archive(folder / name, {f"{image}.png": film(number), f"{image}.json": sidecar(), "filler": filler})
    sums = [f"{hashlib.sha1((folder / name).read_bytes()).hexdigest()}  ./{name}\r\n" for name in names]
    (folder / "sha1sums.txt").write_text("".join(sums))


@pytest.fixture
def share(tmp_path, monkeypatch):
    folder = tmp_path / "share"
    folder.mkdir()
    write_archives(folder, PARTS)
    settings = {
        "provider_mapping": {"/public.php/webdav": str(folder)},
        "simple_dc": {"user_mapping": {"*": {TOKEN: {"password": ""}}}},
        "http_authenticator": {"accept_basic": True, "accept_digest": False, "default_to_digest": False},
        "logging": {"enable": False},
        "verbose": 0,
    }
    with Server(WsgiDAVApp(settings)) as server:
        server.folder = folder
        monkeypatch.setenv("CXRPREP_LINK", f"{server.url}/index.php/s/{TOKEN}?path=%2F")
        yield server


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data/bimcv"


def is_whole(share, root):
    return {name: (root / name).read_bytes() for name in os.listdir(root)} == {
        name: (share.folder / name).read_bytes() for name in PARTS
    }


def test_two_commands_lead_from_nothing_to_a_cache(share, root, monkeypatch):
    monkeypatch.chdir(root.parents[1])

    result = CliRunner().invoke(main, ["download", "bimcv"])

    assert "licence   BIMCV's research use agreement" in result.stderr
    assert "size      2.4 MB, 2 files" in result.stderr
    assert result.stdout.endswith("(2.4 MB fetched)\nNext: cxrprep build --source bimcv\n")
    assert is_whole(share, root)
    assert build("bimcv", root).cached == 2
    assert cxrprep.download("bimcv").fetched_bytes == 0
    assert len(share.fetched("_part")) == 2


def test_the_licence_and_size_come_before_any_file_and_progress_reaches_the_end(share, root):
    told, steps = [], []

    cxrprep.download(
        "bimcv",
        root,
        announce=lambda plan: told.append((plan.bytes, share.fetched("_part"), root.exists())),
        progress=lambda stage, done, total: steps.append((done, total)),
    )

    assert told == [(sum((share.folder / name).stat().st_size for name in PARTS), [], False)]
    assert (steps[0], steps[-1], steps) == ((0, 2), (2, 2), sorted(steps))


def test_a_connection_that_is_cut_again_and_again_is_taken_up_where_it_ended(share, root):
    share.faults[FIRST] = "cut"

    cxrprep.download("bimcv", root)

    assert is_whole(share, root)
    assert share.fetched(FIRST) == [f"bytes={at}-" for at in range(0, 1_200_001, 100_000)]


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("short", "the host sent 60.* of its"),
        ("missing", "the host answered HTTP 404"),
        ("dead", "the connection failed"),
        ("flipped", "it fails its checksum"),
    ],
)
def test_a_failed_file_is_named_never_built_and_fetched_next_time(share, root, fault, reason):
    share.faults[FIRST] = fault

    with pytest.raises(cxrprep.DownloadError, match=f"1 of 2 files failed:\n  {FIRST}: {reason}"):
        cxrprep.download("bimcv", root)

    assert visible(root) == [SECOND]
    with pytest.raises(cxrprep.InputError, match="unfinished"):
        build("bimcv", root)
    share.faults[FIRST] = "no ranges"
    cxrprep.download("bimcv", root)
    assert is_whole(share, root)


def test_an_archive_that_only_the_checksums_name_fails_and_the_rest_can_be_used(share, root):
    (share.folder / SECOND).unlink()

    with pytest.raises(cxrprep.DownloadError, match=f"{SECOND}: the host lacks it"):
        cxrprep.download("bimcv", root)

    with pytest.raises(cxrprep.InputError) as refusal:
        build("bimcv", root)
    shutil.rmtree(str(refusal.value).rpartition("delete ")[2])
    assert build("bimcv", root).cached == 1


def test_a_host_that_is_down_is_not_asked_for_every_file(share, root):
    for letter in "cdefgh":
        (share.folder / f"covid19_posi_subjects_parta{letter}.tar.gz").write_text("x")
    share.faults["_part"] = "missing"

    with pytest.raises(cxrprep.DownloadError, match="5 of 8 files failed, so 3 more were not tried"):
        cxrprep.download("bimcv", root)


def test_a_kill_and_a_full_disk_keep_the_bytes_that_had_arrived(share, root):
    share.faults[FIRST] = "stalled"
    with start("bimcv", "--root", root) as process:
        assert share.stalled.wait(120)
        while process.poll() is None and not any(p.stat().st_size for p in root.rglob(FIRST)):
            time.sleep(0.02)
        process.kill()
    share.faults.clear()
    held = next(root.rglob(FIRST)).stat().st_size

    with start("bimcv", "--root", root, before=file_limit(10**6)) as process:
        assert "Free some space" in process.communicate()[0]

    assert (process.returncode, visible(root)) == (1, [])
    cxrprep.download("bimcv", root)
    assert share.fetched(FIRST) == ["bytes=0-", f"bytes={held}-", "bytes=1000000-"]
    assert is_whole(share, root)


def test_too_little_disk_is_found_before_anything_is_written(share, root):
    os.truncate(share.folder / FIRST, shutil.disk_usage(share.folder).free + 10**11)  # A hole takes no space.
    listing = share.application
    share.application = lambda environ, answer: (
        pytest.fail("it was fetched") if "_part" in environ["PATH_INFO"] else listing(environ, answer)
    )

    with pytest.raises(cxrprep.DownloadError, match=r"bimcv needs .*B more, but .* free"):
        cxrprep.download("bimcv", root)

    assert not root.exists()


@pytest.mark.parametrize("kind", ["other bytes", "folder", "broken link"])
def test_nothing_in_the_root_is_replaced(share, root, kind):
    root.mkdir(parents=True)
    mine = bytes((share.folder / FIRST).stat().st_size)
    {
        "other bytes": lambda p: p.write_bytes(mine),
        "folder": os.mkdir,
        "broken link": lambda p: p.symlink_to("x"),
    }[kind](root / FIRST)
    before = (root / FIRST).lstat()

    with pytest.raises(cxrprep.DownloadError, match=f"1 file unlike the host's:\n  {FIRST}"):
        cxrprep.download("bimcv", root)

    assert (os.listdir(root), (root / FIRST).lstat().st_ctime_ns) == ([FIRST], before.st_ctime_ns)


def test_a_file_that_appears_meanwhile_is_kept(share, root):
    with pytest.raises(cxrprep.DownloadError, match="another file has taken its place"):
        cxrprep.download("bimcv", root, progress=lambda *step: (root / SECOND).write_text("mine"))

    assert (root / SECOND).read_text() == "mine"


def test_a_trial_grows_into_the_whole_and_one_download_runs_at_a_time(share, root):
    cxrprep.download("bimcv", root, limit=1)
    assert len(visible(root)) == 1

    with exclusive(next(root.glob(".*/*"))), pytest.raises(cxrprep.DownloadError, match="Another download"):
        cxrprep.download("bimcv", root)

    assert cxrprep.download("bimcv", root).present == 1
    cxrprep.download("bimcv", root, limit=1)
    assert is_whole(share, root)


def test_finishing_one_share_does_not_pass_for_finishing_the_other(share, root):
    share.faults[FIRST] = "missing"
    with pytest.raises(cxrprep.DownloadError):
        cxrprep.download("bimcv", root)
    for name in PARTS:
        (share.folder / name).unlink()
    write_archives(share.folder, ["covid19_neg_subjects_partaa.tar.gz"], first=5)

    cxrprep.download("bimcv", root)

    with pytest.raises(cxrprep.InputError, match="unfinished"):
        build("bimcv", root)


def test_the_link_is_in_no_message_log_or_file(share, root, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.CRITICAL, "wsgidav")
    share.faults[FIRST] = "dead"
    said = []

    for link in (None, f"{share.url}/s/{TOKEN}-old", f"{share.url}/{TOKEN}"):
        with pytest.raises(cxrprep.CxrError) as error:
            cxrprep.download("bimcv", root, link=link, announce=lambda plan: said.append(repr(plan)))
        said.append("".join(traceback.format_exception(error.value)))

    assert "HTTP 401" in said[-2]
    assert "Accept the agreement at https://bimcv.cipf.es" in said[-1]
    assert TOKEN not in "".join([*said, caplog.text, *map(str, root.rglob("*"))])
    assert not any(TOKEN.encode() in path.read_bytes() for path in root.rglob("*") if path.is_file())
