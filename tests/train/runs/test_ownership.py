import json
import os

import pytest

from cxrprep.cache import outputs, ownership
from cxrprep.manifests.errors import InputError
from cxrprep.train.inference.ensemble import Ensemble
from cxrprep.train.inference.export import export
from cxrprep.train.runs.results import evaluate
from tests.train.runs.small import cxrtrain, moments, trained


@pytest.fixture
def cache(tmp_path):
    moments(tmp_path / "cache")
    return tmp_path / "cache"


def is_output(folder):
    return ownership.is_output(folder, os.listdir(folder))


def test_a_run_without_a_marker_goes_on_among_the_users_files_and_keeps_them(cache, tmp_path):
    moments(cache, "ward", patients=6)
    out = tmp_path / "run"
    trained(cache, out, fold=0, datasets=["own"], test_datasets=["ward"])
    (out / outputs.RUN.marker).unlink()
    assert is_output(out)
    (out / "scan.png").write_text("mine")

    run = trained(cache, out, datasets=["own"], test_datasets=["ward"])
    evaluate(run)
    assert set(os.listdir(out)) - ownership.own_entries(out, os.listdir(out)) == {"scan.png"}

    table = out / "external" / "ward.csv"
    table.write_text("path,label\n")
    with pytest.raises(InputError, match=r"ward\.csv was not written by cxrprep"):
        evaluate(run)
    assert table.read_text() == "path,label\n"


@pytest.mark.parametrize("form", ["safetensors", "onnx"])
def test_an_export_of_another_release_is_replaced_by_its_own_run_alone(cache, tmp_path, form):
    ensemble, out = Ensemble(trained(cache, tmp_path / "run"), "cpu"), tmp_path / "run" / "export"
    files = export(ensemble, out, [form])
    (out / outputs.EXPORT.marker).unlink()
    card = json.loads(files[-1].read_text())
    files[-1].write_text(json.dumps(card | {"run": "0" * 8}, indent=1))
    assert is_output(out)

    with pytest.raises(InputError, match="holds another model"):
        export(Ensemble(trained(cache, tmp_path / "other", seed=1), "cpu"), out)

    assert export(ensemble, out, [form]) == files
    assert json.loads(files[-1].read_text()) == card


def test_an_export_keeps_a_model_that_the_user_added(cache, tmp_path):
    ensemble, out = Ensemble(trained(cache, tmp_path / "run"), "cpu"), tmp_path / "export"
    export(ensemble, out, ["safetensors"])
    (out / "model.onnx").write_text("mine")

    with pytest.raises(InputError, match=r"model\.onnx was not written by cxrprep"):
        export(ensemble, out)

    assert (out / "model.onnx").read_text() == "mine"


def test_a_preset_takes_its_own_unmarked_folder_and_no_other(cache, tmp_path):
    preset, out = tmp_path / "own.toml", tmp_path / "out"
    preset.write_text('[[rows]]\nname = "plain"\nmodel = "moments-logistic"\n')
    command = ["run", "--preset", preset, "--cache", cache, "--folds", 2, "--out"]
    assert "holds other files" in cxrtrain(*command, tmp_path).stderr

    for more in (["--fold", 0], [], []):
        assert cxrtrain(*command, out, *more).exit_code == 0
        for marker in list(out.rglob("CXRPREP-*")):
            marker.unlink()
        assert is_output(out)


def test_pretraining_replaces_no_weights_of_the_users(cache, tmp_path):
    (tmp_path / "mf.safetensors").write_text("mine")

    result = cxrtrain("pretrain", "--dataset", "own", "--cache", cache, "--out", tmp_path)

    assert "mf.safetensors was not written by cxrprep" in result.stderr
