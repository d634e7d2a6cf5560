"""A summary laid out as tables, for the terminal and the report alike."""

from collections.abc import Mapping

from cxrprep.train.evaluation.measures import OVERALL
from cxrprep.train.evaluation.summary import BASELINES, SEVEN, Json
from cxrprep.train.evaluation.tables import Table, number, span, with_deviation

_BY_CLASS = {name: SEVEN[name] for name in ("precision", "sensitivity", "specificity", "f1")}
_BY_CLASS |= {"ovr_accuracy": "One-vs-rest accuracy", "auc": "AUC"}
_BY_PART = {
    "top1_accuracy": "Top-1",
    "ovr_accuracy": "One-vs-rest",
    "balanced_accuracy": "Balanced",
    "auc": "AUC",
}


def headline(summary: Json) -> str:
    """Return the score and what it must beat, in a sentence."""
    top1 = "top1_accuracy"
    score = summary["overall"][top1]
    others = ", ".join(
        f"{BASELINES[name]} {number(top1, each['value'])}%" for name, each in summary["baselines"].items()
    )
    own = f"{number(top1, score['value'])}% (95% interval {span(top1, score['interval'])})"
    return f"Top-1 accuracy {own}, beside {others}."


def main_tables(summary: Json) -> list[Table]:
    """Return what every summary shows: the scores, the shortcuts and the classes."""
    top1, positive = "top1_accuracy", summary["positive_class"]
    shortcuts = [
        [
            BASELINES[name].capitalize(),
            with_deviation(top1, each),
            number(top1, lead["value"]),
            span(top1, lead["interval"]),
        ]
        for name, each in summary["baselines"].items()
        for lead in [each["lead"]]
    ]
    classes = [
        [label, f"{each['images']:,}", *(number(name, each[name]["value"]) for name in _BY_CLASS)]
        for label, each in summary["classes"].items()
    ]
    tables = [
        _estimates("Scores (%, except AUC, Brier score and calibration error)", summary["overall"], OVERALL),
        Table(
            "Without the model (%); chance always guesses the commonest class",
            ["Guess", "Top-1", "The model's lead", "95% interval"],
            shortcuts,
        ),
        Table("By class (%, except AUC)", ["Class", "Images", *_BY_CLASS.values()], classes),
    ]
    if len(classes) == 2:
        title = f"With {positive} as the positive class (%, except AUC)"
        tables.append(_estimates(title, summary["classes"][positive], SEVEN))
    return tables


def detail_tables(summary: Json) -> list[Table]:
    """Return the scores by source, run and fold, and the confusion matrix."""
    classes, positive = list(summary["classes"]), summary["positive_class"]
    folds = {f"run {each['run']}, fold {each['fold']}": each for each in summary["folds"]}
    counts = [
        [label, *(f"{n:,}" for n in row)] for label, row in zip(classes, summary["confusion"], strict=True)
    ]
    tables = [
        Table("Confusion matrix (predictions, summed over repeats)", ["True \\ predicted", *classes], counts),
        _parts("Source", summary["sources"]),
        _parts("Fold", folds),
    ]
    if 1 < len(summary["repeats"]) < len(folds):
        runs = [
            [str(run), *(number(name, each["classes"][positive][name], 2) for name in SEVEN)]
            for run, each in enumerate(summary["repeats"])
        ]
        tables.append(
            Table(f"By run, {positive} against the rest (%, except AUC)", ["Run", *SEVEN.values()], runs)
        )
    return tables


def _estimates(title: str, estimates: Json, names: Mapping[str, str]) -> Table:
    rows = [
        [shown, with_deviation(name, estimates[name]), span(name, estimates[name]["interval"])]
        for name, shown in names.items()
    ]
    repeated = any(estimates[name]["sd"] is not None for name in names)
    return Table(title, ["Measure", "Mean ± sd" if repeated else "Value", "95% interval"], rows)


def _parts(kind: str, parts: Json) -> Table:
    rows = [
        [name or "(none)", f"{each['images']:,}", *(number(measure, each[measure]) for measure in _BY_PART)]
        for name, each in parts.items()
    ]
    return Table(f"By {kind.lower()} (%, except AUC)", [kind, "Images", *_BY_PART.values()], rows)
