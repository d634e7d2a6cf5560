"""A learner small enough to train in milliseconds. Under torchrun, this file trains it in a given folder."""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

from cxrprep.train.fitting import distributed
from cxrprep.train.learner import Examples, Fold
from cxrprep.train.models.attention import ParallelAttention
from cxrprep.train.models.classifier import Classifier
from cxrprep.train.models.heads import LateHead
from cxrprep.train.networks import loop
from cxrprep.train.networks.network_learner import NetworkLearner


class TinyBackbone(nn.Module):
    input_statistics = None

    def __init__(self):
        super().__init__()
        self.stages = nn.ModuleList(
            nn.Sequential(nn.Conv2d(width, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(0.05))
            for width in (3, 8)
        )


class TinyLearner(NetworkLearner):
    def __init__(self, device="cpu", **changes):
        defaults = {"epochs": 4, "batch_size": 8, "learning_rate": 0.05, "precision": "float32"}
        super().__init__("res50-pa-late", self.Settings(**defaults | changes), torch.device(device))

    def build(self, classes, size):
        return Classifier([TinyBackbone(), TinyBackbone()], LateHead(8, classes, 2), [ParallelAttention(8)])

    def start(self, model):
        self.started = model


def examples(count=48, side=32):
    """Noise in which class c brightens channel c of MF."""
    rng, labels = np.random.default_rng(0), np.arange(count) % 3
    cxr = rng.integers(0, 256, (count, side, side), np.uint8)
    mf = rng.integers(0, 128, (count, 3, side, side), np.uint8)
    mf[np.arange(count), labels] += 100
    return Examples(
        inputs={"cxr": cxr, "mf": mf}, labels=labels, groups=np.arange(count), classes=tuple("abc")
    )


def fold(folder, seed=0, train=range(30), validation=range(30, 39)):
    folder.mkdir(parents=True, exist_ok=True)
    return Fold(train=np.array(train), validation=np.array(validation, np.intp), seed=seed, folder=folder)


def quiet(step):
    pass


def stop_after(done, stage=None):
    def progress(step):
        if step.done > done and stage in (None, step.stage):
            raise KeyboardInterrupt

    return progress


if __name__ == "__main__":
    import contextlib

    out, loop.CHECKPOINT_SECONDS, loop.CHECKPOINT_SPACING = Path(sys.argv[1]), 0, 0
    learner, data = TinyLearner(), examples()
    learner.fit(data, fold(out / "whole"), quiet)
    with contextlib.suppress(KeyboardInterrupt):
        learner.fit(data, fold(out / "broken"), stop_after(9))
    learner.fit(data, fold(out / "broken"), quiet)
    seen = []
    learner = TinyLearner(keep="last", epochs=1)
    learner.fit(data, fold(out / "last", validation=[]), seen.append)
    parameters = torch.nn.utils.parameters_to_vector(p.contiguous() for p in learner.started.parameters())
    torch.save([parameters.detach(), [step.loss for step in seen]], out / f"rank{distributed.rank()}.pt")
