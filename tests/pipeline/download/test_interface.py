"""What ``download`` says without a host."""

import inspect
import sys

import pytest
from click.testing import CliRunner

import cxrprep
from cxrprep.cli.prep import main
from cxrprep.pipeline.download.catalogue import HOSTED
from cxrprep.pipeline.sources import SOURCES
from tests.test_interface import keywords

BY_HAND = [name for name, adapter in SOURCES.items() if adapter.download and name not in HOSTED]


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.mark.parametrize("source", sorted(HOSTED.keys() - {"ar", "ricord", "sbu"}))
def test_a_dry_run_gives_the_licence_without_a_network_or_a_program(source, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")

    result = run("download", source, "--root", tmp_path / source, "--dry-run")

    assert (result.exit_code, list(tmp_path.iterdir())) == (0, [])
    assert f"licence   {HOSTED[source].licence}\n" in result.stdout


@pytest.mark.parametrize("source", BY_HAND)
def test_what_must_be_fetched_by_hand_is_said_with_its_place(source, tmp_path, monkeypatch):
    monkeypatch.setenv("CXRPREP_DATA", str(tmp_path))

    result = run("download", source)

    assert result.exit_code == 1
    for text in (*SOURCES[source].download.splitlines(), *SOURCES[source].tree.splitlines()):
        assert text in result.stderr
    assert str(tmp_path / source) in result.stderr


@pytest.mark.parametrize("source", [name for name, adapter in SOURCES.items() if adapter.download])
def test_a_build_without_its_folder_names_the_download(source, tmp_path):
    with pytest.raises(cxrprep.InputError, match=f"cxrprep download {source} --root '.*/my data'"):
        cxrprep.scan(source, tmp_path / "my data")


@pytest.mark.parametrize(("source", "module"), [("ar", "idc_index_data"), ("rsna", "kagglehub.clients")])
def test_a_missing_extra_is_one_message(source, module, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)

    result = run("download", source, "--root", tmp_path)

    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.endswith("pip install '.[download]'\n")


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("ricrod", {}, "Did you mean ricord"),
        ("folder", {}, "no dataset 'folder' to download"),
        ("ir", {"limit": 0}, "1 or more"),
        ("ir", {"root": __file__}, "is not a folder"),
        ("bimcv", {}, "^Accept the agreement"),
    ],
)
def test_a_wrong_call_is_explained(source, options, message):
    with pytest.raises(cxrprep.InputError, match=message):
        cxrprep.download(source, **options)


def test_the_function_has_every_option_of_the_command():
    assert keywords("download") <= inspect.signature(cxrprep.download).parameters.keys()
