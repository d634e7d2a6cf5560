"""What can be told from outside the lungs, class by class."""

from dataclasses import replace

from cxrprep.train.evaluation.bootstrap import RESAMPLES, resample
from cxrprep.train.evaluation.classes import positive_class
from cxrprep.train.evaluation.intervals import Json, estimate
from cxrprep.train.evaluation.predictions import Predictions
from cxrprep.train.evaluation.tables import Table, number, span

OUTSIDE = "outside"
"""The shortcut that sees thumbnails with the lungs blanked."""
GRID = 16
"""Their side."""
TELLING = 0.7
"""The AUC from which a class is said to be told, if its whole interval is above chance."""

_SEEN = f"{GRID} x {GRID} thumbnails with the lungs blanked"
_REMEDY = "Build and run with --robust, which shows it only the lungs, and test on another hospital's films."
_ROBUST = (
    "--robust hides all that from the model, but films that differ outside the lungs may differ inside them too. "
    "Test on another hospital's films."
)


def summarise_outside(predictions: Predictions, resamples: int = RESAMPLES) -> Json | None:
    """Return the ``auc`` of each class against the rest from outside the lungs, or None if that was not checked."""
    if predictions.outside is None:
        return None
    auc = resample(replace(predictions, scores=predictions.outside, shortcuts={}), resamples)["class_auc"]
    return {label: {"auc": estimate(auc.of_class(c))} for c, label in enumerate(predictions.classes)}


def outside_table(outside: Json) -> Table:
    """Return each class's AUC with its interval."""
    rows = [
        [label, number("auc", each["auc"]["value"]), span("auc", each["auc"]["interval"])]
        for label, each in outside.items()
    ]
    return Table(f"From outside the lungs: {_SEEN}", ["Class", "AUC", "95% interval"], rows)


def is_telling(auc: Json) -> bool:
    """Tell whether an AUC reaches `TELLING`, with its whole interval above chance."""
    return bool((auc["value"] or 0) >= TELLING and (auc["interval"][0] or 0) > 0.5)


def outside_warning(outside: Json | None, *, robust: bool = False, multi_label: bool = False) -> str:
    """Return which classes can be told from outside the lungs and what to do, or nothing if none clearly can."""
    aucs = {label: each["auc"] for label, each in (outside or {}).items()}
    if len(aucs) == 2 and not multi_label:  # Each mirrors the other.
        aucs = {label: aucs[label] for label in [positive_class(tuple(aucs))]}
    told = [label for label, auc in aucs.items() if is_telling(auc)]
    if not told:
        return ""
    first, *others = (
        ("COVID-19" if label == "covid19" else label, f"{aucs[label]['value']:.2f}")
        for label in sorted(told, key=lambda label: -aucs[label]["value"])
    )
    figures = ", ".join([" an AUC of ".join(first), *map(" ".join, others)])
    advice = _ROBUST if robust else f"A model can score without seeing the disease. {_REMEDY}"
    subject = "Findings" if multi_label else "The class"
    return f"{subject} can be told from outside the lungs: {_SEEN} give {figures}. {advice}"
