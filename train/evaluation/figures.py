"""The report's figures, as SVG. Labels are drawn as they are written, never as formulas."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from cxrprep.train.evaluation.measures import Values
from cxrprep.train.evaluation.predictions import Predictions
from cxrprep.train.evaluation.summary import SEVEN, Json
from cxrprep.train.evaluation.tables import number
from cxrprep.train.learner import History

SIZE = (4.9, 3.7)
"""Inches. Two fit side by side on the page."""
MOST_CURVES = 10
_GREY = "#8a94a3"
_STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "cxrprep",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def svg(draw: Callable[..., None], *arguments: Any) -> bytes:
    """Return what ``draw(figure, *arguments)`` draws."""
    file = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser's fonts draw the text.
        figure = Figure(figsize=SIZE, layout="tight")
        draw(figure, *arguments)
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return file.getvalue()


def confusion(figure: Figure, summary: Json) -> None:
    """Draw the confusion matrix, shaded by each true class's share."""
    counts, names = np.array(summary["confusion"]), [_short(label) for label in summary["classes"]]
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    axes, ticks = figure.subplots(), range(len(names))
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    axes.set_xticks(ticks, names, rotation=0 if sum(map(len, names)) < 40 else 90)
    axes.set_yticks(ticks, names)
    axes.set(xlabel="Predicted", ylabel="True")
    if len(names) <= MOST_CURVES:
        for (row, col), count in np.ndenumerate(counts):
            colour = "white" if shares[row, col] > 0.55 else "black"
            axes.text(col, row, f"{count:,}", ha="center", va="center", color=colour)


def roc_curve(scores: Values, truth: Values) -> tuple[Values, Values]:
    """Return the false and true positive rates at each distinct score, from (0, 0)."""
    order = np.argsort(-scores)
    ends = np.r_[np.flatnonzero(np.diff(scores[order])), len(order) - 1]
    found = np.r_[0, np.cumsum(truth[order])[ends]]
    false = np.r_[0, ends + 1] - found
    return false / false[-1], found / found[-1]


def roc(figure: Figure, summary: Json, predictions: Predictions) -> None:
    """Draw each class against the rest: the mean curve of the repeats, and their range."""
    axes, grid, lines, names = figure.subplots(), np.linspace(0, 1, 501), [], []
    repeats = [np.flatnonzero(predictions.repeat == repeat) for repeat in np.unique(predictions.repeat)]
    for c, (label, scores) in enumerate(list(summary["classes"].items())[:MOST_CURVES]):
        if scores["auc"]["value"] is None:
            continue
        curves = np.array(
            [
                np.interp(grid, *roc_curve(predictions.scores[rows, c], predictions.labels[rows] == c))
                for rows in repeats
            ]
        )
        lines += axes.plot([0, *grid], [0, *curves.mean(axis=0)], color=f"C{c}")
        names.append(f" {_short(label)}, AUC {number('auc', scores['auc']['value'])}")
        if len(curves) > 1:
            axes.fill_between(grid, curves.min(axis=0), curves.max(axis=0), color=f"C{c}", alpha=0.15, lw=0)
    axes.plot([0, 1], [0, 1], color=_GREY, ls=":")
    axes.set(xlabel="False positive rate", ylabel="True positive rate")
    axes.legend(lines, names, loc="lower right")


def calibration(figure: Figure, summary: Json) -> None:
    """Draw how often the predicted class is right against its score. A point's area is its share of images."""
    curve = {name: np.array(values, dtype=float) for name, values in summary["calibration"].items()}
    held = curve["predictions"] > 0
    axes, points = figure.subplots(), (curve["confidence"][held], curve["accuracy"][held])
    axes.plot([0, 1], [0, 1], color=_GREY, ls=":")
    axes.plot(*points)
    axes.scatter(*points, s=8 + 300 * curve["predictions"][held] / curve["predictions"].sum(), clip_on=False)
    axes.set(xlabel="Score of the predicted class", ylabel="Share that is right")


def error_bars(figure: Figure, summary: Json) -> None:
    """Draw the seven measures and AUC, with the deviation over repeats and the interval over patients."""
    estimates = summary["classes"][summary["positive_class"]]
    value, deviation, bounds = (
        100 * np.array([estimates[name][key] for name in SEVEN], dtype=float)
        for key in ("value", "sd", "interval")
    )
    axes, places = figure.subplots(), np.arange(len(SEVEN))
    axes.hlines(places, *bounds.T, color="#c9d8ec", lw=8, label="95% interval over patients")
    repeated = len(summary["repeats"]) > 1
    axes.errorbar(
        value,
        places,
        xerr=deviation if repeated else None,
        fmt="o",
        ms=4,
        capsize=3,
        label="mean ± sd" if repeated else "value",
    )
    axes.set_yticks(places, list(SEVEN.values()))
    axes.set(xlabel="%", ylim=(len(places) - 0.5, -0.5))
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)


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
    for index, (stage, key) in enumerate(panels):
        axes = figure.add_subplot(rows, min(3, len(panels)), index + 1)
        for name, history in histories.items():
            points: Sequence[Any] = [(p["step"], p[key]) for p in history if p["stage"] == stage and key in p]
            axes.plot(
                *np.array(points, dtype=float).reshape(-1, 2).T,
                lw=1,
                marker="." * (len(points) < 20),
                label=name,
            )
        axes.set(xlabel="Epoch", title=f"{stage}: {key.replace('_', ' ').replace('auc', 'AUC')}")
        axes.locator_params(axis="x", integer=True, nbins=6, min_n_ticks=1)
        lowest, highest = axes.dataLim.intervaly
        if 0 < 100 * lowest < highest:
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter("")
    figure.axes[0].legend(fontsize=7)


def _short(label: str) -> str:
    text = "".join(filter(str.isprintable, label))
    return text if len(text) <= 20 else f"{text[:19]}…"
