"""``cxrprep audit``: whether a score on this data could be believed."""

from pathlib import Path
from typing import Any

import click

import cxrprep
from cxrprep.cli.common import cache_option, echo_json, json_option
from cxrprep.cli.prep.store import datasets_argument
from cxrprep.cli.prep.text import label_text
from cxrprep.manifests.wording import counted


@click.command()
@datasets_argument
@cache_option
@click.option(
    "--source-column",
    default="source",
    metavar="NAME",
    show_default=True,
    help="The manifest's column to tabulate by class. Columns of sites, views and scanners are guessed from unasked.",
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
    results = cxrprep.audit(cache, datasets, source_column=source_column, out=out)
    if as_json:
        echo_json(results)
        return
    _print_summary(results)
    click.echo(f"\nPage: {results['page']}")
    for name, path in results["drafts"].items():
        click.echo(f"Draft overrides for {name}, to confirm: {path}")


def _print_summary(results: dict[str, Any]) -> None:
    from cxrprep.train.audit.findings import shortcut_table, source_table
    from cxrprep.train.evaluation.finding_tables import guesses_table
    from cxrprep.train.evaluation.outside import outside_table

    classes = results["classes"] | ({"": results["unlabelled"]} if results["unlabelled"] else {})
    click.echo(
        f"{', '.join(results['datasets'])}: {counted(results['images'], 'image')} in "
        f"{counted(results['groups'], 'group')} of a patient and any copies; {label_text(classes)}"
    )
    if results["sources"]["columns"]:
        click.echo(f"\n{source_table(results).text()}")
        click.echo(f"Cramer's V: {results['sources']['cramers_v']:.2f}")
    if results["by_finding"]:
        click.echo(f"\n{guesses_table(results['by_finding']).text()}")
    if results["shortcuts"]:
        click.echo(f"\n{shortcut_table(results).text()}")
        if outside := results["shortcuts"]["outside_lungs"]:
            click.echo(f"\n{outside_table(outside).text()}")
    click.echo()
    for finding in results["findings"]:
        click.echo((click.style("Warning: ", fg="yellow") if finding["warning"] else "") + finding["text"])
