import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests.caches import write_dataset
from tests.train.runs.small import cxrtrain, moments

MAIN = "from cxrprep.cli.train import main; main()"
QUICK = ["run", "--model", "moments-logistic", "--folds", 2]


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    moments(tmp_path / "cxr-cache")
    return tmp_path


def test_fold_jobs_share_a_folder_and_the_last_gathers(here):
    first = json.loads(cxrtrain(*QUICK, "--fold", 1, "--json").stdout)
    folder = here / first["folder"]
    assert (first["waiting"], first["held_out"]["images"]) == ([0], 30)
    assert not (folder / "metrics.json").exists()

    last = cxrtrain(*QUICK, "--fold", 0)

    assert "Data: own (the cache's only dataset" in last.stderr
    assert "beside chance 33.3%" in last.stdout
    assert "What the source alone would score is unknown." in last.stdout
    assert {"config.toml", "predictions.csv", "metrics.json", "report.html"} < {
        p.name for p in folder.iterdir()
    }
    again = cxrtrain("run", "--config", folder / "config.toml")
    assert (again.stdout, "2 of 2 folds are finished" in again.stderr) == (last.stdout, True)
    assert "By fold" in cxrtrain("evaluate", folder).stdout
    assert "do not show whether" in cxrtrain("compare", folder, first["folder"]).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--model", "res50-pavit"], "Did you mean res50-pa-vit"),
        (["run", "--model", "dssae", "--backbone", "resnet18"], "dssae: There is no setting 'backbone'"),
        (["run", "--model", "dssae", "--set", "epochs"], "NAME=VALUE"),
        (["run"], "--features cxr"),
        ([*QUICK, "--fold", 2], "from 0 to 1"),
        ([*QUICK, "--folds", 31], "fewer folds"),
        ([*QUICK, "--hide-lungs"], "--hide-lungs box"),
        ([*QUICK, "--feature", "pmz-0123"], "pmz"),
        ([*QUICK, "--dataset", "nope"], "nope"),
        (["run", "--preset", "pa-vit"], "pa-vit-xray"),
        (["evaluate", "cxr-cache"], "not a run's folder"),
    ],
)
def test_a_mistake_is_one_message_and_writes_nothing(here, arguments, message):
    result = cxrtrain(*arguments)

    assert result.exit_code != 0
    assert message in result.stderr
    assert not (here / "runs").exists()


def test_without_the_extra_cxrtrain_says_how_to_get_it():
    code = f"import sys; sys.modules['torch'] = None; {MAIN}"

    result = subprocess.run([sys.executable, "-c", code, "run"], capture_output=True, text=True)

    assert result.returncode == 1
    assert "pip install 'cxrprep[train]'" in result.stderr
    assert "Traceback" not in result.stderr


def test_under_torchrun_one_process_writes_and_prints(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(16, 32, 32), dtype=np.uint8)
    write_dataset(tmp_path / "cxr-cache", "own", {"label": ["normal", "covid19"] * 8}, {"cxr": images})
    torchrun = "-m torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d"
    torchrun += " --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"
    options = "run --model res50-cxr --backbone resnet18 --weights none --epochs 1 --folds 2 --fold 0 --out run --json"
    command = [sys.executable, *torchrun.split(), "--no-python", sys.executable, "-c", MAIN, *options.split()]

    result = subprocess.run(
        [*command, "--device", "cpu"], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )

    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["devices"] == ["2 x cpu"]
    assert result.stderr.count("Data: own") == 1
    assert len(pd.read_csv(tmp_path / "run/by-fold/0/predictions.csv")) == 8
