"""The scores, on an external test set, of what ``predict`` and ``export`` use: the ensemble, or the final model."""

from dataclasses import replace

from cxrprep.train.evaluation.finding_summary import summary_of
from cxrprep.train.evaluation.predictions import Predictions
from cxrprep.train.evaluation.summary import Json
from cxrprep.train.evaluation.tables import number, span
from cxrprep.train.runs.folder import Run
from cxrprep.train.runs.plan import FINAL
from cxrprep.train.runs.predictions import predictions_table
from cxrprep.train.runs.writing import write_table

_SAID = {
    "top1_accuracy": ("top-1 accuracy", "%"),
    "balanced_accuracy": ("balanced accuracy", "%"),
    "auc": ("AUC", ""),
    "average_precision": ("average precision", ""),
}


def shipped_predictions(run: Run, members: Predictions) -> Predictions:
    """Return one row for each image of an external set, given every member's rows."""
    first = members.take(members.member == 0)
    rows = first.rows
    if run.finished(FINAL):
        scores = run.scores(FINAL)["scores"][rows - run.plan.roles.shape[2]]
    else:
        scores = members.scores.reshape(-1, len(rows), len(members.classes)).mean(axis=0)
    return replace(first, scores=scores, shortcuts={})


def evaluate_shipped(run: Run, name: str, members: Predictions) -> Json:
    """Write ``ensemble/NAME.csv``, and return its measures, with which ``model`` they are of."""
    predictions = shipped_predictions(run, members)
    table = predictions_table(run.plan, predictions).drop(columns=["run", "fold"])
    write_table(run.path / "ensemble" / f"{name}.csv", table)
    summary = summary_of(predictions)
    model = "the final model" if run.finished(FINAL) else "the ensemble of the folds' models"
    return {"model": model} | {
        key: summary[key] for key in ("overall", "classes", "confusion", "calibration") if key in summary
    }


def shipped_remarks(metrics: Json) -> list[str]:
    """Return a sentence on each external set's `evaluate_shipped`."""
    remarks = []
    for name, summary in metrics["external"].items():
        shipped = summary.get("ensemble")
        if shipped and shipped["overall"][summary["headline"]]["value"] is not None:
            scores = "; ".join(
                f"{shown} {number(measure, each['value'])}{unit} (95% interval {span(measure, each['interval'])})"
                for measure, (shown, unit) in _SAID.items()
                if measure in shipped["overall"]
                and (each := shipped["overall"][measure])["value"] is not None
            )
            remarks.append(f"On {name}, {shipped['model']}, which predict and export use, has {scores}.")
    return remarks
