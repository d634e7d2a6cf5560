"""Probabilities for raw files, prepared exactly as the training images were."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cxrprep.manifests.errors import InputError
from cxrprep.train.learner import Step
from cxrprep.train.runs.models import Extract, Models

_BATCH = 128


def predict(
    models: Models,
    paths: Sequence[Path],
    extract: Extract,
    progress: Callable[[Step], None] = lambda step: None,
) -> pd.DataFrame:
    """Return ``path, frame, predicted, p_<class>..., error`` for each picture. One that cannot be read fails alone."""
    classes = models.plan.classes
    pictures = extract(models.recipes, paths)
    rows, scores = [], []
    while batch := list(itertools.islice(pictures, _BATCH)):
        rows += [
            (str(each.path), "" if each.frame is None else str(each.frame), each.error or "")
            for each in batch
        ]
        scores.append(np.full((len(batch), len(classes)), np.nan, dtype=np.float32))
        if good := [place for place, each in enumerate(batch) if not each.error]:
            scores[-1][good] = models([batch[place].arrays for place in good])
        progress(Step(stage="predicted", done=len(rows), total=0))
    if not rows:
        raise InputError(f"There is no image in {', '.join(map(str, paths))}.")
    table, probabilities = pd.DataFrame(rows, columns=["path", "frame", "error"]), np.concatenate(scores)
    errors = table.pop("error")
    return table.assign(
        predicted=np.where(errors == "", np.array(classes)[probabilities.argmax(axis=1)], ""),
        **{f"p_{label}": probabilities[:, c] for c, label in enumerate(classes)},
        error=errors,
    )
