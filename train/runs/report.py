"""A run's self-contained page."""

import functools
from pathlib import Path

from cxrprep.manifests.errors import CxrError
from cxrprep.manifests.pages import data_uri, png_uri, render
from cxrprep.train.evaluation import figures
from cxrprep.train.evaluation.layout import detail_tables, headline, main_tables
from cxrprep.train.evaluation.predictions import Predictions
from cxrprep.train.evaluation.summary import Json
from cxrprep.train.runs.explanation import explain_images, notable_images, overlay_strip
from cxrprep.train.runs.folder import REPORT, Run, config_text, write_text
from cxrprep.train.runs.models import Models
from cxrprep.train.runs.plan import HELD_OUT
from cxrprep.train.runs.results import read_metrics, read_predictions, remarks, sections

Galleries = dict[str, list[tuple[str, str]]]
"""Each case's caption and picture, under a heading."""

_uri = functools.partial(data_uri, media_type="image/svg+xml")


def write_report(run: Run, cache: Path | None = None, device: str = "auto") -> Path:
    """Write ``report.html``. Only its Grad-CAM needs the cache and the weights; without them it says so."""
    metrics, sets, config = read_metrics(run), read_predictions(run), run.plan.config
    histories = {
        f"run {repeat}, fold {fold}" if config.runs > 1 else f"fold {fold}": run.training(repeat, fold)[
            "history"
        ]
        for repeat, fold in run.plan.models[: figures.MOST_CURVES]
    }
    try:
        galleries, no_galleries = _galleries(Models(run, device), sets[HELD_OUT], cache), ""
    except (CxrError, OSError) as error:
        galleries, no_galleries = {}, f"There is no Grad-CAM here: {error}"
    page = render(
        "cxrprep.train.evaluation",
        REPORT,
        title=f"{config.model} on {' + '.join(config.datasets)}",
        remarks=remarks(metrics),
        sections=[
            _section(heading, summary, predictions)
            for (heading, summary), predictions in zip(sections(metrics).items(), sets.values(), strict=True)
        ],
        curves=_uri(figures.svg(figures.training_curves, histories)) if any(histories.values()) else "",
        galleries=galleries,
        no_galleries=no_galleries,
        effort=f"Trained and scored on {', '.join(metrics['devices'])} in {metrics['seconds']:,.0f} s.",
        config=config_text(config),
    )
    write_text(run.path / REPORT, page)
    return run.path / REPORT


def _section(heading: str, summary: Json, predictions: Predictions) -> Json:
    drawn = {
        "Confusion matrix, shaded by the share of each true class": figures.svg(figures.confusion, summary),
        "Calibration; a point's area is its share of the images": figures.svg(figures.calibration, summary),
        f"{summary['positive_class']} against the rest": figures.svg(figures.error_bars, summary),
    }
    if summary["overall"]["auc"]["value"] is not None:
        drawn = {"ROC of each class against the rest": figures.svg(figures.roc, summary, predictions)} | drawn
    return {
        "heading": heading,
        "headline": headline(summary),
        "verdict": summary["verdict"],
        "tables": main_tables(summary),
        "details": detail_tables(summary),
        "figures": {caption: _uri(picture) for caption, picture in drawn.items()},
    }


def _galleries(models: Models, predictions: Predictions, cache: Path | None) -> Galleries:
    if not models.can_explain():
        return {}
    right, wrong = notable_images(predictions, 6)
    cases = explain_images(models, [*right, *wrong], cache)
    shown = [(case.caption, png_uri(overlay_strip(case, ["sum"]))) for case in cases]
    galleries = {"Right, and most sure": shown[: len(right)], "Wrong, and most sure": shown[len(right) :]}
    return {heading: cases for heading, cases in galleries.items() if cases}
