"""Which tables and figures one run has, and their captions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cxrprep.manifests.wording import counted
from cxrprep.train.evaluation import figures
from cxrprep.train.evaluation.drawing import Draw, Plot, short
from cxrprep.train.evaluation.finding_tables import scores_table
from cxrprep.train.evaluation.gallery import mean_map
from cxrprep.train.evaluation.measures import OVERALL
from cxrprep.train.evaluation.operating import AT_THRESHOLD
from cxrprep.train.evaluation.predictions import Predictions
from cxrprep.train.evaluation.summary import Json
from cxrprep.train.evaluation.summary_tables import detail_tables, estimates_table, headline, main_tables
from cxrprep.train.evaluation.tables import Table
from cxrprep.train.evaluation.thresholds import Target
from cxrprep.train.paper.cohort import cohort_table
from cxrprep.train.paper.finding_plots import finding_plots
from cxrprep.train.paper.flow import flow_diagram, flow_table
from cxrprep.train.paper.results import Results, set_name
from cxrprep.train.runs.plan import HELD_OUT, Plan
from cxrprep.train.runs.text import sections

FOLDS = "folds"
"""What files' names call the folds' test parts."""


@dataclass(frozen=True, kw_only=True)
class Section:
    """Tables and figures of one subject."""

    prefix: str
    """Starts the names of its files."""
    heading: str
    text: Sequence[str] = ()
    warning: str = ""
    tables: Sequence[Table] = ()
    details: Sequence[Table] = ()
    """Tables that a page folds away."""
    plots: Sequence[Plot] = ()


def data_section(plan: Plan) -> Section:
    """Return the cohort of each set of images, and the flow that led to it."""
    sets = [HELD_OUT, *plan.external]
    flows = [
        Plot(
            f"flow {name or FOLDS}",
            f"Flow of the images of {set_name(plan, name)}.",
            flow_diagram,
            (plan, name),
        )
        for name in sets
    ]
    tables = [*(cohort_table(plan, name) for name in sets), flow_table(plan)]
    return Section(prefix="", heading="The images", tables=tables, plots=flows)


def score_sections(results: Results) -> list[Section]:
    """Return a section for each test set."""
    return [
        Section(
            prefix=name or FOLDS,
            heading=heading,
            text=[headline(summary)],
            warning=summary["verdict"] or "",
            tables=main_tables(summary) + _shipped_tables(summary),
            details=detail_tables(summary),
            plots=(finding_plots if predictions.multi_label else _score_plots)(summary, predictions),
        )
        for (heading, summary), (name, predictions) in zip(
            sections(results.metrics).items(), results.predictions.items(), strict=True
        )
    ]


def training_plots(results: Results) -> list[Plot]:
    """Return the training curves, if the model has any."""
    run = results.run
    drawn = run.plan.members[: figures.MOST_CURVES]
    histories = {run.plan.name(member): run.training(member)["history"] for member in drawn}
    some = f", for the first {len(drawn)} of {len(run.plan.members)} folds" * (
        len(drawn) < len(run.plan.members)
    )
    plot = Plot("training", f"Training curves{some}.", figures.training_curves, (histories,))
    return [plot] if any(histories.values()) else []


def heat_plots(results: Results) -> list[Plot]:
    """Return the mean Grad-CAM, if the run has one."""
    if (mean := results.mean_heat) is None:
        return []
    return [Plot("grad-cam mean", f"{mean.finding} The mean lungs are outlined.", mean_map, (mean,))]


def _shipped_tables(summary: Json) -> list[Table]:
    """Return the scores of what `predict` uses, on an external test set."""
    if not (shipped := summary.get("ensemble")):
        return []
    if summary.get("multi_label"):
        return [scores_table(f"{shipped['model'].capitalize()}, which predict uses (95% interval)", shipped)]
    title = f"{shipped['model'].capitalize()}, which predict uses (%, except AUC, Brier score and calibration error)"
    return [estimates_table(title, shipped["overall"], OVERALL)]


def _score_plots(summary: Json, predictions: Predictions) -> list[Plot]:
    passes = "the folds' models" if predictions.external else "the repeats"
    mean, summed = (
        f", {how} over {passes}" * (len(summary["repeats"]) > 1) for how in ("averaged", "summed")
    )
    most, label = figures.MOST_CURVES, summary["positive_class"]
    each = "each class" if len(predictions.classes) <= most else f"each of the first {most} classes"
    plots = []

    def add(name: str, caption: str, draw: Draw, *arguments: Any) -> None:
        plots.append(Plot(name, caption, draw, arguments))

    if summary["overall"]["auc"]["value"] is not None:
        add("roc", f"ROC curve of {each} against the rest{mean}.", figures.roc, summary, predictions)
        if curves := summary.get("precision_recall"):
            add(
                "precision recall",
                f"Precision-recall curve of {each}{mean}.",
                figures.precision_recall,
                curves,
            )
    add("confusion", f"Confusion matrix, in images{summed}.", figures.confusion, summary)
    add(
        "error bars",
        f"Measures of {label} against the rest, with 95% intervals.",
        figures.error_bars,
        summary,
    )
    add("calibration", "Calibration of the predicted class's score.", figures.calibration, summary)
    if curves := summary.get("class_calibration"):
        add("calibration by class", f"Calibration of {each}.", figures.class_calibration, curves)
    if effect := summary.get("recalibration"):
        caption = f"Calibration of {each}, after a recalibration learnt on {effect['learnt_on']}."
        add("recalibration", caption, figures.class_calibration, effect["class_calibration"], "Recalibrated")
    if points := summary.get("thresholds"):
        title = f"At thresholds for {Target(**points['target'])}"
        series = [(short(name), point) for name, point in points["classes"].items()][:most]
        caption = f"{title}, chosen on {points['learnt_on']}: {each} against the rest."
        add("thresholds", caption, figures.draw_estimates, series, AT_THRESHOLD, title)
    for column, subgroups in summary.get("subgroups", {}).items():
        groups = subgroups["groups"].items()
        series = [
            (f"{short(name)} ({counted(group['images'], 'image')})", group["overall"])
            for name, group in groups
        ]
        measures = {name: OVERALL[name] for name in series[0][1]}
        add(
            f"by {column}",
            f"Scores by {column}, with 95% intervals.",
            figures.draw_estimates,
            series,
            measures,
            short(column),
        )
    return plots
