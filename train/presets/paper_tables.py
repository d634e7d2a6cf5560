"""A preset's tables: ours beside the published, in Markdown, CSV and LaTeX."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from cxrprep.cache import ownership
from cxrprep.cache.outputs import PRESET
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.settings import suggest
from cxrprep.manifests.wording import counted
from cxrprep.train.evaluation.latex import latex
from cxrprep.train.evaluation.measures import (
    BINARY_MEASURES,
    OVERALL,
    Measures,
    Scorer,
    defined_mean,
    mean_and_deviation,
)
from cxrprep.train.evaluation.summary import Json, json_numbers
from cxrprep.train.evaluation.summary_tables import beside_shortcuts
from cxrprep.train.evaluation.tables import MISSING, Table, markdown, with_deviation
from cxrprep.train.presets.preset import Preset, TableLayout
from cxrprep.train.runs.comparison import compare, comparison_tables
from cxrprep.train.runs.folder import Run
from cxrprep.train.runs.plan import HELD_OUT
from cxrprep.train.runs.predictions import read_predictions
from cxrprep.train.runs.results import read_metrics
from cxrprep.train.runs.text import remarks
from cxrprep.train.runs.writing import write_table, write_text

_TITLES = BINARY_MEASURES | {
    "top1_accuracy": "Top-1",
    "ovr_accuracy": "One-vs-rest",
    "balanced_accuracy": "Balanced",
}


@dataclass(frozen=True, kw_only=True)
class PaperTables:
    """What a preset prints."""

    title: str
    tables: list[Table]
    cells: list[Json]
    """Each figure of the papers' tables: ours, from 0 to 1, and the published one as it is printed."""
    notes: list[str]
    folders: dict[str, str]

    def markdown(self) -> str:
        """Return the tables and the notes."""
        notes = "\n".join(f"- {markdown(note)}" for note in self.notes)
        return "\n\n".join(
            [f"# {markdown(self.title)}", *(table.markdown() for table in self.tables), "## Notes", notes]
        )

    def latex(self) -> str:
        """Return the tables and the notes, for a document that uses booktabs and graphicx."""
        notes = "\n".join(
            [r"\begin{itemize}", *(rf"\item {latex(note)}" for note in self.notes), r"\end{itemize}"]
        )
        return "\n\n".join([*(table.latex() for table in self.tables), notes])

    def write(self, folder: Path) -> None:
        """Write ``tables.md``, ``tables.tex`` and ``tables.csv``."""
        ownership.claim(folder, PRESET)
        paths = [folder / f"tables.{ending}" for ending in ("md", "tex", "csv")]
        ownership.require_replaceable(folder, PRESET, paths)
        write_text(folder / "tables.md", self.markdown() + "\n")
        write_text(folder / "tables.tex", self.latex() + "\n")
        write_table(folder / "tables.csv", pd.DataFrame(self.cells))


def make_tables(preset: Preset, given: Mapping[str, Any], runs: Mapping[str, Run]) -> PaperTables:
    """Return the preset's tables, the shortcuts' scores and the paired tests, from its finished runs."""
    metrics = {name: read_metrics(run) for name, run in runs.items()}
    predictions = {name: read_predictions(run) for name, run in runs.items()}
    tables, cells, notes = [], [], []
    own_data = " + ".join(next(iter(runs.values())).plan.config.datasets)
    first, *others = predictions.values()
    for on in (on for on in first if all(on in each for each in others)):  # One row may have an added test.
        summaries = {name: each["external"][on] if on else each["held_out"] for name, each in metrics.items()}
        summary, data = next(iter(summaries.values())), on or own_data
        measures = {
            name: Scorer(each[on], each[on].member if preset.over == "folds" else each[on].replicate).once()
            for name, each in predictions.items()
        }
        for layout in preset.tables:
            here = (layout.on == "held_out") == (on == HELD_OUT)
            if here and (own := list(_cells(preset, layout, data, summary, measures))):
                over = "folds" if on else preset.over
                tables.append(_table(f"{layout.title}. Ours: {data}, over {over}", own))
                cells += own
        tables.append(beside_shortcuts(f"on {data}, folds pooled", summaries))
        try:
            tables += _tests(preset, runs, on, summary)
        except InputError as error:  # Such as weights that kept images out of one row's test parts.
            notes.append(f"There are no tests on {data}: {error}")
        sizes = ", ".join(f"{each['images']:,} {label}" for label, each in summary["classes"].items())
        groups = counted(summary["patients"], "group")
        notes.append(f"Our {data} has {sizes} images, in {groups} of patients and copies.")
        if any(cell["class"] == "positive" for cell in cells) and on == HELD_OUT:
            notes.append(f"The positive class is {summary['positive_class']}.")
        verdicts = {
            name: [f"On {data}: {each['verdict']}"] for name, each in summaries.items() if each["verdict"]
        }
        notes += _shared(verdicts, len(runs))
    if changed := ", ".join(_changes(given)):
        notes.insert(0, f"This is not the preset as it stands. It was run with {changed}.")
    notes += [*preset.notes, *_shared({name: remarks(each) for name, each in metrics.items()}, len(runs))]
    folders = {name: str(run.path) for name, run in runs.items()}
    return PaperTables(title=preset.title, tables=tables, cells=cells, notes=notes, folders=folders)


def _cells(
    preset: Preset, layout: TableLayout, data: str, summary: Json, measures: Mapping[str, Measures]
) -> Iterator[Json]:
    rows = {row.name: row for row in preset.rows}
    for row in (rows[name] for name in layout.rows or rows if name in measures):
        for measure, _, which in (each.partition(":") for each in layout.measures):
            for label, values in _columns(preset, measure, which, summary, measures[row.name]).items():
                value, deviation = map(json_numbers, mean_and_deviation(values))
                published = row.published.get(layout.on, {}).get(measure, {}).get(label, "")
                place = {"table": layout.title, "data": data, "row": row.name, "measure": measure}
                yield place | {"class": label, "value": value, "sd": deviation, "published": str(published)}


def _columns(preset: Preset, measure: str, which: str, summary: Json, ours: Measures) -> Measures:
    """Return a measure of ``all`` classes, of the ``positive`` one, or of ``each`` under its name."""
    if not which and measure in OVERALL:
        return {"all": ours[measure]}
    if (values := ours.get(f"class_{measure}")) is None:
        names = [*OVERALL, *(name.removeprefix("class_") for name in ours if name.startswith("class_"))]
        raise InputError(f"{preset.name} asks for the measure {measure!r}. {suggest(measure, names)}")
    if not which:
        return {"all": defined_mean(values, -1)}
    by_class = dict(zip(summary["classes"], values.T, strict=True))
    return by_class if which == "each" else {which: by_class[summary["positive_class"]]}


def _tests(preset: Preset, runs: Mapping[str, Run], on: str, summary: Json) -> Iterator[Table]:
    """Yield a table for each family of tests that has a pair of rows among ``runs``."""
    first, *others = runs
    labels = {"": [None], "each": list(summary["classes"]), "positive": [summary["positive_class"]]}
    for test in preset.tests:
        asked = test.pairs or [(first, other) for other in others]
        if not (pairs := [(a, b) for a, b in asked if a in runs and b in runs]):
            continue
        tested = {name: runs[name] for pair in pairs for name in pair}
        for measure, _, which in (each.partition(":") for each in test.measures):
            for label in labels[which]:
                comparison = compare(tested, measure or None, on, label=label, pairs=pairs)
                table = comparison_tables(comparison, paper=True)[-1]
                yield replace(table, title=f"{test.title}. {table.title}") if test.title else table


def _table(title: str, cells: list[Json]) -> Table:
    rows = []
    for name in dict.fromkeys(cell["row"] for cell in cells):
        own = [cell for cell in cells if cell["row"] == name]
        rows.append([name, *(with_deviation(cell["measure"], cell, 2) for cell in own)])
        if any(cell["published"] for cell in own):
            rows.append([f"{name}, published", *(cell["published"] or MISSING for cell in own)])
    return Table(title, ["Model", *map(_heading, own)], rows)


def _heading(cell: Json) -> str:
    measure = cell["measure"].removeprefix("two_sided_")
    title = _TITLES.get(measure, measure)
    return title if cell["class"] in ("all", "positive") else f"{title}, {cell['class']}"


def _shared(said: Mapping[str, list[str]], rows: int) -> list[str]:
    """Return each sentence once, with the rows that it is about unless it is about them all."""
    about: dict[str, list[str]] = {}
    for name, sentences in said.items():
        for sentence in sentences:
            about.setdefault(sentence, []).append(name)
    return [
        sentence if len(names) == rows else f"{sentence} ({', '.join(names)})"
        for sentence, names in about.items()
    ]


def _changes(given: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in given.items():
        if isinstance(value, Mapping):
            yield from _changes(value, "" if name in ("settings", "features") else f"{prefix}{name}.")
        elif value not in ((), []):
            yield f"{prefix}{name}={','.join(map(str, value)) if isinstance(value, list | tuple) else value}"
