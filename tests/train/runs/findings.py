"""Caches of findings, and a model that learns them in milliseconds."""

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from cxrprep.train.fitting.module_predictor import ModulePredictor
from cxrprep.train.learner import WEIGHTS, Learner
from tests.caches import write_dataset

SHARES = {"edema": 0.4, "pleural_effusion": 0.25, "hernia": 0.1}


class MeanDifference(Learner):
    """Scores each finding along the line from the mean of the images without it to that of those with it."""

    features = ("pzm",)

    def check_multi_label(self):
        pass

    def fit(self, examples, fold, progress):
        values, targets = examples.inputs["pzm"][fold.train], examples.targets[fold.train]
        present, absent = (
            (side.T @ values) / side.sum(axis=0).clip(min=1)[:, None] for side in (targets == 1, targets == 0)
        )
        weight, bias = present - absent, (absent**2 - present**2).sum(axis=1) / 2
        save_file({"0.weight": torch.tensor(weight), "0.bias": torch.tensor(bias)}, fold.folder / WEIGHTS)

    def load(self, folder):
        state = load_file(folder / WEIGHTS)
        module = torch.nn.Sequential(torch.nn.Linear(*state["0.weight"].shape[::-1]), torch.nn.Sigmoid())
        module.load_state_dict(state)
        return ModulePredictor(module, "pzm")


def findings(cache, name="own", patients=100, *, shares=SHARES, films=2, pictures=False, **columns):
    """Finding i raises moment i, or brightens quarter i. A tenth of the labels are uncertain, and a tenth unstated."""
    rng, patient = np.random.default_rng(0), np.arange(films * patients) // films
    present = (rng.random((patients, len(shares))) < list(shares.values()))[patient]
    draws = rng.random(present.shape)
    cells = np.select([draws < 0.1, draws < 0.2, present], ["-1", "", "1"], "0")
    manifest = {"patient_id": [f"{name}-p{i}" for i in patient], **dict(zip(shares, cells.T, strict=True))}
    values = rng.normal(size=(len(patient), 16)) + 2 * present @ np.eye(16)[: len(shares)]
    arrays = {"pzm": values.astype(np.float32)}
    if pictures:
        quarters = (
            (present @ np.eye(4)[: len(shares)]).reshape(-1, 2, 2).repeat(16, axis=1).repeat(16, axis=2)
        )
        arrays = {"cxr": (rng.integers(128, size=quarters.shape) + 100 * quarters).astype(np.uint8)}
    return write_dataset(cache, name, manifest | columns, arrays)
