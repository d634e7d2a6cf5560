"""Puts one or more runs' methods, tables and figures together as a paper's folder."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from cxrprep.train.evaluation.drawing import Plot, undrawable
from cxrprep.train.evaluation.gallery import gallery
from cxrprep.train.evaluation.latex import foreign_characters
from cxrprep.train.paper.citations import citations
from cxrprep.train.paper.comparisons import comparison_sections
from cxrprep.train.paper.contents import (
    Section,
    data_section,
    heat_plots,
    score_sections,
    training_plots,
)
from cxrprep.train.paper.document import Methods, paper_files
from cxrprep.train.paper.folder import write_folder
from cxrprep.train.paper.methods import COMPARISON, methods
from cxrprep.train.paper.results import Results


def write_paper(runs: Mapping[str, Results], folder: Path) -> tuple[list[Path], list[str]]:
    """Write the named runs' files, and return their paths, and notes on names that cannot be shown everywhere."""
    compared, tested = comparison_sections(runs)
    texts = [
        Methods(
            f"Methods of {name}",
            methods(results),
            {"The run's own notes": results.metrics["notes"], "What to cite": citations(results.run.plan)},
        )
        for name, results in runs.items()
    ]
    texts += [Methods("Methods of the comparison", [COMPARISON])] * tested
    sections = [*_data_sections(runs), *compared]
    for name, results in runs.items():
        sections += [_of_run(section, name, len(runs) > 1) for section in _run_sections(results)]
    files = paper_files(texts, sections)
    write_folder(folder, files)
    return [folder / name for name in sorted(files)], _notes(runs, files)


def _data_sections(runs: Mapping[str, Results]) -> list[Section]:
    """Return one section if the runs have the same images, and otherwise one for each run."""
    first, *others = sections = [data_section(results.run.plan) for results in runs.values()]
    if all(other.tables == first.tables for other in others):
        return [first]
    return [_of_run(section, name, named=True) for name, section in zip(runs, sections, strict=True)]


def _run_sections(results: Results) -> list[Section]:
    plots = training_plots(results) + heat_plots(results)
    plots += [
        Plot(
            f"grad-cam {heading.partition(',')[0]}",
            f"Grad-CAM for {results.explained}. {heading}.",
            gallery,
            (cases,),
        )
        for heading, cases in results.galleries.items()
    ]
    return score_sections(results) + [Section(prefix="", heading="The model", plots=plots)] * bool(plots)


def _of_run(section: Section, name: str, named: bool) -> Section:
    """Return a section that says which run it is of, if that is not plain."""
    if not named:
        return section
    heading = section.heading if section.heading.startswith(f"{name} on ") else f"{name}. {section.heading}"
    return replace(section, prefix=f"{name} {section.prefix}", heading=heading)


def _notes(runs: Mapping[str, Results], files: Mapping[str, bytes]) -> list[str]:
    notes = [f"{name}: {results.no_galleries}" for name, results in runs.items() if results.no_galleries]
    text = "".join(data.decode() for name, data in files.items() if name.endswith((".csv", ".txt")))
    if foreign := foreign_characters(text):
        notes.append(
            f"pdfLaTeX shows the characters {foreign[:20]} as code points. To see them, use XeLaTeX or LuaLaTeX with "
            "a font that has them."
        )
    drawn = "".join(name + "".join(results.run.plan.classes) for name, results in runs.items())
    if missing := undrawable(drawn):
        notes.append(
            f"Matplotlib knows no font with the characters {missing[:20]}, so the figures show boxes for them. "
            "Install one, delete Matplotlib's font cache, and run the command again."
        )
    return notes
