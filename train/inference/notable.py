"""Chooses the images of a run that are most worth explaining."""

import numpy as np
from numpy.typing import NDArray

from cxrprep.manifests.sampling import in_turn
from cxrprep.train.evaluation.predictions import Predictions


def notable_images(predictions: Predictions, count: int, *, right: bool) -> list[int]:
    """Return up to ``count`` rows of the first repeat that the model is surest of, and is ``right`` about or not.

    The true classes take turns, and no patient appears twice.
    """
    correct = predictions.predicted == predictions.labels
    places = np.flatnonzero((predictions.repeat == 0) & (correct == right))
    surest_first = np.argsort(-predictions.scores[places].max(axis=1), kind="stable")
    return _first_of(predictions, places[surest_first], count)


def notable_of_finding(predictions: Predictions, finding: str, count: int, *, present: bool) -> list[int]:
    """Return up to ``count`` rows of the first repeat that score highest for a finding, and have it or do not."""
    c = predictions.classes.index(finding)
    places = np.flatnonzero((predictions.repeat == 0) & (predictions.labels[:, c] == present))
    places = _one_a_patient(predictions, places[np.argsort(-predictions.scores[places, c], kind="stable")])
    return predictions.rows[places[:count]].tolist()


def typical_images(predictions: Predictions, count: int) -> list[int]:
    """Return up to ``count`` rows at random, whatever their scores, but otherwise as `notable_images` does."""
    return _first_of(predictions, np.random.default_rng(0).permutation(len(predictions.rows)), count)


def _first_of(predictions: Predictions, places: NDArray[np.intp], count: int) -> list[int]:
    places = _one_a_patient(predictions, places)
    return predictions.rows[places[in_turn(predictions.strata[places].tolist())[:count]]].tolist()


def _one_a_patient(predictions: Predictions, places: NDArray[np.intp]) -> NDArray[np.intp]:
    return places[np.sort(np.unique(predictions.groups[places], return_index=True)[1])]
