"""The figures of one run on one test set. Each draws on an empty figure, which `drawing` turns into a file."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from sklearn.metrics import roc_curve

from cxrprep.train.evaluation.drawing import GREY, SIZE, line_style, short
from cxrprep.train.evaluation.measures import BINARY_MEASURES
from cxrprep.train.evaluation.predictions import Predictions
from cxrprep.train.evaluation.summary import Json
from cxrprep.train.evaluation.tables import number, span
from cxrprep.train.learner import History

MOST_CURVES = 10

Curve = tuple[str, Json, Predictions, str]
"""A curve's name, the estimate of the area under it, and the predictions and the class that it is of."""

_SPREADS = {"interval": "95% interval", "sd": "standard deviation over repeats"}


def confusion(figure: Figure, summary: Json) -> None:
    """Draw the confusion matrix, shaded by each true class's share."""
    counts, names = np.array(summary["confusion"]), [short(label) for label in summary["classes"]]
    shares = 100 * counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    extra = 0.13 * max(0, len(names) - MOST_CURVES)
    figure.set_size_inches(SIZE[0] + extra, SIZE[1] + extra)
    axes, ticks = figure.subplots(), np.arange(len(names))
    edges = np.arange(len(names) + 1) - 0.5
    cells = axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=100)
    figure.colorbar(cells, label="Share of the true class (%)")
    axes.set_xticks(ticks, names, rotation=0 if max(map(len, names)) * len(names) < 36 else 90)
    axes.set_yticks(ticks, names)
    axes.set(xlabel="Predicted class", ylabel="True class", ylim=edges[[-1, 0]])
    if len(names) <= MOST_CURVES:
        for (row, col), count in np.ndenumerate(counts):
            colour = "white" if shares[row, col] > 55 else "black"
            axes.text(col, row, f"{count:,}", ha="center", va="center", color=colour)


def roc(
    figure: Figure, summary: Json, predictions: Predictions, title: str = "Each class against the rest"
) -> None:
    """Draw the ROC curve of each class against the rest."""
    classes = list(summary["classes"].items())[:MOST_CURVES]
    curves = [(short(label), scores["auc"], predictions, label) for label, scores in classes]
    draw_roc(figure, curves, title)


def draw_roc(figure: Figure, curves: Sequence[Curve], title: str) -> None:
    """Draw the mean ROC curve of each one's replicates, and, if there are few curves, the replicates' range."""
    axes, grid, names = _unit_square(figure), np.linspace(0, 1, 501), []
    for index, (name, auc, predictions, label) in enumerate(curves):
        if auc["value"] is None:
            continue
        rates = (roc_curve(truth, scores) for truth, scores in _replicates(predictions, label))
        each = 100 * np.array([np.interp(grid, false, true) for false, true, _ in rates])
        style = line_style(index)
        axes.plot([0, *100 * grid], [0, *each.mean(axis=0)], markevery=_staggered(index), **style)
        names.append(f"{name}: AUC {number('auc', auc['value'])} ({span('auc', auc['interval'])})")
        if len(each) > 1 and len(curves) <= 4:
            axes.fill_between(
                100 * grid, each.min(axis=0), each.max(axis=0), color=style["color"], alpha=0.15, lw=0
            )
    axes.plot([0, 100], [0, 100], color=GREY, lw=0.7)
    axes.set(xlabel="1 - specificity (%)", ylabel="Sensitivity (%)")
    bands = axes.collections[:1]
    passes = "the folds' models" if curves[0][2].external else "the repeats"
    names += ["Chance", *[f"Shaded: the range of {passes}"] * len(bands)]
    _legend(axes, [*axes.lines, *bands], names, f"{title} (95% interval)")


def precision_recall(figure: Figure, curves: Json) -> None:
    """Draw each class's precision-recall curve against the rest, from a summary's ``precision_recall``."""
    axes, lines, names = _unit_square(figure), [], []
    for index, (label, curve) in enumerate(list(curves.items())[:MOST_CURVES]):
        if (area := curve["average_precision"])["value"] is None:
            continue
        recall, precision = (100 * np.array(curve[name], float) for name in ("recall", "precision"))
        lines += axes.plot(recall, precision, markevery=_staggered(index), **line_style(index))
        axes.plot([0, 100], [100 * curve["prevalence"]] * 2, **line_style(index, marker="", lw=0.5))
        names.append(f"{short(label)}: {number('auc', area['value'])} ({span('auc', area['interval'])})")
    axes.set(xlabel="Recall, or sensitivity (%)", ylabel="Precision, or PPV (%)")
    chance = Line2D([], [], color=GREY, lw=0.5)
    names.append("Level lines: the share of positives, which is chance")
    _legend(axes, [*lines, chance], names, "Average precision (95% interval)")


def class_calibration(figure: Figure, curves: Json, title: str = "") -> None:
    """Draw how often each class is the true one against its score, from a summary's ``class_calibration``."""
    axes, names = _unit_square(figure), []
    for index, (label, curve) in enumerate(list(curves.items())[:MOST_CURVES]):
        _draw_reliability(axes, curve["score"], curve["observed"], curve["predictions"], index)
        names.append(f"{short(label)}: calibration error {number('ece', curve['ece'])}")
    axes.set(xlabel="Score (%)", ylabel="Images that are truly positive (%)")
    _finish_reliability(axes, names, title)


def calibration(figure: Figure, summary: Json) -> None:
    """Draw how often the predicted class is right against its score."""
    axes, curve = _unit_square(figure), summary["calibration"]
    _draw_reliability(axes, curve["confidence"], curve["accuracy"], curve["predictions"], 0)
    axes.set(xlabel="Score of the predicted class (%)", ylabel="Predictions that are right (%)")
    _finish_reliability(axes, ["The model"])


def error_bars(figure: Figure, summary: Json) -> None:
    """Draw the positive class's `BINARY_MEASURES`, with their intervals."""
    label = summary["positive_class"]
    draw_estimates(figure, [(f"{short(label)} against the rest", summary["classes"][label])], BINARY_MEASURES)


def draw_estimates(
    figure: Figure,
    series: Sequence[tuple[str, Json]],
    measures: Mapping[str, str],
    title: str = "",
    spread: str = "interval",
    value_name: str = "Value",
) -> None:
    """Draw a row for each measure, and in it a point and a bar for each of the named estimates."""
    figure.set_size_inches(SIZE[0], max(SIZE[1], 0.8 + len(measures) * (0.14 + 0.09 * len(series))))
    axes, rows, points = figure.subplots(), np.arange(len(measures)), []
    for index, (_, estimates) in enumerate(series):
        value, deviation, bounds = (
            100 * np.array([estimates[name][key] for name in measures], dtype=float)
            for key in ("value", "sd", "interval")
        )
        ends = bounds.T if spread == "interval" else (value - deviation, value + deviation)
        places, style = rows + 0.8 * ((index + 0.5) / len(series) - 0.5), line_style(index, linestyle="none")
        axes.hlines(places, *ends, color=style["color"], lw=1.1)
        points += axes.plot(value, places, **style)
    for row in rows[1::2]:
        axes.axhspan(row - 0.5, row + 0.5, color="#f2f3f5", lw=0, zorder=0)
    axes.set_yticks(rows, list(measures.values()))
    axes.set(xlabel=f"{value_name} and {_SPREADS[spread]} (%)", ylim=(len(rows) - 0.5, -0.5))
    _legend(axes, points, [name for name, _ in series], title)


def training_curves(figure: Figure, histories: Mapping[str, History]) -> None:
    """Draw a panel for each stage's loss and validation AUC, with a line for each fold."""
    panels = dict.fromkeys(
        (point["stage"], key)
        for history in histories.values()
        for point in history
        for key in ("loss", "validation_loss", "validation_auc")
        if key in point
    )
    rows = -(-len(panels) // 3)
    figure.set_size_inches(2 * SIZE[0] / 3 * min(3, len(panels)), 2.6 * rows)
    figure.set_layout_engine("tight")
    for index, (stage, key) in enumerate(panels):
        axes = figure.add_subplot(rows, min(3, len(panels)), index + 1)
        for line, history in enumerate(histories.values()):
            points: Sequence[Any] = [(p["step"], p[key]) for p in history if p["stage"] == stage and key in p]
            axes.plot(
                *np.array(points, dtype=float).reshape(-1, 2).T,
                lw=1,
                markevery=None if len(points) < 20 else _staggered(line),
                **line_style(line),
            )
        axes.set(xlabel="Epoch", ylabel=key.replace("_", " ").capitalize().replace("auc", "AUC"), title=stage)
        axes.locator_params(axis="x", integer=True, nbins=6, min_n_ticks=1)
        lowest, highest = axes.dataLim.intervaly
        if 0 < 100 * lowest < highest:
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter("")
    figure.legend(
        figure.axes[0].lines,
        list(histories),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=min(3, len(panels)) + 1,
    )


def _draw_reliability(axes: Axes, scores: Any, observed: Any, counts: Any, index: int) -> None:
    """Draw a point for each bin that has predictions, with an area that shows how many."""
    held, style = np.array(counts) > 0, line_style(index, markersize=3)
    x, y = 100 * np.array([scores, observed], float)[:, held]
    axes.plot(x, y, **style)
    sizes = 9 + 200 * np.array(counts)[held] / sum(counts)
    axes.scatter(x, y, s=sizes, color=style["color"], marker=style["marker"], lw=0, clip_on=False)


def _finish_reliability(axes: Axes, names: Sequence[str], title: str = "") -> None:
    axes.plot([0, 100], [0, 100], color=GREY, lw=0.7, zorder=0)
    title = f"{title}\nA larger point stands for more images".strip()
    _legend(axes, axes.lines, [*names, "Perfect calibration"], title)


def _replicates(predictions: Predictions, label: str) -> list[tuple[Any, Any]]:
    """Return which images are of a class, and their scores for it, in each replicate that has both kinds."""
    c = predictions.classes.index(label)
    replicates = (predictions.replicate == each for each in np.unique(predictions.replicate))
    stated = (rows & predictions.known[:, c] for rows in replicates)
    pairs = ((predictions.truth[rows, c], predictions.scores[rows, c]) for rows in stated)
    return [(truth, scores) for truth, scores in pairs if truth.any() and not truth.all()]


def _unit_square(figure: Figure) -> Axes:
    """Return square axes for two percentages."""
    figure.set_size_inches(SIZE[1], SIZE[1])
    axes = figure.subplots()
    axes.set(xlim=(-2, 102), ylim=(-2, 102), aspect="equal")
    return axes


def _staggered(index: int) -> tuple[float, float]:
    """Return where a curve's markers go, so that those of curves that overlap do not."""
    return 0.03 + 0.047 * index % 0.2, 0.2


def _legend(axes: Axes, handles: Sequence[Any], names: Sequence[str], title: str = "") -> None:
    """Put a legend under the axes, where it hides nothing however long it is."""
    # A name that starts with an underscore would be dropped, so the names are set afterwards.
    legend = axes.legend(
        list(handles),
        ["-"] * len(names),
        title=title,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=4.5,
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)
