"""Several runs' results on one test set, each kind on one plot. `drawing` turns them into files."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from cxrprep.train.evaluation.drawing import short
from cxrprep.train.evaluation.figures import draw_estimates, draw_roc
from cxrprep.train.evaluation.measures import BINARY_MEASURES, OVERALL
from cxrprep.train.evaluation.predictions import Predictions
from cxrprep.train.evaluation.summary import Json

_NAME_LENGTH = 48
_SHARES = ("balanced_accuracy", "top1_accuracy", "ovr_accuracy", "f1", "auc")


def roc_curves(figure: Figure, runs: Mapping[str, tuple[Json, Predictions]], label: str = "") -> None:
    """Draw each named run's ROC curve of one class against the rest; by default, of the positive class."""
    label = label or next(iter(runs.values()))[0]["positive_class"]
    curves = [
        (short(name, _NAME_LENGTH), summary["classes"][label]["auc"], predictions, label)
        for name, (summary, predictions) in runs.items()
    ]
    draw_roc(figure, curves, f"{short(label)} against the rest")


def error_bars(figure: Figure, runs: Mapping[str, Json], label: str = "", spread: str = "interval") -> None:
    """Draw each named summary's measures of one class against the rest; by default, of the positive class.

    The ``spread`` is ``interval``, or ``sd`` for the deviation over repeats, as the DSSAE paper reports it.
    """
    label = label or next(iter(runs.values()))["positive_class"]
    series = [(short(name, _NAME_LENGTH), summary["classes"][label]) for name, summary in runs.items()]
    draw_estimates(figure, series, BINARY_MEASURES, f"{short(label)} against the rest", spread)


def overall_error_bars(figure: Figure, runs: Mapping[str, Json]) -> None:
    """Draw each named summary's measures of all classes together, with their intervals."""
    series = [(short(name, _NAME_LENGTH), summary["overall"]) for name, summary in runs.items()]
    draw_estimates(figure, series, {name: OVERALL[name] for name in _SHARES}, "All classes")
