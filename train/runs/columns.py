"""Any manifest column for a run's images: from the run if it kept it, and otherwise from the cache."""

import contextlib
from pathlib import Path

import pandas as pd

from cxrprep.cache import Dataset, open_dataset
from cxrprep.cache.recipes import DIGEST_LENGTH
from cxrprep.manifests.columns import DATASET
from cxrprep.manifests.errors import CxrError, InputError
from cxrprep.manifests.settings import suggest
from cxrprep.manifests.tables import find_column
from cxrprep.manifests.wording import counted
from cxrprep.train.runs.folder import Run


def read_column(run: Run, name: str, cache: Path | None) -> tuple[pd.Series, list[str]]:
    """Return a cell for each of the run's images, under the column's own heading, and notes on any not found."""
    plan, added = run.plan, {test.name: test.cache for test in run.added}
    heading = find_column(plan.images, [name])
    cells = plan.images[heading].fillna("") if heading else pd.Series("", plan.images.index, dtype=str)
    headings: list[str] = []
    problems = []
    for (test_set, dataset), images in plan.images.groupby(["test_dataset", DATASET], sort=False):
        if cells[images.index].ne("").any():
            continue
        try:
            data = _open(str(dataset), cache, added.get(str(test_set), plan.cache))
        except CxrError as error:
            problems.append(
                f"The run did not keep {name} for {dataset}, and the cache cannot give it: {error}"
            )
            continue
        headings += list(data.manifest.columns)
        if column := find_column(data.manifest, [name]):
            cached = dict(
                zip(zip(data.column("id"), data.digests, strict=True), data.column(column), strict=True)
            )
            found = [
                cached.get(key)
                for key in zip(images["id"], images["digest"].str[:DIGEST_LENGTH], strict=True)
            ]
            heading, cells.loc[images.index] = heading or column, [cell or "" for cell in found]
            if lost := found.count(None):
                problems.append(
                    f"The cache no longer has {counted(lost, 'image')} of {dataset}, whose {name} is unknown."
                )
    if cells.ne("").any():
        return cells.rename(heading), problems
    if problems:
        raise InputError(f"{problems[0]}\nGive the cache that the run was made from with --cache.")
    if heading:
        raise InputError(f"The {heading} of every image is unknown, so it makes no subgroups.")
    raise InputError(
        f"The data has no column {name!r}. {suggest(name, dict.fromkeys(headings))} "
        "To add one from your table, build again with --keep-column."
    )


def _open(dataset: str, given: Path | None, recorded: str) -> Dataset:
    """Open a dataset in the given cache, or else in its own: a run's test sets may each come from another."""
    try:
        return open_dataset(given or recorded, dataset)
    except CxrError:
        with contextlib.suppress(CxrError):
            return open_dataset(recorded, dataset)
        raise
