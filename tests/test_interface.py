"""Each sub-command of ``cxrprep`` has one function, which takes its options as keywords."""

import inspect
from pathlib import Path

import click
import pytest

import cxrprep
from cxrprep.cli.prep import main
from cxrprep.pipeline.build import Job, Queue
from cxrprep.pipeline.scan.options import ScanOptions
from tests.folders import SIZE, write_folder


def keywords(command):
    """Each option as it is typed, but for those that only choose what is printed."""
    options = [param for param in main.commands[command].params if isinstance(param, click.Option)]
    return {max(option.opts, key=len)[2:].replace("-", "_") for option in options} - {"json", "left_out"}


@pytest.mark.parametrize("command", ["status", "verify", "show", "audit", "pack", "gc"])
def test_a_function_has_every_option_of_its_command(command):
    assert keywords(command) | {"datasets"} <= inspect.signature(getattr(cxrprep, command)).parameters.keys()


def test_build_and_scan_take_every_option_of_theirs(tmp_path):
    root = write_folder(tmp_path / "images", 2)
    given = {"source": "folder", "root": str(root), "cache": str(tmp_path / "cache")}

    found = cxrprep.scan(**dict.fromkeys(keywords("scan")) | given)
    preview = cxrprep.build(
        **dict.fromkeys(keywords("build")) | given | {"dry_run": True, "features": "cxr", "sketch": False}
    )

    assert (len(found.manifest), preview.images, (tmp_path / "cache").exists()) == (2, 2, False)


def test_options_may_be_written_as_they_are_typed():
    typed = {"features": "CXR, pzm", "part": "1/4", "label_map": "0=normal,1=covid19", "keep_column": "age"}
    job = Job.from_options(
        "table",
        manifest="a.csv",
        cache="c",
        order=25,
        set="clahe.tiles=4",
        queue="slurm",
        job_option="-p x",
        **typed,
    )

    assert job == Job(
        source="table",
        cache=Path("c"),
        scan=ScanOptions(
            manifest=Path("a.csv"), label_map=(("0", "normal"), ("1", "covid19")), keep_columns=("age",)
        ),
        features=("cxr", "pzm"),
        settings={"order": 25, "clahe.tiles": "4"},
        part=(1, 4),
        queue=Queue(system="slurm", directives=("-p x",)),
    )


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["demo"], {"sise": 3}, "Did you mean size"),
        ([], {}, "Name one source"),
        (["demos"], {}, "Did you mean demo"),
        ([Job(source="demo")], {"size": 3}, "not both"),
    ],
)
def test_a_wrong_call_is_explained(arguments, options, message):
    with pytest.raises(cxrprep.InputError, match=message):
        cxrprep.build(*arguments, **options)


def test_the_functions_share_the_default_cache_and_take_one_dataset_as_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CXRPREP_CACHE", "elsewhere")
    write_folder(Path("images"), 4)

    assert (
        cxrprep.build("folder", root="images", name="own", features="cxr", size=SIZE, workers=1).cached == 4
    )

    assert [data.images for data in cxrprep.status(datasets="own")] == [4]
    assert [data.name for data in cxrprep.pack(datasets="own", out="own.zarr")] == ["own"]
    assert cxrprep.audit("own.zarr", "own")["images"] == 4
    assert cxrprep.verify(datasets="own").rows == 12
    assert len(cxrprep.show(datasets="own", label="normal", id="normal/00000.bmp")) == 1
    cxrprep.gc(forget="own")
    assert cxrprep.status("elsewhere") == []
