"""A summary of findings laid out as tables, for the terminal and the report alike."""

from collections.abc import Mapping

from cxrprep.manifests.wording import counted
from cxrprep.train.evaluation.intervals import Json
from cxrprep.train.evaluation.measures import OF_FINDINGS
from cxrprep.train.evaluation.outside import OUTSIDE
from cxrprep.train.evaluation.summary import SHORTCUTS
from cxrprep.train.evaluation.tables import MISSING, UNKNOWN, Table, number, span, with_interval

MEAN = "Mean"
_AREAS = ("auc", "average_precision")
_GUESSES = {
    "source": "Source",
    "thumbnail": "Thumbnails",
    "histogram": "Histograms",
    "metadata": "File metadata",
    OUTSIDE: "Outside the lungs",
}


def finding_headline(summary: Json) -> str:
    """Return the mean AUC beside the strongest shortcut's, and which findings are not scored."""
    auc, unscored, said = summary["overall"]["auc"], summary["unscored"], []
    if auc["value"] is not None:
        findings = counted(len(summary["classes"]) - len(unscored), "finding")
        beside = "chance 0.5"
        if strongest := summary["strongest_shortcut"]:
            figure = number("auc", summary["baselines"][strongest]["auc"]["value"])
            beside += f" and the strongest shortcut, {SHORTCUTS[strongest]}, {figure}"
        figures = f"{number('auc', auc['value'])} (95% interval {span('auc', auc['interval'])})"
        said.append(f"Mean AUC {figures} over {findings}, beside {beside}.")
    if "source" not in summary["baselines"]:
        said.append(f"What the source alone would score is {UNKNOWN}.")
    for reason in dict.fromkeys(unscored.values()):
        names = ", ".join(name for name, why in unscored.items() if why == reason)
        said.append(f"A finding is not scored if {reason}: {names}.")
    return " ".join(said)


def finding_tables(summary: Json) -> list[Table]:
    """Return each finding's scores, and its shortcuts'."""
    title = (
        "By finding (95% interval); chance is an AUC of 0.5, and an average precision of the share present"
    )
    rows = {**summary["classes"], MEAN: summary}
    shortcuts = guesses_table({name: each["baselines"] for name, each in rows.items()})
    leads = [_lead(each) for each in rows.values()]
    return [
        scores_table(title, summary),
        Table(
            "AUC without the model, and the model's lead over the best guess or chance (95% interval)",
            [*shortcuts.header, "The model's lead"],
            [[*row, lead] for row, lead in zip(shortcuts.rows, leads, strict=True)],
        ),
    ]


def scores_table(title: str, summary: Json) -> Table:
    """Return how often each finding is stated and present, and its AUC and average precision."""
    rows = [
        [
            name,
            f"{each['stated']:,}",
            f"{each['images']:,} ({each['images'] / each['stated']:.1%})" if each["stated"] else MISSING,
            *(with_interval(measure, each[measure], UNKNOWN) for measure in _AREAS),
        ]
        for name, each in summary["classes"].items()
    ]
    rows.append([MEAN, MISSING, MISSING, *(with_interval(m, summary["overall"][m], UNKNOWN) for m in _AREAS)])
    return Table(title, ["Finding", "Labelled", "Present", "AUC", "Average precision"], rows)


def guesses_table(shortcuts: Mapping[str, Json]) -> Table:
    """Return the AUC of each way of guessing, given each finding's ``baselines``."""
    rows = [
        [
            name,
            *(number("auc", auc) if (auc := _auc(own, guess)) is not None else UNKNOWN for guess in _GUESSES),
        ]
        for name, own in shortcuts.items()
    ]
    return Table("AUC without a model; chance is 0.5", ["Finding", *_GUESSES.values()], rows)


def finding_details(summary: Json) -> list[Table]:
    """Return the means by source and by fold."""
    folds = {f"repeat {each['run']}, fold {each['fold']}": each for each in summary["folds"]}
    return [_by_subset("Source", summary["sources"]), _by_subset("Fold", folds)]


def _auc(shortcuts: Json, guess: str) -> float | None:
    return shortcuts[guess]["auc"]["value"] if guess in shortcuts else None


def _lead(scores: Json) -> str:
    best = max(scores["baselines"], key=lambda guess: _auc(scores["baselines"], guess) or 0)
    return with_interval("auc", scores["baselines"][best]["auc"]["lead"], UNKNOWN)


def _by_subset(kind: str, subsets: Json) -> Table:
    rows = [
        [
            name or "(none)",
            f"{each['images']:,}",
            str(sum(finding["auc"] is not None for finding in each["classes"].values())),
            *(number(measure, each[measure]) for measure in OF_FINDINGS),
        ]
        for name, each in subsets.items()
    ]
    return Table(f"By {kind.lower()}", [kind, "Images", "Findings scored", *OF_FINDINGS.values()], rows)
