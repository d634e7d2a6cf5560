"""The audit's results as plain sentences and small tables, for the terminal and the page alike."""

from collections import Counter
from collections.abc import Iterator

from cxrprep.train.audit.oddities import FEWEST
from cxrprep.train.audit.shortcuts import FOLDS
from cxrprep.train.audit.sources import columns_note, given_away_note
from cxrprep.train.evaluation.outside import OUTSIDE, TELLING, is_telling, outside_warning
from cxrprep.train.evaluation.summary import Json
from cxrprep.train.evaluation.tables import Table

Finding = tuple[bool, str]
"""Whether it is a warning, and its text."""

SOURCES_SHOWN = 30
TITLES = {
    "chance": "The commonest class",
    "source": "The source",
    "thumbnail": "8 x 8 thumbnails",
    "histogram": "Grey histograms",
    "metadata": "File metadata",
    OUTSIDE: "What is outside the lungs",
}
_UNKNOWN_SOURCE = (
    "Whether the source gives the class away is unknown: no column tells sites, origins, views or scanners apart. "
    "If your table has one under another name, build it with --source-column."
)


def findings(results: Json) -> list[Json]:
    """Return what a user should know, each as ``text`` and whether it is a ``warning``; warnings first."""
    found = [
        *_shortcuts(results),
        *_by_finding(results),
        *_outside(results),
        *_copies(results),
        *_groups(results),
        *_oddities(results),
    ]
    return [
        {"warning": warning, "text": text} for warning, text in sorted(found, key=lambda each: not each[0])
    ]


def source_table(results: Json) -> Table:
    """Return the images of each class in the largest sources."""
    table = sorted(results["sources"]["table"].items(), key=lambda item: -sum(item[1].values()))
    if len(table) > SOURCES_SHOWN + 1:
        rest = {label: sum(row[label] for _, row in table[SOURCES_SHOWN:]) for label in results["classes"]}
        table[SOURCES_SHOWN:] = [(f"{len(table) - SOURCES_SHOWN:,} others", rest)]
    header = [results["sources"]["column"], *results["classes"]]
    rows = [[name, *(f"{row[label]:,}" for label in header[1:])] for name, row in table]
    return Table("Source and class", header, rows)


def shortcut_table(results: Json) -> Table:
    """Return the held-out scores of each way of guessing."""
    header, rows = ["Guessing from", "Accuracy", "Range over folds", "Balanced accuracy"], []
    for name in TITLES:
        if (score := results["shortcuts"]["scores"].get(name)) is None:
            rows.append([TITLES[name], "unknown", "", ""])
            continue
        spread = f"{100 * min(score['fold_accuracies']):.1f}-{max(score['fold_accuracies']):.1%}"
        rows.append([TITLES[name], f"{score['accuracy']:.1%}", spread, f"{score['balanced_accuracy']:.1%}"])
    return Table("What can be guessed without a model", header, rows)


def _shortcuts(results: Json) -> Iterator[Finding]:
    shortcuts, sources = results["shortcuts"], results["sources"]
    if shortcuts is None:
        if not results["by_finding"]:
            yield (
                False,
                "Shortcuts were not measured: that needs two classes, or a finding, and two patients.",
            )
        return
    for label, value in shortcuts["given_away_by_source"].items():
        columns = shortcuts["given_away_by_columns"][label]
        yield True, given_away_note("COVID-19" if label == "covid19" else label, columns, value)
    if lone := [f"{source} ({label})" for source, label in sources["one_class"].items()]:
        more = f" and {len(lone) - 5:,} more" if len(lone) > 5 else ""
        yield True, f"Sources with one class only: {', '.join(lone[:5])}{more}."
    if sources["columns"]:
        yield False, columns_note(shortcuts["source_columns"])
    else:
        yield False, _UNKNOWN_SOURCE
    chance = f"chance is {1 / len(results['classes']):.1%}"
    above = [
        f"{TITLES[name].lower()} ({score['balanced_accuracy']:.1%})"
        for name, score in shortcuts["scores"].items()
        if score["above_chance"]
    ]
    if above:
        yield True, f"The class can be guessed from {', '.join(above)}, in balanced accuracy where {chance}."
    else:
        tried = "Source, thumbnails" if sources["columns"] else "Thumbnails"
        yield False, f"{tried}, histograms and file metadata guess no class well above chance."


def _by_finding(results: Json) -> Iterator[Finding]:
    told: dict[str, list[str]] = {}
    for name, shortcuts in results["by_finding"].items():
        for guess, each in shortcuts.items():
            if is_telling(each["auc"]):
                told.setdefault(guess, []).append(f"{name} ({each['auc']['value']:.2f})")
    for guess, names in told.items():
        yield (
            True,
            f"From {TITLES[guess].lower()}, these findings can be told, with this AUC: {', '.join(names)}.",
        )
    if results["by_finding"] and not told:
        yield (
            False,
            f"Of the guesses that could be tried, none clearly tells a finding with an AUC of {TELLING} or more.",
        )


def _outside(results: Json) -> Iterator[Finding]:
    if results["shortcuts"] or results["by_finding"]:
        yield from ((False, note) for note in results["outside_notes"])
    if results["shortcuts"] is None:
        return
    if warning := outside_warning(outside := results["shortcuts"]["outside_lungs"]):
        yield True, warning
    elif outside:
        yield False, f"From outside the lungs, no class is clearly told with an AUC of {TELLING} or more."


def _copies(results: Json) -> Iterator[Finding]:
    copies = results["copies"]
    if not copies:
        yield False, "No image is a copy of another."
        return
    if disputed := sum(link["labels_disagree"] for link in copies):
        yield True, f"Copies whose labels disagree: {disputed:,}. Correct or exclude them."
    ends = Counter((link["a"]["dataset"], link["b"]["dataset"]) for link in copies)
    for (one, other), count in ends.items():
        if one != other:
            yield True, f"Copies shared by {one} and {other}: {count:,}. The two are not independent."
        else:
            renamed = sum(
                link["joins_patients"]
                and all(link[end]["dataset"] == one and link[end]["patient_id"] for end in "ab")
                for link in copies
            )
            under = f", of which {renamed:,} under another patient id" if renamed else ""
            yield bool(renamed), f"Copies within {one}: {count:,}{under}. Splits keep them on one side."


def _groups(results: Json) -> Iterator[Finding]:
    if unknown := results["without_patient_id"]:
        yield True, f"Images without a patient id: {unknown:,}. One person may be on both sides of a split."
    yield from ((True, note) for note in results["patient_notes"])
    if (largest := results["largest_group"]) > max(results["images"] / FOLDS, FEWEST):
        yield True, f"One patient or set of copies holds {largest:,} images: folds will be uneven."


def _oddities(results: Json) -> Iterator[Finding]:
    if counts := Counter(oddity["looks"] for oddity in results["oddities"]):
        yield True, f"Images to look at: {', '.join(f'{n:,} {looks}' for looks, n in counts.most_common())}."
    else:
        yield False, "No image looks blank, inverted, rotated, not frontal or unlike the rest."
    if small := [name for name, count in results["datasets"].items() if count < FEWEST]:
        yield (
            False,
            f"With under {FEWEST} images, {', '.join(small)} could not be checked for inverted or rotated ones.",
        )
