"""The audit's results as plain sentences and small tables, for the terminal and the page alike."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from cxrprep.pipeline.audit.leaks import NAMES
from cxrprep.pipeline.audit.oddities import FEWEST

Json = Mapping[str, Any]
Finding = tuple[bool, str]
Rows = list[list[str]]
"""A table of text, header first."""

SOURCES_SHOWN = 30


def findings(results: Json) -> list[dict[str, Any]]:
    """Return what a user should know, each as ``text`` and whether it is a ``warning``; warnings first."""
    found = [*_shortcuts(results), *_copies(results), *_groups(results), *_oddities(results)]
    return [
        {"warning": warning, "text": text} for warning, text in sorted(found, key=lambda each: not each[0])
    ]


def source_rows(results: Json) -> Rows:
    """Return the images of each class in the largest sources."""
    table = sorted(results["sources"]["table"].items(), key=lambda item: -sum(item[1].values()))
    if len(table) > SOURCES_SHOWN + 1:
        rest = {label: sum(row[label] for _, row in table[SOURCES_SHOWN:]) for label in results["classes"]}
        table[SOURCES_SHOWN:] = [(f"{len(table) - SOURCES_SHOWN:,} others", rest)]
    header = [results["sources"]["column"], *results["classes"]]
    return [header, *([name, *(f"{row[label]:,}" for label in header[1:])] for name, row in table)]


def score_rows(results: Json) -> Rows:
    """Return the held-out scores of each way of guessing."""
    rows = [["Guessing from", "Accuracy", "Range over folds", "Balanced accuracy"]]
    for name, score in results["shortcuts"]["scores"].items():
        spread = f"{100 * min(score['fold_accuracies']):.1f}-{max(score['fold_accuracies']):.1%}"
        rows.append([NAMES[name], f"{score['accuracy']:.1%}", spread, f"{score['balanced_accuracy']:.1%}"])
    return rows


def _shortcuts(results: Json) -> Iterator[Finding]:
    shortcuts, sources = results["shortcuts"], results["sources"]
    if shortcuts is None:
        yield False, "Shortcuts were not measured: that needs two classes and two patients."
        return
    for label, value in shortcuts["given_away_by_source"].items():
        shown = "COVID-19" if label == "covid19" else label
        yield (
            True,
            f"The source gives away {shown}: {sources['column']} alone tells it from the other classes with "
            f"{value:.1%} balanced accuracy. A model can score well on it without seeing the disease.",
        )
    if lone := [f"{source} ({label})" for source, label in sources["one_class"].items()]:
        more = f" and {len(lone) - 5:,} more" if len(lone) > 5 else ""
        yield True, f"Sources with one class only: {', '.join(lone[:5])}{more}."
    if len(sources["table"]) == 1:
        yield False, "All images have one source. If a column names the hospital, give it as --source-column."
    chance = f"chance is {1 / len(results['classes']):.1%}"
    telling = [
        f"{NAMES[name].lower()} ({score['balanced_accuracy']:.1%})"
        for name, score in shortcuts["scores"].items()
        if score["above_chance"]
    ]
    if telling:
        yield (
            True,
            f"The class can be guessed from {', '.join(telling)}, in balanced accuracy where {chance}.",
        )
    else:
        yield False, "Source, thumbnails, histograms and file metadata guess no class well above chance."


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
    if results["largest_group"] > max(results["images"] / 5, FEWEST):
        yield (
            True,
            f"One patient or set of copies holds {results['largest_group']:,} images: folds will be uneven.",
        )


def _oddities(results: Json) -> Iterator[Finding]:
    if counts := Counter(oddity["looks"] for oddity in results["oddities"]):
        yield True, f"Images to look at: {', '.join(f'{n:,} {looks}' for looks, n in counts.most_common())}."
    else:
        yield False, "No image looks blank, inverted, rotated, lateral or unlike the rest."
    if small := [name for name, count in results["datasets"].items() if count < FEWEST]:
        yield False, f"With under {FEWEST} images, {', '.join(small)} could be checked for blank ones only."
