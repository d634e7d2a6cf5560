"""Which figures a test set of findings has. Curves are drawn a few findings at a time, so that they can be read."""

import math
from collections.abc import Sequence

import numpy as np

from cxrprep.train.evaluation import figures
from cxrprep.train.evaluation.drawing import Plot, short
from cxrprep.train.evaluation.finding_summary import scored_findings
from cxrprep.train.evaluation.intervals import Json
from cxrprep.train.evaluation.operating import AT_THRESHOLD
from cxrprep.train.evaluation.predictions import Predictions
from cxrprep.train.evaluation.summary import SHORTCUTS
from cxrprep.train.evaluation.thresholds import Target

_CURVES = 7
"""In one figure: as many as there are colours."""


def finding_plots(summary: Json, predictions: Predictions) -> list[Plot]:
    """Return the figures of the findings that are scored."""
    if not (findings := scored_findings(summary)):
        return []
    series = [("The model", {name: each["auc"] for name, each in findings.items()})]
    series += [
        (
            SHORTCUTS[guess].capitalize(),
            {name: each["baselines"][guess]["auc"] for name, each in findings.items()},
        )
        for guess in filter(None, [summary["strongest_shortcut"]])
    ]
    beside = ", beside the shortcut with the best mean" * (len(series) > 1)
    plots = [auc_plot("auc", f"AUC of each finding{beside}, with 95% intervals.", series)]
    if points := summary.get("thresholds"):
        title = f"At thresholds for {Target(**points['target'])}"
        series = [
            (AT_THRESHOLD[measure], {name: points["classes"][name][measure] for name in findings})
            for measure in ("sensitivity", "specificity")
        ]
        arguments = (series, {name: short(name) for name in findings}, title)
        plots.append(
            Plot(
                "thresholds", f"{title}, chosen on {points['learnt_on']}.", figures.draw_estimates, arguments
            )
        )
    for column, subgroups in summary.get("subgroups", {}).items():
        series = [
            (name, {finding: group["classes"][finding]["auc"] for finding in findings})
            for name, group in subgroups["groups"].items()
        ]
        plots.append(
            auc_plot(f"by {column}", f"AUC of each finding by {column}, with 95% intervals.", series)
        )
    for some in np.array_split(np.array(list(findings), object), math.ceil(len(findings) / _CURVES)):
        plots += _curves(summary, predictions, some.tolist())
    return plots


def auc_plot(name: str, caption: str, series: Sequence[tuple[str, Json]]) -> Plot:
    """Return a figure with a row for each finding, given each series' name and its AUC of every finding."""
    rows = {finding: short(finding) for finding in series[0][1]}
    named = [(short(title, 48), aucs) for title, aucs in series]
    return Plot(name, caption, figures.draw_estimates, (named, rows, "", "interval", "AUC"))


def _curves(summary: Json, predictions: Predictions, findings: list[str]) -> list[Plot]:
    def own(table: Json) -> Json:
        return {name: table[name] for name in findings}

    roc = ({"classes": own(summary["classes"])}, predictions, "Each finding")
    plots = [
        Plot("roc", "ROC curves.", figures.roc, roc),
        Plot(
            "precision recall",
            "Precision-recall curves.",
            figures.precision_recall,
            (own(summary["precision_recall"]),),
        ),
        Plot("calibration", "Calibration.", figures.class_calibration, (own(summary["class_calibration"]),)),
    ]
    if effect := summary.get("recalibration"):
        caption = f"Calibration, after a recalibration learnt on {effect['learnt_on']}."
        plots.append(
            Plot(
                "recalibration",
                caption,
                figures.class_calibration,
                (own(effect["class_calibration"]), "Recalibrated"),
            )
        )
    return plots
