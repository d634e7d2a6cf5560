"""The GPU's fast paths against plain PyTorch."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from cxrprep.manifests.errors import CxrError
from cxrprep.train.networks import images
from cxrprep.train.networks.network_learner import NetworkLearner
from cxrprep.train.networks.settings import NetworkSettings
from tests.train.networks.tiny import TinyLearner, examples, fold, quiet, stop_after

pytestmark = pytest.mark.usefixtures("gpu")
DATA = examples()


def test_a_graph_on_two_streams_takes_the_steps_of_plain_pytorch(tmp_path):
    moves = {}
    for path, rate in (("never", 1e-12), ("never", 1e-5), ("graph", 1e-5)):
        settings = NetworkSettings(
            backbone="resnet18",
            weights="none",
            cross_blocks=1,
            epochs=1,
            batch_size=16,
            precision="float32",
            compile=path,
            learning_rate=rate,
        )
        learner = NetworkLearner("res50-pa-vit", settings, torch.device("cuda"))
        folder = tmp_path / f"{path}-{rate}"
        history = learner.fit(DATA, fold(folder, train=range(48), validation=[]), quiet)
        assert history[-1]["path"].endswith("second stream") == (path == "graph")
        parameters = learner.load(folder).module.parameters()
        moves[path, rate] = torch.cat([parameter.detach().flatten() for parameter in parameters])

    start, plain, graphed = moves.values()
    assert (graphed - plain).norm() < 0.2 * (plain - start).norm()


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_a_streamed_and_interrupted_fold_learns(
    tmp_path, monkeypatch, checkpoint_every_epoch, precision, optimizer
):
    monkeypatch.setattr(images, "image_budget", lambda device: 0)
    learner = TinyLearner("cuda", epochs=10, precision=precision, optimizer=optimizer, keep="last")
    job, rows = fold(tmp_path, validation=[]), np.arange(30, 48)
    with pytest.raises(KeyboardInterrupt):
        learner.fit(DATA, job, stop_after(20))

    learner.fit(DATA, job, quiet)

    predictor = learner.load(tmp_path)
    assert (predictor(DATA.inputs, rows).argmax(axis=1) == DATA.labels[rows]).all()
    assert predictor.explain(DATA.inputs, rows, 1)["sum"].shape == (18, 32, 32)
    # Warm-up calls before the capture, and the lost epoch, leave no trace.
    assert load_file(tmp_path / "model.safetensors")["model.backbones.0.stages.0.1.num_batches_tracked"] == 40


def test_a_full_gpu_says_what_to_lower(tmp_path):
    class Greedy(TinyLearner):
        def start(self, model):
            torch.empty(2**42, dtype=torch.uint8, device="cuda")

    with pytest.raises(CxrError, match="out of memory on cuda"):
        Greedy("cuda").fit(DATA, fold(tmp_path), quiet)
