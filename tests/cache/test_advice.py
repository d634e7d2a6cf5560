"""Advised commands are typed as they are printed, from another folder."""

import json
import os
import shlex
import subprocess
from dataclasses import replace

import h5py
import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal

import cxrprep
from cxrprep.cache import open_dataset
from cxrprep.cache.commands import flags
from cxrprep.cache.files import dump_json_gz, load_json_gz, read_json_gz, write_json_gz
from cxrprep.cli.prep import main
from cxrprep.manifests.errors import CacheError, InputError
from cxrprep.pipeline.build.execution import build
from cxrprep.pipeline.readers.options import ReadSettings
from cxrprep.pipeline.scan.options import ScanOptions
from tests.caches import write_dataset
from tests.folders import SETTINGS, expected, small_job, write_folder


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return small_job(
        write_folder(tmp_path / "it's my images", 6),
        tmp_path / "my cache",
        features=("cxr",),
        settings=SETTINGS | {"voi": "range", "ct_window": "-500/1000", "stretch": False},
        scan=ScanOptions(label_map=(("normal", "no finding seen"),)),
    )


def type_advice(message):
    for line in str(message).rpartition("with: ")[2].split(" && "):
        result = CliRunner().invoke(main, shlex.split(line)[1:], catch_exceptions=False)
        assert result.exit_code == 0, result.output


def refusal(read):
    with pytest.raises(CacheError) as caught:
        read()
    return str(caught.value)


def as_first_release(fields):
    """A listing or a version, with command text in place of its options."""
    text = flags(fields.pop("options"))
    return fields | ({"options": text} if "recipe" in fields else {"command": f"cxrprep build {text}"})


@pytest.mark.parametrize("first_release", [False, True])
def test_advice_for_a_missing_feature_keeps_every_option(job, first_release):
    build(job)
    build(replace(job, settings=job.settings | {"hide_lungs": "box"}))
    folder = job.cache / "datasets" / "own"
    before = open_dataset(job.cache, "own")
    for path in [folder / "listing.json.gz", *folder.glob("versions/*")] if first_release else []:
        write_json_gz(path, as_first_release(read_json_gz(path)))
    assert open_dataset(job.cache, "own").records[0].listing == before.records[0].listing

    type_advice(refusal(lambda: open_dataset(job.cache, "own").array("pzm", order=2)))

    data = open_dataset(job.cache, "own")
    assert data.manifest.equals(before.manifest)
    wanted = {"voi": "range", "ct_window": "-500/1000", "stretch": False, "order": 2, "hide_lungs": "none"}
    assert wanted.items() <= data["pzm"].recipe.settings.items()
    assert "sketch" not in data


def test_a_setting_that_a_later_build_dropped_is_not_advised(job):
    build(job)
    build(replace(job, settings=SETTINGS))

    type_advice(refusal(lambda: open_dataset(job.cache, "own")["pzm"]))

    assert open_dataset(job.cache, "own")["pzm"].recipe.settings["voi"] == "auto"


def test_advice_for_pooled_datasets_gives_them_one_version(job):
    build(job)
    build(replace(job, name="other", settings={"size": 8}))

    type_advice(refusal(lambda: open_dataset(job.cache, "own", "other")["cxr"]))

    assert open_dataset(job.cache, "own", "other")["cxr"].shape == (12, 16, 16)


@pytest.mark.parametrize("first_release", [False, True])
def test_advice_for_a_pack_fills_that_pack(job, tmp_path, monkeypatch, first_release):
    build(job)
    pack = tmp_path / "packs" / "my pack.h5"
    cxrprep.pack(job.cache, out=pack)
    if first_release:
        monkeypatch.setenv("CXRPREP_CACHE", str(job.cache))
        with h5py.File(pack, "r+") as file:
            record = load_json_gz(file.pop("datasets/own/record")[:].tobytes(), "")
            record["listing"] = as_first_release(record["listing"])
            record["versions"] = list(map(as_first_release, record["versions"]))
            file["datasets/own/record"] = np.frombuffer(dump_json_gz(record), np.uint8)
            del file.attrs["cache"]

    type_advice(refusal(lambda: open_dataset(pack, "own")["pzm"]))

    assert open_dataset(pack, "own")["pzm"].shape == (6, 16)


def test_advice_leads_to_a_whole_cache_after_the_reader_is_corrected(job, tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(ReadSettings, "revision", 0)
        build(replace(job, part=(0, 2)))

    type_advice(refusal(open_dataset(job.cache, "own")["cxr"].require_complete))

    (packed,) = cxrprep.pack(job.cache, out=tmp_path / "pack.h5")
    assert_array_equal(packed["cxr"], expected(packed))
    new, old = (each for each in cxrprep.status(job.cache)[0].features if each.key.startswith("cxr"))
    assert (new.advice, "An earlier cxrprep" in old.advice) == ("", True)
    type_advice(old.advice)
    assert [each.key for each in cxrprep.status(job.cache)[0].features if each.key.startswith("cxr")] == [
        new.key
    ]


def test_hidden_lungs_reach_only_those_who_ask(job, tmp_path):
    build(job)
    build(replace(job, features=("cxr", "pzm"), settings=job.settings | {"hide_lungs": "box"}))
    cxrprep.pack(job.cache, out=tmp_path / "pack.h5")

    for cache in (job.cache, tmp_path / "pack.h5"):
        data = open_dataset(cache, "own")
        hidden = data.array("cxr", hide_lungs="box")
        assert_array_equal(data["cxr"], expected(data))
        assert_array_equal(data.array("cxr", size=16), expected(data))
        assert not hidden[:, 8, 8].any()
        assert data[hidden.recipe.key].recipe == data.with_hidden_lungs("box").take([0])["cxr"].recipe
        assert "pzm" not in data
        assert "--hide-lungs" not in refusal(lambda data=data: data["pzm"])
        assert [each.key for each in cxrprep.status(cache)[0].features if each.latest] == [
            data["cxr"].recipe.key,
            data["lungs"].recipe.key,
        ]


def test_a_shell_gets_back_the_bytes_of_an_advised_path():
    path = b"/it's \\M\xfc1 $HOME"

    assert (
        subprocess.check_output(["bash", "-c", f"printf %s {flags({'root': os.fsdecode(path)})}"])
        == b"--root" + path
    )


def test_a_cache_path_that_is_not_utf8_is_refused(job, tmp_path):
    with pytest.raises(InputError, match="is not UTF-8"):
        build(replace(job, cache=tmp_path / os.fsdecode(b"M\xfc")))


def test_a_name_that_is_not_utf8_is_packed_drawn_and_printed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = b"M\xfcller".decode(errors="surrogateescape")
    write_dataset("cxr-cache", "own", {"id": [name], "label": [name]}, {"cxr": np.zeros((1, 8, 8), np.uint8)})

    said = [CliRunner().invoke(main, [each], catch_exceptions=False) for each in ("status", "pack", "show")]

    assert [result.exit_code for result in said] == [0, 0, 0]
    assert json.dumps(name)[1:-1] in said[0].stdout
    assert open_dataset("cxr-cache.h5", "own").column("id") == [name]
