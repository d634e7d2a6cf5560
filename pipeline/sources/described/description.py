"""What a source's TOML file can say. A *field* is a column under our name for it, such as ``patient_id``."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import resources

from cxrprep.manifests.settings import make_settings


@dataclass(frozen=True, kw_only=True)
class Table:
    """One kind of table in a release. It lists the images, unless it is joined ``on`` a field."""

    files: Mapping[str, str] = field(default_factory=dict)
    """A regular expression for each file's name without its ending, with the part of the split that it holds."""
    paths: str = ""
    """In place of ``files``, a regular expression whose groups take the fields from each image's path."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """The heading of each field. Lines with a ``reader`` are opinions, and are put to the vote."""
    optional: tuple[str, ...] = ()
    """The fields that a file may lack."""
    on: str = ""
    """The field by which the table is joined. Without ``columns``, each line of the file is that field."""
    without: str = ""
    """The note for a root that lacks this table."""
    findings: tuple[str, ...] = ()
    """All that the table labels, by the vocabulary's names. The others stay unstated."""
    names: str = ""
    """The field that names an image's findings. Without it, each has a column."""


@dataclass(frozen=True, kw_only=True)
class Description:
    """A source's tables, and the rules that make fields of theirs. The rules apply in the order below.

    They must give ``file``, by which `Release.locate` finds an image, and ``path``, where it usually lies.
    """

    tables: tuple[Table, ...]
    patient_folders: str = ""
    """A regular expression for the folder with which ``file`` starts, if it is more than a file's name."""
    kinds: Mapping[str, list[str]] = field(default_factory=dict)
    """The source's own findings that each count as one of the vocabulary."""
    more_names: bool = False
    """Whether a cell may name other findings than the table's, which are then passed over and not refused."""
    unsure: tuple[str, ...] = ()
    """Names in a cell of findings which leave the others unstated."""
    patterns: Mapping[str, str] = field(default_factory=dict)
    """For a field, a regular expression that its filled cells must match. Its groups become fields."""
    templates: Mapping[str, str] = field(default_factory=dict)
    """Fields made of others, as in ``{folder}/{file}``."""
    sums: Mapping[str, list[str]] = field(default_factory=dict)
    """Fields that are the sum of others. A term that starts with ``-`` is taken away."""
    values: Mapping[str, dict[str, str]] = field(default_factory=dict)
    """For a field, what the source's own codes mean. Codes are written in lower case."""
    views: tuple[str, ...] = ()
    """The views that are kept; by default all."""
    keep: tuple[str, ...] = ()
    """Fields to store besides the manifest's usual columns."""
    headers: bool = False
    """Whether sex, age, view and manufacturer are read from DICOM headers."""
    notes: tuple[str, ...] = ()


def load(name: str) -> Description:
    """Return the description in this package's ``NAME.toml``."""
    text = resources.files(__package__).joinpath(f"{name}.toml").read_text("utf-8")
    return make_settings(Description, tomllib.loads(text))
