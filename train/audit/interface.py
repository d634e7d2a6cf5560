"""``cxrprep audit`` as a function."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cxrprep.cache import layout, outputs, ownership
from cxrprep.manifests.arguments import PathLike, one_or_many
from cxrprep.train.audit import inspection, output


def audit(
    cache: PathLike | None = None,
    datasets: str | Iterable[str] = (),
    *,
    source_column: str = "source",
    out: PathLike = "audit",
) -> dict[str, Any]:
    """Find copies, shortcuts to the label and odd images, and write a page of them. Nothing is changed.

    Parameters
    ----------
    cache : str or path, optional
        A cache folder or pack. By default ``$CXRPREP_CACHE``, else ``cxr-cache``.
    datasets : str or list of str, optional
        The datasets or cohorts to audit together. By default, all that were built.
    source_column : str
        The manifest's column to tabulate by class.
    out : str or path
        The folder for the page and the draft override tables.

    Returns
    -------
    dict
        What ``cxrprep audit --json`` prints, with the ``findings``, the ``page`` and the ``drafts``.

    Examples
    --------
    >>> audit("cxr-cache", "demo")["page"].name
    'audit.html'
    """
    folder = Path(out)
    ownership.require_free(folder, outputs.AUDIT)
    done = inspection.audit(layout.cache_path(cache), one_or_many(datasets), source_column=source_column)
    drafts = output.write_drafts(done, folder)
    return done.results | {"page": output.write_page(done, folder, drafts), "drafts": drafts}
