"""Raw files as the inputs of an exported model. Needs neither the run nor torch."""

import json
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrprep.cache import Recipe
from cxrprep.manifests.arguments import PathLike, one_or_many
from cxrprep.manifests.errors import InputError, UnreadableImageError
from cxrprep.pipeline.features import Features
from cxrprep.pipeline.inputs.from_files import features_from_files


def model_inputs(
    card: PathLike,
    paths: PathLike | Iterable[PathLike],
    *,
    features: Features = (),
    note: Callable[[str], None] = warnings.warn,
) -> tuple[dict[str, NDArray[Any]], pd.DataFrame]:
    """Prepare raw files for an exported model, as its training images were prepared.

    Parameters
    ----------
    card : path-like
        The ``model.json`` that `export` wrote.
    paths : path-like or iterable of path-like
        Image files, and folders of them. All of their features are held in memory.
    features : str, callable or list of them, optional
        The code of any feature of your own, itself or as ``FILE.py:NAME``. It must be what the cache was built with.
    note : callable, optional
        Is told what the user must know about the reading. By default, that is a warning.

    Returns
    -------
    inputs : dict of str to ndarray
        Each input of ``model.onnx`` by name, with a row for each picture.
    pictures : DataFrame
        The ``path`` and ``frame`` of each row.

    Raises
    ------
    InputError
        If ``card`` is not an export's, or there is no image.
    UnreadableImageError
        If a file cannot be read.

    Examples
    --------
    >>> import cxrprep
    >>> files = cxrprep.export("runs/demo", formats="safetensors")
    >>> inputs, pictures = model_inputs("runs/demo/export/model.json", "chest.dcm")
    >>> inputs["pzm"].shape, pictures["path"].tolist()
    ((1, 400), ['chest.dcm'])
    """
    try:
        recipes = [Recipe.from_json(each) for each in json.loads(Path(card).read_bytes())["inputs"]]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{card} cannot be read as the model.json of an export: {error}") from error
    names, pictures = one_or_many(paths), []
    for picture in features_from_files(recipes, [Path(name) for name in names], features=features, note=note):
        if picture.error:
            raise UnreadableImageError(f"{picture.path}: {picture.error}")
        pictures.append(picture)
    if not pictures:
        raise InputError(f"There is no image in {', '.join(names) or 'an empty list'}.")
    inputs = {r.feature: np.stack([each.arrays[r.feature] for each in pictures]) for r in recipes}
    rows = [(str(each.path), "" if each.frame is None else str(each.frame)) for each in pictures]
    return inputs, pd.DataFrame(rows, columns=["path", "frame"])
