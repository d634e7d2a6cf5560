"""A preset's tables: ours beside the published, in Markdown, CSV and LaTeX."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from cxrprep.manifests.errors import InputError
from cxrprep.train.evaluation.measures import OVERALL, Measures, Scorer, defined_mean, mean_and_deviation
from cxrprep.train.evaluation.summary import BASELINES, SEVEN, Json, plain
from cxrprep.train.evaluation.tables import MISSING, Table, latex, markdown, number, span, with_deviation
from cxrprep.train.presets.preset import Layout, Preset
from cxrprep.train.runs.comparison import compare, comparison_tables
from cxrprep.train.runs.folder import Run, write_table, write_text
from cxrprep.train.runs.plan import HELD_OUT
from cxrprep.train.runs.results import read_metrics, read_predictions, remarks
from cxrprep.train.runs.settings import suggest

_TITLES = SEVEN | {"top1_accuracy": "Top-1", "ovr_accuracy": "One-vs-rest", "balanced_accuracy": "Balanced"}


@dataclass(frozen=True, kw_only=True)
class Results:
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
        """Return the tables and the notes, for a document that uses booktabs and adjustbox."""
        notes = "\n".join(
            [r"\begin{itemize}", *(rf"\item {latex(note)}" for note in self.notes), r"\end{itemize}"]
        )
        return "\n\n".join([*(table.latex() for table in self.tables), notes])

    def write(self, folder: Path) -> None:
        """Write ``tables.md``, ``tables.tex`` and ``tables.csv``."""
        write_text(folder / "tables.md", self.markdown() + "\n")
        write_text(folder / "tables.tex", self.latex() + "\n")
        write_table(folder / "tables.csv", pd.DataFrame(self.cells))


def gather(preset: Preset, given: Mapping[str, Any], runs: Mapping[str, Run]) -> Results:
    """Return the preset's tables, the shortcuts' scores and the paired tests, from its finished runs."""
    metrics = {name: read_metrics(run) for name, run in runs.items()}
    predictions = {name: read_predictions(run) for name, run in runs.items()}
    tables, cells, notes = [], [], []
    for on in next(iter(predictions.values())):
        summaries = {name: each["external"][on] if on else each["held_out"] for name, each in metrics.items()}
        summary, data = (
            next(iter(summaries.values())),
            on or " + ".join(next(iter(runs.values())).plan.config.datasets),
        )
        measures = {
            name: Scorer(each[on], each[on].model if preset.over == "folds" else each[on].repeat).once()
            for name, each in predictions.items()
        }
        for layout in preset.tables:
            if (layout.on == "held_out") == (on == HELD_OUT):
                own = list(_cells(preset, layout, data, summary, measures))
                tables.append(
                    _table(f"{layout.title}. Ours: {data}, over {preset.over if not on else 'folds'}", own)
                )
                cells += own
        tables.append(_shortcuts(data, summaries))
        if len(runs) > 1:
            tables.append(comparison_tables(compare(runs, test_dataset=on, first_only=True))[-1])
        sizes = ", ".join(f"{each['images']:,} {label}" for label, each in summary["classes"].items())
        notes.append(
            f"Our {data} has {sizes} images, in {summary['patients']:,} groups of patients and copies."
        )
        if any(cell["class"] == "positive" for cell in cells) and on == HELD_OUT:
            notes.append(f"The positive class is {summary['positive_class']}.")
        notes += _shared(
            {name: [f"On {data}: {each['verdict']}"] for name, each in summaries.items() if each["verdict"]},
            len(runs),
        )
    if changed := ", ".join(_changes(given)):
        notes.insert(0, f"This is not the preset as it stands. It was run with {changed}.")
    notes += [*preset.notes, *_shared({name: remarks(each) for name, each in metrics.items()}, len(runs))]
    folders = {name: str(run.path) for name, run in runs.items()}
    return Results(title=preset.title, tables=tables, cells=cells, notes=notes, folders=folders)


def _cells(
    preset: Preset, layout: Layout, data: str, summary: Json, measures: Mapping[str, Measures]
) -> Iterator[Json]:
    classes = list(summary["classes"])
    for row in (row for row in preset.rows if row.name in measures):
        ours = measures[row.name]
        for measure, _, which in (each.partition(":") for each in layout.measures):
            if f"class_{measure}" not in ours and (which or measure not in OVERALL):
                names = [
                    *OVERALL,
                    *(name.removeprefix("class_") for name in ours if name.startswith("class_")),
                ]
                raise InputError(f"{preset.name} asks for the measure {measure!r}. {suggest(measure, names)}")
            for label in classes if which == "each" else [which or "all"]:
                if which:
                    values = ours[f"class_{measure}"][
                        :, classes.index(label if which == "each" else summary["positive_class"])
                    ]
                else:
                    values = (
                        ours[measure] if measure in OVERALL else defined_mean(ours[f"class_{measure}"], -1)
                    )
                value, deviation = map(plain, mean_and_deviation(values))
                published = row.published.get(layout.on, {}).get(measure, {}).get(label, "")
                place = {
                    "table": layout.title,
                    "data": data,
                    "row": row.name,
                    "measure": measure,
                    "class": label,
                }
                yield place | {"value": value, "sd": deviation, "published": str(published)}


def _table(title: str, cells: list[Json]) -> Table:
    rows = []
    for name in dict.fromkeys(cell["row"] for cell in cells):
        own = [cell for cell in cells if cell["row"] == name]
        rows.append([name, *(with_deviation(cell["measure"], cell, 2) for cell in own)])
        if any(cell["published"] for cell in own):
            rows.append([f"{name}, published", *(cell["published"] or MISSING for cell in own)])
    header = [
        _TITLES.get(measure, measure) + ("" if cell["class"] in ("all", "positive") else f", {cell['class']}")
        for cell in own
        for measure in [cell["measure"].removeprefix("two_sided_")]
    ]
    return Table(title, ["Model", *header], rows)


def _shortcuts(data: str, summaries: Mapping[str, Json]) -> Table:
    top1 = "top1_accuracy"
    shown = [name for name in BASELINES if all(name in each["baselines"] for each in summaries.values())]
    rows = [
        [
            name,
            number(top1, each["overall"][top1]["value"]),
            span(top1, each["overall"][top1]["interval"]),
            *(number(top1, each["baselines"][baseline]["value"]) for baseline in shown),
        ]
        for name, each in summaries.items()
    ]
    header = ["Model", "Top-1", "95% interval", *(BASELINES[name].capitalize() for name in shown)]
    return Table(
        f"Top-1 accuracy on {data}, folds pooled, beside guesses made without a model (%)", header, rows
    )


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


def _changes(given: Mapping[str, Any]) -> Iterator[str]:
    for name, value in given.items():
        if isinstance(value, Mapping):
            yield from _changes(value)
        elif value not in ((), []):
            yield f"{name}={','.join(map(str, value)) if isinstance(value, list | tuple) else value}"
