"""What is done with a trained run: the functions behind ``cxrtrain predict``, ``explain`` and ``export``."""

import functools
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from cxrprep.cache.recipes import LUNGS_FEATURE
from cxrprep.manifests.arguments import PathLike, one_or_many
from cxrprep.manifests.settings import require_choice, require_whole
from cxrprep.pipeline.features import Features
from cxrprep.train.evaluation.thresholds import Target
from cxrprep.train.inference import prediction
from cxrprep.train.inference.adjustments import Adjustments
from cxrprep.train.inference.ensemble import Ensemble, Extract
from cxrprep.train.learner import Step
from cxrprep.train.runs.folder import Run, reopened
from cxrprep.train.runs.own_models import Code

Note = Callable[[str], None]

_FORMATS = ("safetensors", "onnx")
_MOST_CASES = 1_000_000


def predict(
    run: Run | PathLike,
    paths: PathLike | Iterable[PathLike],
    *,
    model: Code | None = None,
    specificity: float | None = None,
    sensitivity: float | None = None,
    recalibrate: bool = False,
    fold: int | None = None,
    device: str = "auto",
    features: Features = (),
    note: Note = warnings.warn,
    progress: Callable[[Step], None] = lambda step: None,
) -> pd.DataFrame:
    """Give each class's probability for raw images, prepared as the run's training images were.

    Parameters
    ----------
    run : Run or path-like
        A finished run, or its folder. The cache is not needed.
    paths : path-like or iterable of path-like
        Image files, and folders of them.
    model : str or callable, optional
        For a run of your own model, that function or class again, or its ``file.py:name``.
    specificity, sensitivity : float, optional
        Also call each class positive or not, at the threshold that reaches this on the run's held-out images.
    recalibrate : bool
        Recalibrate the probabilities, as learnt from the same images.
    fold : int, optional
        Use this fold's members alone.
    device : {"auto", "cpu", "cuda"}
        Where the model runs.
    features : str, callable or list of them, optional
        The code of any feature of your own, itself or as ``FILE.py:NAME``. It must be what the cache was built with.
    note : callable, optional
        Is told what the user must know about the results. By default, that is a warning.
    progress : callable, optional
        Is called with a `Step` after each batch.

    Returns
    -------
    DataFrame
        ``path, frame, predicted, p_<class>..., frontal_chest, error`` for each picture, with
        ``positive_<class>...`` if there are thresholds. ``frontal_chest`` is the lung segmenter's judgement.
        A file that cannot be read has its reason in ``error``, and no probabilities.

    Raises
    ------
    InputError
        If the run is unfinished, or there is no image.

    Examples
    --------
    >>> predict("runs/demo", ["chest.dcm"]).columns.tolist()
    ['path', 'frame', 'predicted', 'p_normal', 'p_pneumonia', 'p_covid19', 'frontal_chest', 'error']
    """
    from cxrprep.pipeline.extract import Extractor  # Export needs no reader.

    target = Target.from_options(specificity, sensitivity)
    ensemble = _load(run, model, device, fold)
    adjustments = _adjustments(ensemble, target, recalibrate, note)
    files = [Path(path) for path in one_or_many(paths)]
    # Read as the model's inputs are, so that no file is decoded twice.
    lungs = Extractor.of(LUNGS_FEATURE, ensemble.recipes[0].settings).recipe()
    extract = _raw_features(ensemble, features, note)
    table = prediction.predict(ensemble, files, extract, lungs, progress, adjustments)
    if sentence := prediction.not_frontal_note(ensemble, table):
        note(sentence)
    return table


def explain(
    run: Run | PathLike,
    images: PathLike | Iterable[PathLike] = (),
    *,
    model: Code | None = None,
    label: str = "",
    count: int = 6,
    out: PathLike | None = None,
    fold: int | None = None,
    cache: PathLike | None = None,
    device: str = "auto",
    features: Features = (),
    note: Note = warnings.warn,
) -> pd.DataFrame:
    """Draw each branch's Grad-CAM over some images.

    Parameters
    ----------
    run : Run or path-like
        A finished run of a network, or its folder.
    images : path-like or iterable of path-like, optional
        Ids of the run's own images, raw files and folders. The default is the surest right and wrong cases.
    model : str or callable, optional
        For a run of your own model, that function or class again, or its ``file.py:name``.
    label : str, optional
        The class to explain, as ``--class`` gives it. The default is the predicted one.
    count : int
        How many right cases, and how many wrong ones, if no image is given.
    out : path-like, optional
        The folder for the pictures. The default is ``RUN/explain``.
    fold : int, optional
        Use this fold's members alone.
    cache : path-like, optional
        Where the run's own images are, if the cache has moved.
    device : {"auto", "cpu", "cuda"}
        Where the model runs.
    features : str, callable or list of them, optional
        The code of any feature of your own, itself or as ``FILE.py:NAME``. It must be what the cache was built with.
    note : callable, optional
        Is told what the user must know about the reading and the maps. By default, that is a warning.

    Returns
    -------
    DataFrame
        For each image, the ``picture`` that was written and its ``caption``, or else the ``error`` in reading it.
        Beside each picture is an ``.npz`` of its maps.

    Raises
    ------
    InputError
        If the model has no Grad-CAM, or an image is neither a file nor an id.

    Examples
    --------
    >>> explain("runs/demo", "chest.dcm")
    Traceback (most recent call last):
    cxrprep.manifests.errors.InputError: Grad-CAM needs ...
    """
    from cxrprep.train.inference import explanation, overlays  # Prediction needs no matplotlib.

    require_whole("--count", count, 1, _MOST_CASES)
    ensemble = _load(run, model, device, fold)
    folder, extract = Path(out or ensemble.run.path / "explain"), _raw_features(ensemble, features, note)
    cases = explanation.explain(
        ensemble, one_or_many(images), extract, Path(cache) if cache else None, label, count
    )
    rows, too_coarse = [], ""
    for number, case in enumerate(cases):
        if isinstance(case, explanation.Case):
            rows.append((str(overlays.save_case(case, folder, number)), case.caption, ""))
            too_coarse = case.too_coarse
        else:
            rows.append(("", "", str(case)))
    if too_coarse:
        note(too_coarse)
    return pd.DataFrame(rows, columns=["picture", "caption", "error"])


def export(
    run: Run | PathLike,
    *,
    model: Code | None = None,
    formats: str | Iterable[str] = _FORMATS,
    out: PathLike | None = None,
    specificity: float | None = None,
    sensitivity: float | None = None,
    recalibrate: bool = False,
    fold: int | None = None,
    note: Note = warnings.warn,
) -> list[Path]:
    """Write a run's model as safetensors and as ONNX, with a card that describes it.

    Parameters
    ----------
    run : Run or path-like
        A finished run, or its folder.
    model : str or callable, optional
        For a run of your own model, that function or class again, or its ``file.py:name``.
    formats : {"safetensors", "onnx"} or iterable of them
        What to write.
    out : path-like, optional
        The folder to write. The default is ``RUN/export``.
    specificity, sensitivity : float, optional
        Give the graph a second output, ``positive``, with the thresholds that `predict` would use.
    recalibrate : bool
        Make the graph's ``probabilities`` the recalibrated ones of `predict`.
    fold : int, optional
        Export this fold's members alone.
    note : callable, optional
        Is told what the user must know about thresholds and recalibration. By default, that is a warning.

    Returns
    -------
    list of Path
        The files, with ``model.json`` last.

    Raises
    ------
    InputError
        If the run is unfinished, or ``out`` holds something else.

    Examples
    --------
    >>> [path.name for path in export("runs/demo", formats="safetensors")]
    ['run-0-fold-0.safetensors', 'run-0-fold-1.safetensors', 'model.json']
    """
    from cxrprep.train.inference import export as exporting  # Prediction needs no onnx.

    target, formats = Target.from_options(specificity, sensitivity), one_or_many(formats)
    for each in formats:
        require_choice("--format", each, _FORMATS)
    ensemble = _load(run, model, "cpu", fold)
    adjustments = _adjustments(ensemble, target, recalibrate, note)
    return exporting.export(ensemble, Path(out or ensemble.run.path / "export"), formats, adjustments)


def _load(run: Run | PathLike, model: Code | None, device: str, fold: int | None) -> Ensemble:
    return Ensemble(reopened(run, model), device, fold)


def _adjustments(ensemble: Ensemble, target: Target | None, recalibrate: bool, note: Note) -> Adjustments:
    adjustments = Adjustments.learn(ensemble.run, ensemble.fold, target, recalibrate)
    for sentence in adjustments.notes:
        note(sentence)
    return adjustments


def _raw_features(ensemble: Ensemble, features: Features, note: Note) -> Extract:
    from cxrprep.pipeline.inputs.from_files import features_from_files  # Export needs no reader.

    return functools.partial(features_from_files, features=features, images=ensemble.plan.images, note=note)
