import dataclasses
import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from cxrprep.cache import open_dataset
from cxrprep.cache.commands import SHORT_FORMS, command
from cxrprep.cli.prep import main
from cxrprep.pipeline.build import execution
from cxrprep.pipeline.build.job import Job
from cxrprep.pipeline.extract import extractors_for
from cxrprep.pipeline.features import FEATURES
from cxrprep.pipeline.scan.options import USER_OPTIONS, ScanOptions
from tests.folders import OPTIONS, flip_bit, shards, small_job, write_folder


def cxrprep(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return small_job(write_folder(tmp_path / "data" / "folder", 10), tmp_path / "cxr-cache", name="folder")


def test_a_build_works_as_typed_and_a_bad_file_sets_the_exit_status(job):
    (job.root / "normal" / "half.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0")

    result = cxrprep("build", "--source", "folder", *OPTIONS)

    assert result.exit_code == 1
    assert "folder: 10 of 11 images cached in cxr-cache (10 computed" in result.stdout
    assert "failed    normal/half.png: " in result.stdout
    assert len(open_dataset("cxr-cache", "folder")) == 10
    assert "failed: normal/half.png" in cxrprep("status").stdout


def test_the_command_that_status_gives_finishes_the_cache_from_anywhere(job, tmp_path, monkeypatch):
    execution.build(dataclasses.replace(job, part=(0, 2)))
    (status,) = json.loads(cxrprep("status", "--json").stdout)
    assert [feature["done"] for feature in status["features"]] == [5, 5, 5]
    monkeypatch.chdir(tmp_path / "data")

    result = cxrprep(*shlex.split(status["features"][0]["remedy"])[1:], "--json")

    assert (json.loads(result.stdout)["computed"], json.loads(result.stdout)["cached"]) == (5, 10)


def test_a_recorded_command_keeps_every_option(monkeypatch):
    special = {"label_map": (("0", "normal"), ("1", "covid 19")), "keep_columns": ("age", "site")}
    special["finding_column"] = ("Kerley lines", "bullae")
    by_type = {"Path": Path("/it's here"), "bool": True, "str": "a b"}
    scan = {
        field.name: special.get(field.name)
        or next(v for name, v in by_type.items() if name in str(field.type))
        for field in dataclasses.fields(ScanOptions)
        if field.name in USER_OPTIONS
    }
    settings = {}
    for extractor in extractors_for(FEATURES, {}):
        given = extractor.recipe().settings.items()
        settings |= dict((k, v) if k in SHORT_FORMS else (f"{extractor.name}.{k}", str(v)) for k, v in given)
    job = Job(source="table", root=Path("/r"), name="n", limit=3, scan=ScanOptions(**scan), features=["mf"])
    job = dataclasses.replace(job, settings=settings, sketch=False, isolate=True)
    parsed = []
    monkeypatch.setattr(execution, "build", lambda job, progress: sys.exit(parsed.append(job)))

    cxrprep(*shlex.split(command("build", {**job.listing_options(job.root, "n"), **job.feature_options()})))

    assert parsed == [job]


def test_a_dataset_of_findings_is_not_called_unlabelled(job):
    files = sorted(path.name for path in job.root.rglob("*.bmp"))
    (job.root / "list.csv").write_text("file,label\n" + "".join(f"{file},Mass|Edema\n" for file in files))
    execution.build(job)

    title = cxrprep("status").stdout.splitlines()[0]

    assert title.endswith("; 2 findings")


def test_verify_pack_and_gc(job):
    execution.build(job)
    flip_bit(shards(job.cache)[0], 0, silently=True)

    damaged = cxrprep("verify")
    assert (damaged.exit_code, damaged.stdout.split("\t")[0]) == (1, "damaged")
    assert "Mend it with: cxrprep build" in damaged.stderr
    assert "Finish it with" in cxrprep("pack").stderr

    execution.build(job)
    assert "1 superseded of 10 rows" in cxrprep("gc").stdout
    assert cxrprep("gc").stdout == "Nothing to remove.\n"
    assert cxrprep("pack").exit_code == 0
    assert cxrprep("verify", "--cache", "cxr-cache.h5").exit_code == 0


def test_a_dry_run_reports_without_writing(job):
    result = cxrprep("build", "--source", "folder", *OPTIONS, "--dry-run")

    assert (result.exit_code, job.cache.exists()) == (0, False)
    assert "to do     10 images: about" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["status"], "There is no cache at cxr-cache"),
        (["build", "--source", "bimcv"], "Download it from"),
        (["build", "--source", "folder", "--part", "3"], "Write I/N"),
        (["build", "--source", "folder", "--size", "0"], "size"),
        (["build", "--source", "folder", "--scheduler", "nonsense://"], "No Dask scheduler answers"),
    ],
)
def test_a_mistake_is_one_message(job, arguments, message):
    result = cxrprep(*arguments)

    assert (result.exit_code != 0, message in result.stderr) == (True, True)


@pytest.mark.parametrize("command", ["prep", "train"])
def test_help_imports_nothing_slow(command):
    script = f"import sys, cxrprep.cli.{command}; print(*{{'numpy', 'pandas', 'torch', 'dask'}} & sys.modules.keys())"

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\n"
