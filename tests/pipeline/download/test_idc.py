"""The real index, and s5cmd against an S3 server that holds synthetic files of the sizes that the index gives."""

import json
import time
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest
import requests
from click.testing import CliRunner
from moto.moto_server.werkzeug_app import create_backend_app

import cxrprep
from cxrprep.cli.prep import main
from cxrprep.pipeline.download.idc import Idc
from cxrprep.pipeline.download.remote import Request
from cxrprep.pipeline.readers.dicom_writer import dicom_bytes
from cxrprep.pipeline.sources import tcia
from tests.pipeline.download.servers import Server, build, file_limit, start, visible

PUBLIC = {"x-amz-acl": "public-read"}


def dicom(series, size):
    _, patient, study, _ = series.path.split("/")
    pixels = np.random.default_rng(size).integers(0, 4096, (64, 64), dtype=np.uint16)
    tags = {"PatientID": patient, "StudyInstanceUID": study, "BodyPartExamined": "CHEST"}
    short = len(dicom_bytes(pixels, **tags, DataSetTrailingPadding=b"\0\0"))
    return dicom_bytes(pixels, **tags, DataSetTrailingPadding=bytes(size - short + 2))


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    chosen = cxrprep.download("ar", tmp_path_factory.mktemp("none"), limit=2, dry_run=True).files
    with Idc(tcia.AR).open(Request()) as listing:
        return {series: dicom(series, series.size) for series in listing.files if series.path in chosen}


@pytest.fixture(scope="module")
def application():
    return create_backend_app("s3")


@pytest.fixture
def s3(application, trial, monkeypatch):
    with Server(application) as server:
        server.address = lambda series, name="image.dcm": f"{server.url}/{series.key[5:-1]}{name}"
        requests.put(f"{server.url}/idc-open-data", headers=PUBLIC).raise_for_status()
        for series, content in trial.items():
            requests.put(server.address(series), content, headers=PUBLIC).raise_for_status()
        monkeypatch.setenv("CXRPREP_IDC_ENDPOINT", server.url)
        yield server


def test_sbu_is_listed_offline_and_nothing_is_written(tmp_path):
    result = CliRunner().invoke(main, ["download", "sbu", "--root", tmp_path / "sbu", "--dry-run", "--json"])

    plan = json.loads(result.stdout)
    assert len({path.split("/")[2] for path in plan["files"]}) == 6548  # One a study, but for equal numbers.
    assert 6548 <= len(plan["files"]) < 6620
    assert 95e9 < plan["bytes"] == sum(plan["files"].values()) < 105e9
    assert plan["licence"].startswith("CC BY 4.0")
    assert not (tmp_path / "sbu").exists()


def test_the_radiographs_are_those_of_the_published_table(shared, tmp_path):
    table = pd.read_csv(shared / "data/tcia/series/midrc_ricord_1c.csv")

    plan = cxrprep.download("1c", tmp_path, all_images=True, dry_run=True)

    assert {path.rpartition("_")[2] for path in plan.files} == set(table["SeriesInstanceUID"])


def test_a_cut_transfer_is_repeated_and_the_trial_builds(s3, trial, tmp_path):
    root = tmp_path / "a folder's name"
    s3.faults[next(iter(trial)).key[5:-1]] = "cut once"

    done = cxrprep.download("ar", root, limit=2)

    assert {path: (root / path).read_bytes() for path in visible(root)} == {
        f"{series.path}/image.dcm": content for series, content in trial.items()
    }
    assert (done.fetched_bytes, len(s3.fetched("image.dcm"))) == (sum(map(len, trial.values())), 3)
    summary = build("ar", root)
    assert (summary.cached, summary.failed) == (2, [])
    assert any("trial download: 2 of 250" in note for note in summary.notes)


@pytest.mark.parametrize(("fault", "reason"), [("short", "bytes, not"), ("missing", "no object found")])
def test_a_short_or_missing_object_is_named_and_never_built(s3, trial, tmp_path, fault, reason):
    (bad, content), (good, _) = trial.items()
    if fault == "short":
        requests.put(s3.address(bad), content[:-2], headers=PUBLIC)
    else:
        requests.delete(s3.address(bad))

    with pytest.raises(cxrprep.DownloadError, match=f"(?s)1 of 2 files failed.*{bad.path}: [^\n]*{reason}"):
        cxrprep.download("ar", tmp_path / "ar", limit=2)

    assert visible(tmp_path / "ar") == [f"{good.path}/image.dcm"]
    with pytest.raises(cxrprep.InputError, match=r"unfinished\. Finish it with: cxrprep download ar"):
        build("ar", tmp_path / "ar")


def test_a_key_does_not_choose_the_folder(s3, trial, tmp_path):
    series, content = next(iter(trial.items()))
    odd = s3.address(series, quote("../" * 8 + "image.dcm", safe=""))
    requests.delete(s3.address(series))
    requests.put(odd, content, headers=PUBLIC).raise_for_status()

    cxrprep.download("ar", tmp_path / "data/ar", limit=2)

    requests.delete(odd)
    assert s3.fetched("../")
    assert sorted(tmp_path.rglob("*.dcm")) == [
        tmp_path / "data/ar" / each.path / "image.dcm" for each in trial
    ]


def test_a_kill_and_a_full_disk_lose_only_what_was_on_its_way(s3, trial, tmp_path):
    root, (first, second) = tmp_path / "ar", trial
    s3.faults[second.key[5:-1]] = "stalled"
    with start("ar", "--root", root, "--limit", 2) as process:
        assert s3.stalled.wait(120)
        while not (root / first.path).exists() and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    s3.faults.clear()
    s3.ended.set()
    assert visible(root) == [f"{first.path}/image.dcm"]

    with start("ar", "--root", root, "--limit", 2, before=file_limit(10**6)) as process:
        said = process.communicate()[0]
    assert process.returncode == 1
    assert f"{second.path}: " in said
    assert "file too large" in said

    assert cxrprep.download("ar", root, limit=2).fetched_bytes == second.size
    assert len(s3.fetched(first.key[5:-1])) == 1
    assert build("ar", root).cached == 2
