"""A run for use from Python: it predicts from arrays, and shows itself in a notebook."""

import contextlib
import html
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cxrprep.train.inference.arrays import checked_inputs
from cxrprep.train.inference.ensemble import Ensemble
from cxrprep.train.runs.folder import METRICS, Run
from cxrprep.train.runs.own_models import Code
from cxrprep.train.runs.text import as_text


@dataclass(frozen=True, repr=False)
class LoadedRun(Run):
    """A `Run` that predicts. Its weights are read at the first prediction, and then kept.

    Examples
    --------
    >>> load_run("runs/demo")
    <Run runs/demo: moments-logistic on demo, 2 of 2 folds trained>
    """

    _ensembles: dict[tuple[str, int | None], Ensemble] = field(
        default_factory=dict, init=False, compare=False
    )

    def predict(
        self, inputs: Mapping[str, ArrayLike], *, fold: int | None = None, device: str = "auto"
    ) -> NDArray[np.float32]:
        """Return each class's probability, by the final model if there is one, or else the mean of the members'.

        Parameters
        ----------
        inputs : mapping of str to array
            Each feature that the model reads, with the type and shape that it has in the cache, one row an image.
        fold : int, optional
            Use this fold's model alone, from 0.
        device : {"auto", "cpu", "cuda"}
            Where the model runs.

        Returns
        -------
        (images, classes) array of float32
            The columns are in the order of ``plan.classes``.

        Raises
        ------
        InputError
            If the run is unfinished, or a feature is missing or has another type, shape or range.

        Examples
        --------
        >>> from cxrprep.cache import open_dataset
        >>> data = open_dataset("cxr-cache", "demo")
        >>> load_run("runs/demo").predict({"pzm": data["pzm"][:8]}).shape
        (8, 3)
        """
        if (device, fold) not in self._ensembles:
            self._ensembles[device, fold] = Ensemble(self, device, fold)
        ensemble = self._ensembles[device, fold]
        arrays = checked_inputs(inputs, ensemble.recipes)
        rows = np.arange(len(next(iter(arrays.values()))))
        if not len(rows):
            return np.empty((0, len(self.plan.classes)), np.float32)
        return ensemble.of_rows(arrays, rows)

    def _repr_html_(self) -> str:
        """Show what the run is, and its scores if they have been written."""
        kind = "Findings" if self.plan.config.multi_label else "Classes"
        lines = [repr(self), f"{kind}: {', '.join(self.plan.classes)}"]
        with contextlib.suppress(OSError, ValueError, KeyError):
            lines += ["", as_text(json.loads((self.path / METRICS).read_bytes()))]
        text = html.escape("\n".join(lines))
        return f'<pre style="white-space: pre-wrap">{text}</pre>'


def load_run(path: str | os.PathLike[str], model: Code | None = None) -> LoadedRun:
    """Open a run, finished or not. It needs no cache, and runs no code from the folder.

    Parameters
    ----------
    path : path-like
        The folder that ``cxrtrain run`` printed.
    model : str or callable, optional
        For a run of your own model, that function or class again, or its ``file.py:name``. Predicting needs it.

    Returns
    -------
    LoadedRun
        A `Run` with `LoadedRun.predict`.

    Raises
    ------
    InputError
        If the folder holds no run, or one of another format, or ``model`` is not what it was trained with.

    Examples
    --------
    >>> load_run("runs/demo").plan.classes
    ('normal', 'pneumonia', 'covid19')
    """
    return LoadedRun.open(path, model)
