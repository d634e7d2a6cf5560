"""What the user can say about how a dataset is found."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class ScanOptions:
    """None of these enters a feature's key: they decide which images there are, not what is computed."""

    manifest: Path | None = None
    """The user's table, or for a public source the list of images to take."""
    overrides: Path | None = None
    """A table that excludes, inverts, rotates or re-windows images. By default ``overrides.csv`` in the root."""
    masks: Path | None = None
    """A folder of lung masks, named like the images."""
    all_images: bool = False
    """Keep what a source's selection rules leave out, such as laterals and repeats within a study."""
    unlabelled: bool = False
    """The sub-folders are not classes."""
    label_map: tuple[tuple[str, str], ...] = ()
    """Pairs of a label as it is found and the class that it means."""
    patient_pattern: str | None = None
    """A regular expression whose first group finds the patient in a path."""

    path_column: str | None = None
    id_column: str | None = None
    label_column: str | None = None
    patient_column: str | None = None
    view_column: str | None = None
    source_column: str | None = None
    mask_column: str | None = None
    keep_columns: tuple[str, ...] = ()
    """Further columns of the user's table to copy into the manifest."""

    memo: Path | None = None
    """A folder in which what was read from headers and archives is remembered."""
    workers: int | None = None
    """By default, one for each core."""
