"""``cxrtrain report``."""

import json
from pathlib import Path

import click

from cxrprep.cli.train.options import PATH, device_option, own_model_option, run_cache_option


@click.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=PATH)
@click.option(
    "--paper", type=PATH, metavar="DIR", help="Write the files of a paper here, instead of the pages."
)
@click.option(
    "--name",
    "names",
    multiple=True,
    help="What the paper calls a run; one for each, in order.  [default: its model, or its folder]",
)
@own_model_option
@run_cache_option
@device_option
@click.option("--json", "as_json", is_flag=True, help="Print the files and the notes as JSON.")
def report(
    runs: tuple[Path, ...],
    paper: Path | None,
    names: tuple[str, ...],
    model: str | None,
    cache: Path | None,
    device: str,
    as_json: bool,
) -> None:
    """Write each run's report.html, or the files of a paper.

    A page holds its run's tables, figures and methods, and needs no other file.

    With --paper, each figure is written as PDF and PNG and each table as CSV and LaTeX, with the cohort, the flow of
    images, the methods, and paper.tex, which includes them all. Several runs are also drawn and tested side by side.
    """
    from cxrprep.train.inference import report as reporting

    written = reporting.report(runs, paper=paper, names=names, model=model, cache=cache, device=device)
    if as_json:
        click.echo(json.dumps({"files": list(map(str, written.files)), "notes": written.notes}, indent=1))
        return
    for note in written.notes:
        click.echo(note, err=True)
    for path in written.files:
        click.echo(path)
