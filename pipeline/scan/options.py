"""What the user can say about how a dataset is found."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class ScanOptions:
    """Which images a dataset has, and what is known of them. None of these enters a feature's key."""

    manifest: Path | None = None
    """The user's table, or for a public dataset the list of images to take."""
    overrides: Path | None = None
    """A table that excludes, inverts, rotates or re-windows images. By default ``overrides.csv`` in the root."""
    masks: Path | None = None
    """A folder of lung masks, named like the images."""
    all_images: bool = False
    """Keep what an adapter's selection rules leave out, such as laterals and repeats within a study."""
    unlabelled: bool = False
    """The sub-folders are not classes."""
    label_map: tuple[tuple[str, str], ...] = ()
    """Pairs of a label as it is found and the class that it means."""
    patient_pattern: str | None = None
    """A regular expression whose first group finds the patient in a path."""
    given_ids_only: bool = False
    """Take patients from the table and the pattern alone, whatever DICOM headers say."""
    source_name: str | None = None
    """The hospital or collection of the images that name none."""

    path_column: str | None = None
    id_column: str | None = None
    label_column: str | None = None
    patient_column: str | None = None
    view_column: str | None = None
    source_column: str | None = None
    mask_column: str | None = None
    reader_column: str | None = None
    finding_column: tuple[str, ...] = ()
    """Columns that each say whether one finding is present, or that name findings."""
    keep_columns: tuple[str, ...] = ()
    """Further columns of the user's table to copy into the manifest."""

    memo: Path | None = None
    """A folder in which what was read from headers and archives is remembered."""
    workers: int | None = None
    """By default, one for each core."""
    progress: Callable[[int, int], None] | None = field(default=None, compare=False)
    """Told how many files have been opened, and of how many."""


USER_OPTIONS = [
    option.name for option in fields(ScanOptions) if option.name not in ("memo", "workers", "progress")
]
"""The fields that decide what a scan finds. The others only say how it is run."""
