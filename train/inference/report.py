"""A run's self-contained page, and the files of a paper. Only Grad-CAM needs torch, the weights and the cache."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from cxrprep.cache import ownership
from cxrprep.cache.outputs import PAPER
from cxrprep.manifests.arguments import PathLike, one_or_many
from cxrprep.manifests.errors import CxrError, InputError
from cxrprep.train.catalogue import NETWORKS
from cxrprep.train.evaluation.drawing import Plot, svg
from cxrprep.train.evaluation.gallery import Overlay
from cxrprep.train.evaluation.pages import data_uri, png_uri, render
from cxrprep.train.evaluation.predictions import Predictions
from cxrprep.train.inference.notable import notable_images, notable_of_finding, typical_images
from cxrprep.train.paper.assembly import write_paper
from cxrprep.train.paper.citations import citations
from cxrprep.train.paper.contents import data_section, heat_plots, score_sections, training_plots
from cxrprep.train.paper.methods import methods
from cxrprep.train.paper.results import Results, name_runs
from cxrprep.train.runs.config import config_text
from cxrprep.train.runs.folder import REPORT, Run, reopened
from cxrprep.train.runs.own_models import Code, is_stored_name, missing_code
from cxrprep.train.runs.plan import HELD_OUT
from cxrprep.train.runs.text import remarks
from cxrprep.train.runs.writing import write_text

_CASES = 6
"""In each gallery."""


@dataclass(frozen=True)
class Report:
    """What `report` wrote.

    Attributes
    ----------
    files : list of Path
        Each run's page, or every file of the paper.
    notes : list of str
        What the paper's files lack, and why.

    Examples
    --------
    >>> report("runs/demo").notes
    []
    """

    files: list[Path]
    notes: list[str]


def report(
    runs: Run | PathLike | Iterable[Run | PathLike],
    *,
    paper: PathLike | None = None,
    names: Iterable[str] = (),
    model: Code | None = None,
    cache: PathLike | None = None,
    device: str = "auto",
) -> Report:
    """Write each run's ``report.html``, or the figures, tables and methods of a paper, as ``cxrtrain report`` does.

    Parameters
    ----------
    runs : Run or path-like, or several
        Finished runs.
    paper : path-like, optional
        A new or empty folder, or one that this wrote before, for the paper's files. No page is then written.
    names : iterable of str, optional
        What the paper calls each run, in order. By default its model, or its folder if the models do not differ.
    model : str or callable, optional
        The code of the runs of the user's own network, for Grad-CAM alone.
    cache : path-like, optional
        The cache or pack, for Grad-CAM alone. By default, the one that each run was trained from.
    device : {"auto", "cpu", "cuda"}
        Where Grad-CAM runs.

    Returns
    -------
    Report
        The files, and notes on them.

    Raises
    ------
    InputError
        If a run is unfinished, the names do not fit the runs, or a file of the user's would be replaced.

    Examples
    --------
    >>> [path.name for path in report("runs/demo").files]
    ['report.html']
    """
    given = [runs] if isinstance(runs, Run | str | os.PathLike) else runs
    opened = list({run.path.resolve(): run for run in map(reopened, given)}.values())
    if model is not None:
        own = [run for run in opened if is_stored_name(run.plan.config.name)] or opened
        opened = [reopened(run, model) if any(run is each for each in own) else run for run in opened]
    names, cache = one_or_many(names), None if cache is None else Path(cache)
    if not opened:
        raise InputError("Give one or more runs to report on.")
    if names and paper is None:
        raise InputError("--name says what a paper calls a run. Give --paper too.")
    if names and not len(names) == len(set(names) - {""}) == len(opened):
        raise InputError(
            f"Give a different --name for each run: there are {len(opened)}, and the names are {names}."
        )
    for run in opened:
        run.require_finished()
    if paper is None:
        return Report([write_report(run, cache, device) for run in opened], [])
    ownership.require_free(Path(paper), PAPER)
    results = (_read(run, cache, device) for run in opened)
    return Report(*write_paper(dict(zip(names or name_runs(opened), results, strict=True)), Path(paper)))


def write_report(run: Run, cache: Path | None = None, device: str = "auto") -> Path:
    """Write ``report.html``. Without what Grad-CAM needs, it says so."""
    results, config = _read(run, cache, device), run.plan.config
    page = render(
        "cxrprep.train.evaluation",
        REPORT,
        title=f"{config.title} on {' + '.join(config.datasets)}",
        remarks=remarks(results.metrics),
        sections=[*score_sections(results), data_section(run.plan)],
        curves=training_plots(results),
        multi_label=config.multi_label,
        explained=results.explained,
        galleries=results.galleries,
        no_galleries=results.no_galleries,
        heat_plots=heat_plots(results),
        no_mean_heat=results.no_mean_heat,
        methods=methods(results),
        citations=citations(run.plan),
        seconds=results.metrics["seconds"],
        config=config_text(config),
        plot_uri=_plot_uri,
        png_uri=png_uri,
    )
    write_text(run.path / REPORT, page)
    return run.path / REPORT


def _plot_uri(plot: Plot) -> str:
    return data_uri(svg(plot.draw, *plot.arguments), "image/svg+xml")


def _read(run: Run, cache: Path | None, device: str) -> Results:
    results, model = Results.read(run), run.plan.config.name
    if model not in NETWORKS and not is_stored_name(model):
        return results
    try:
        if is_stored_name(model) and run.code is None:
            raise missing_code(model)
        return _with_grad_cam(results, cache, device)
    except (CxrError, OSError, ImportError) as error:
        return replace(results, no_galleries=f"There is no Grad-CAM here: {error}")


def _with_grad_cam(results: Results, cache: Path | None, device: str) -> Results:
    from cxrprep.train.inference.ensemble import Ensemble  # These import torch.
    from cxrprep.train.inference.explanation import explain_images
    from cxrprep.train.inference.lung_heat import IMAGES, mean_heat
    from cxrprep.train.inference.overlays import overlay_strip

    ensemble = Ensemble(results.run, device)
    if not ensemble.can_explain():
        return results
    held_out = results.predictions[HELD_OUT]
    chosen = _gallery_rows(held_out)
    rows, targets = zip(*(each for gallery in chosen.values() for each in gallery), strict=True)
    cases = explain_images(ensemble, rows[:1], cache, targets[:1])
    if reason := cases[0].too_coarse:
        return replace(results, no_galleries=f"No Grad-CAM is drawn. {reason}")
    cases += explain_images(ensemble, rows[1:], cache, targets[1:])
    shown = (
        Overlay(case.name, case.finding, overlay_strip(case, ["sum"]), case.heat["sum"]) for case in cases
    )
    galleries = {heading: [next(shown) for _ in gallery] for heading, gallery in chosen.items() if gallery}
    results = replace(results, galleries=galleries)
    if results.run.plan.is_robust:
        cause = "with --robust, the model sees nothing else"
    elif not any(case.lungs is not None and case.lungs.any() for case in cases):
        cause = "these images have no lung masks, or are not frontal chests"
    elif mean := mean_heat(explain_images(ensemble, typical_images(held_out, IMAGES), cache)):
        return replace(results, mean_heat=mean)
    else:
        cause = "too few images have any heat"
    return replace(results, no_mean_heat=f"The share of the heat inside the lungs was not measured: {cause}.")


def _gallery_rows(held_out: Predictions) -> dict[str, list[tuple[int, str]]]:
    """Return each gallery's images, with the finding that each is explained for."""
    if not held_out.multi_label:
        return {
            f"{heading}, and most sure": [(row, "") for row in notable_images(held_out, _CASES, right=right)]
            for heading, right in (("Right", True), ("Wrong", False))
        }
    return {
        f"{finding}, at its highest scores": [
            (row, finding)
            for present, count in ((True, 2), (False, 1))
            for row in notable_of_finding(held_out, finding, count, present=present)
        ]
        for finding in held_out.classes
    }
