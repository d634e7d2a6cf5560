"""A summary laid out as tables, for the terminal and the report alike."""

from collections.abc import Mapping

from cxrprep.train.evaluation.clinical_tables import asked_tables, curve_tables
from cxrprep.train.evaluation.finding_tables import finding_details, finding_headline, finding_tables
from cxrprep.train.evaluation.measures import BINARY_MEASURES, OVERALL
from cxrprep.train.evaluation.outside import OUTSIDE, outside_table
from cxrprep.train.evaluation.summary import SHORTCUTS, Json, shortcuts_in
from cxrprep.train.evaluation.tables import MISSING, UNKNOWN, Table, number, span, with_deviation

_BY_CLASS = {name: BINARY_MEASURES[name] for name in ("precision", "sensitivity", "specificity", "f1")}
_BY_CLASS |= {"ovr_accuracy": "One-vs-rest accuracy", "auc": "AUC"}
_BY_SUBSET = {
    "top1_accuracy": "Top-1",
    "ovr_accuracy": "One-vs-rest",
    "balanced_accuracy": "Balanced",
    "auc": "AUC",
}


def headline(summary: Json) -> str:
    """Return the score, and beside it chance and the strongest shortcut."""
    if summary.get("multi_label"):
        return finding_headline(summary)
    measure, strongest = summary["headline"], summary["strongest_shortcut"]
    overall, shortcuts = summary["overall"], shortcuts_in(summary["baselines"], measure)
    said = f"{OVERALL[measure]} {number(measure, overall[measure]['value'])}%"
    said += f" (95% interval {span(measure, overall[measure]['interval'])})"
    said += f", beside chance {number(measure, shortcuts['chance']['value'])}%"
    if strongest:
        figure = number(measure, shortcuts[strongest]["value"])
        said += f" and the strongest shortcut, {SHORTCUTS[strongest]}, {figure}%"
    if measure == "balanced_accuracy":
        said += (
            f". Mean AUC {number('auc', overall['auc']['value'])} ({span('auc', overall['auc']['interval'])})"
        )
    return f"{said}." if "source" in shortcuts else f"{said}. What the source alone would score is {UNKNOWN}."


def main_tables(summary: Json) -> list[Table]:
    """Return what every summary shows: the scores, the shortcuts and the classes."""
    if summary.get("multi_label"):
        return finding_tables(summary) + asked_tables(summary)
    measure, positive = summary["headline"], summary["positive_class"]
    shortcuts = [
        [
            SHORTCUTS[name].capitalize(),
            with_deviation(measure, each),
            number(measure, each["lead"]["value"]),
            span(measure, each["lead"]["interval"]),
        ]
        for name, each in shortcuts_in(summary["baselines"], measure).items()
    ]
    untried = [name for name in (OUTSIDE, "source") if name not in summary["baselines"]]
    shortcuts += [[SHORTCUTS[name].capitalize(), UNKNOWN, MISSING, MISSING] for name in untried]
    classes = [
        [label, f"{each['images']:,}", *(number(name, each[name]["value"]) for name in _BY_CLASS)]
        for label, each in summary["classes"].items()
    ]
    tables = [
        estimates_table(
            "Scores (%, except AUC, Brier score and calibration error)", summary["overall"], OVERALL
        ),
        Table(
            "Without the model (%); chance always guesses the commonest class",
            ["Guess", _BY_SUBSET[measure], "The model's lead", "95% interval"],
            shortcuts,
        ),
        Table("By class (%, except AUC)", ["Class", "Images", *_BY_CLASS.values()], classes),
    ]
    if outside := summary.get("outside_lungs"):
        tables.append(outside_table(outside))
    if len(classes) == 2:
        title = f"With {positive} as the positive class (%, except AUC)"
        tables.append(estimates_table(title, summary["classes"][positive], BINARY_MEASURES))
    return tables + asked_tables(summary)


def beside_shortcuts(title: str, summaries: Mapping[str, Json]) -> Table:
    """Return several runs' headline scores on one test set, each beside chance and its shortcuts."""
    measure = next(iter(summaries.values()))["headline"]
    shown = [
        name
        for name in SHORTCUTS
        if name == "source" or any(name in each["baselines"] for each in summaries.values())
    ]
    rows = []
    for run, summary in summaries.items():
        score, known = summary["overall"][measure], shortcuts_in(summary["baselines"], measure)
        guesses = [number(measure, known[name]["value"]) if name in known else UNKNOWN for name in shown]
        rows.append([run, number(measure, score["value"]), span(measure, score["interval"]), *guesses])
    header = ["Model", _BY_SUBSET[measure], "95% interval", *(SHORTCUTS[name].capitalize() for name in shown)]
    return Table(f"{OVERALL[measure]} {title}, beside guesses made without a model (%)", header, rows)


def detail_tables(summary: Json) -> list[Table]:
    """Return the scores by source, repeat and fold, and the confusion matrix."""
    if summary.get("multi_label"):
        return curve_tables(summary) + finding_details(summary)
    classes, positive = list(summary["classes"]), summary["positive_class"]
    folds = {f"repeat {each['run']}, fold {each['fold']}": each for each in summary["folds"]}
    counts = [
        [label, *(f"{n:,}" for n in row)] for label, row in zip(classes, summary["confusion"], strict=True)
    ]
    tables = [
        Table("Confusion matrix (predictions, summed over repeats)", ["True \\ predicted", *classes], counts),
        *curve_tables(summary),
        _by_subset("Source", summary["sources"]),
        _by_subset("Fold", folds),
    ]
    if 1 < len(summary["repeats"]) < len(folds):
        rows = [
            [str(repeat), *(number(name, each["classes"][positive][name], 2) for name in BINARY_MEASURES)]
            for repeat, each in enumerate(summary["repeats"])
        ]
        tables.append(
            Table(
                f"By repeat, {positive} against the rest (%, except AUC)",
                ["Repeat", *BINARY_MEASURES.values()],
                rows,
            )
        )
    return tables


def estimates_table(title: str, estimates: Json, names: Mapping[str, str]) -> Table:
    """Return the named measures, each with its interval."""
    rows = [
        [shown, with_deviation(name, estimates[name]), span(name, estimates[name]["interval"])]
        for name, shown in names.items()
    ]
    repeated = any(estimates[name]["sd"] is not None for name in names)
    return Table(title, ["Measure", "Mean ± sd" if repeated else "Value", "95% interval"], rows)


def _by_subset(kind: str, subsets: Json) -> Table:
    rows = [
        [name or "(none)", f"{each['images']:,}", *(number(measure, each[measure]) for measure in _BY_SUBSET)]
        for name, each in subsets.items()
    ]
    return Table(f"By {kind.lower()} (%, except AUC)", [kind, "Images", *_BY_SUBSET.values()], rows)
