"""Small caches, and runs on them that take a fraction of a second."""

import numpy as np
import torch
from click.testing import CliRunner

from cxrprep.cli.train import main
from cxrprep.train.runs.config import make_config
from cxrprep.train.runs.planning import prepare
from cxrprep.train.runs.training import Silent, train_folds
from tests.caches import write_dataset

CLASSES = ("normal", "pneumonia", "covid19")
CPU = torch.device("cpu")
QUICK = {"model": "moments-logistic", "folds": 3}


def moments(
    cache, name="own", patients=30, *, classes=CLASSES, signal=3.0, settings=None, source="table", **columns
):
    """Two images a patient, whose first few moments tell the class."""
    patient = np.arange(2 * patients) // 2
    label = patient % len(classes)
    values = np.random.default_rng(0).normal(size=(len(patient), 16)) + signal * np.eye(16)[label]
    manifest = {"patient_id": [f"{name}-p{i}" for i in patient], "label": np.array(classes)[label]} | columns
    return write_dataset(cache, name, manifest, {"pzm": values.astype(np.float32)}, settings, source=source)


def planned(cache, **options):
    return prepare(make_config(QUICK, options), cache, CPU)


def trained(cache, out, fold=None, **options):
    """The folds alone, without gathering or a report."""
    return train_folds(planned(cache, **options), out, fold, Silent())


def cxrtrain(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
