"""``cxrprep audit``: whether a score on this data could be believed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from cxrprep.cli.common import cache_option, echo_json, json_option
from cxrprep.cli.prep.store import datasets_argument
from cxrprep.cli.prep.text import counted, label_text


@click.command()
@datasets_argument
@cache_option
@click.option(
    "--source-column",
    default="source",
    metavar="NAME",
    show_default=True,
    help="The manifest's column that says where an image came from; dataset and view work too.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="audit",
    show_default=True,
    help="The folder for the page and the draft override tables.",
)
@json_option
def audit(datasets: tuple[str, ...], cache: Path, source_column: str, out: Path, as_json: bool) -> None:
    """Find copies, shortcuts to the label and odd images.

    The datasets named, or all in the cache, are audited together. No image or label is changed.
    """
    from cxrprep.pipeline.audit import output, run

    done = run.audit(cache, datasets, source_column=source_column)
    drafts = output.write_drafts(done, out)
    page = output.write_page(done, out, drafts)
    if as_json:
        echo_json(done.results | {"page": page, "drafts": drafts})
        return
    _print_summary(done.results)
    click.echo(f"\nPage: {page}")
    for name, path in drafts.items():
        click.echo(f"Draft overrides for {name}, to confirm: {path}")


def _print_summary(results: Mapping[str, Any]) -> None:
    from cxrprep.pipeline.audit.findings import score_rows, source_rows

    classes = results["classes"] | ({"": results["unlabelled"]} if results["unlabelled"] else {})
    click.echo(
        f"{', '.join(results['datasets'])}: {counted(results['images'], 'image')} in "
        f"{counted(results['groups'], 'group')} of a patient and any copies; {label_text(classes)}"
    )
    if results["classes"]:
        _print_table(source_rows(results))
        click.echo(f"Cramer's V: {results['sources']['cramers_v']:.2f}")
    if results["shortcuts"]:
        _print_table(score_rows(results))
    click.echo()
    for finding in results["findings"]:
        click.echo((click.style("Warning: ", fg="yellow") if finding["warning"] else "") + finding["text"])


def _print_table(rows: list[list[str]]) -> None:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    click.echo()
    for name, *cells in rows:
        click.echo("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]))
