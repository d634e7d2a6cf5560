import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from click.testing import CliRunner

from cxrprep.cli.train import main
from cxrprep.train import checking
from cxrprep.train.dssae import precision
from cxrprep.train.fitting import hardware
from tests.train.fitting.test_device import old_driver  # noqa: F401

SMALL = ["check", "--model=decovnet", "--input-size=32", "--batch-size=4"]


@pytest.fixture(autouse=True)
def _briefly(monkeypatch):
    monkeypatch.setattr(checking, "TIMED_SECONDS", 0)
    monkeypatch.setattr(checking, "AUTOENCODER_ROWS", {"cpu": 16, "cuda": 16})
    monkeypatch.setattr(precision, "HALF_PRECISION_ROWS", 0)
    monkeypatch.setattr(hardware, "gc", SimpleNamespace(collect=lambda: 0))


def test_it_needs_no_library_of_the_cache_or_the_pipeline(tmp_path):
    program = f"""
import sys
sys.modules.update(dict.fromkeys(["dask", "distributed", "zarr", "h5py", "pydicom", "imagecodecs", "pyfftw"]))
from cxrprep.cli.train import main
from cxrprep.train import checking
checking.TIMED_SECONDS = 0
main({[*SMALL, "--device=cpu", "--json"]})
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True, cwd=tmp_path)

    result = json.loads(ran.stdout)
    ours, plain = result["paths"][-2:]
    assert result["passed"]
    assert (result["found"]["device"], result["found"]["torch"]) == ("cpu", torch.__version__)
    assert ours["speed_up"] == pytest.approx(ours["images_per_second"] / plain["images_per_second"], abs=0.01)
    assert not list(tmp_path.iterdir())


def test_each_failing_path_of_a_gpu_is_named_and_the_rest_are_timed(gpu, monkeypatch):
    def no_compiler(*args, **kwargs):
        raise RuntimeError("no C compiler")

    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: None)
    monkeypatch.setattr(torch, "compile", no_compiler)

    ran = CliRunner().invoke(main, [*SMALL, "--json"])

    rows = json.loads(ran.stdout)["paths"]
    assert ran.exit_code == 1
    assert [row["path"] for row in rows if not row["passed"]] == [
        "+ CUDA graph",
        "+ torch.compile",
        "+ CUDA graph",
    ]
    assert [row["problem"] for row in rows if "compile" in row["path"]] == ["RuntimeError: no C compiler"]
    assert all(row["images_per_second"] > 0 for row in rows if row["passed"])
    assert "+ float16" in [row["path"] for row in rows]


@pytest.mark.usefixtures("old_driver")
def test_a_gpu_that_cannot_be_used_fails_the_check_and_the_cpu_is_tried():
    ran = CliRunner().invoke(main, SMALL)

    assert ran.exit_code == 1
    assert "Tesla V100-SXM2-16GB with driver 535.104.05" in ran.stdout
    assert "plain PyTorch" in ran.stdout
    assert "FAILED" not in ran.stdout
    assert "only the CPU was tried" in ran.stderr


@pytest.mark.parametrize(
    ("option", "message"), [("--model=dssae", "needs a network"), ("--batch-size=1", "batch_size must be")]
)
def test_a_wrong_option_is_one_message(option, message):
    ran = CliRunner().invoke(main, ["check", option])

    assert ran.exit_code == 1
    assert message in ran.stderr
