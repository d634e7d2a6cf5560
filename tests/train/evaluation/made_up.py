"""Predictions with known structure."""

import numpy as np

from cxrprep.train.evaluation.predictions import Predictions

CLASSES = ("normal", "pneumonia", "covid19", "other")


def made_up(images=300, classes=3, *, repeats=1, folds=5, films=3, skill=1.5, digits=7, seed=0, **changes):
    """Sigmoid scores of patients with ``films`` images each. Few ``digits`` make ties."""
    rng = np.random.default_rng(seed)
    rows = np.tile(np.arange(images), repeats)
    patients = rows // films
    labels = patients % classes
    logits = rng.normal(size=(len(rows), classes)) + skill * (labels[:, None] == np.arange(classes)) - 0.7
    fields = {
        "classes": CLASSES[:classes],
        "labels": labels,
        "scores": (1 / (1 + np.exp(-logits))).round(digits).astype(np.float32),
        "rows": rows,
        "groups": patients,
        "sources": np.array(["north", "south"])[patients // classes % 2],
        "repeat": np.repeat(np.arange(repeats), images),
        "fold": patients // classes % folds,
    }
    return Predictions(**fields | changes)
