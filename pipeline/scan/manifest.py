"""From an adapter's rows to a checked manifest."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cxrprep.manifests.checks import as_manifest
from cxrprep.manifests.spellings import with_canonical_demographics
from cxrprep.pipeline.scan.labelling import with_final_labels
from cxrprep.pipeline.scan.masks import with_masks
from cxrprep.pipeline.scan.options import ScanOptions
from cxrprep.pipeline.scan.overrides import OVERRIDES, apply_overrides
from cxrprep.pipeline.scan.result import ScanResult
from cxrprep.pipeline.scan.summary import describe_scan


@dataclass(frozen=True, kw_only=True)
class Scan:
    """A dataset's images. A listed file that is missing or unreadable has a row, so that a build reports it."""

    source: str
    root: Path
    manifest: pd.DataFrame
    left_out: pd.DataFrame
    """The ``path`` and ``reason`` of all that was passed over on purpose."""
    notes: tuple[str, ...] = ()


def finish_scan(name: str, root: Path, found: ScanResult, options: ScanOptions) -> Scan:
    """Check an adapter's rows, and apply the user's label map, masks and overrides to them.

    Parameters
    ----------
    name : str
        The adapter's name, which is the source of the rows that give none.
    root : Path
        The folder that was scanned.
    found : ScanResult
        What the adapter returned, with at least one row.
    options : ScanOptions
        What the user said about the dataset.

    Returns
    -------
    Scan
        The manifest, with notes that describe it.
    """
    left_out, notes = list(found.left_out), list(found.notes)
    manifest = as_manifest(pd.DataFrame(found.rows), (options.source_name or name).strip().casefold())
    manifest = with_canonical_demographics(manifest)
    if options.masks:
        manifest = with_masks(manifest, root, options.masks, notes)
    if (overrides := options.overrides or root / OVERRIDES).is_file() or options.overrides:
        manifest = apply_overrides(manifest, overrides, found.without_sidecar, left_out)
        notes.append(f"Applied the overrides in {overrides}.")
    labelled = with_final_labels(manifest, options, notes)
    changed = options.masks or overrides.is_file() or not labelled.columns.equals(manifest.columns)
    manifest = as_manifest(labelled, name) if changed else labelled
    passed_over = pd.DataFrame(left_out, columns=["path", "reason"], dtype=str)
    notes += describe_scan(manifest, passed_over, root, found.modalities)
    return Scan(source=name, root=root, manifest=manifest, left_out=passed_over, notes=tuple(notes))
