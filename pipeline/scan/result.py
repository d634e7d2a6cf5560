"""What an adapter hands back."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import pandas as pd

Row = dict[str, str]


@dataclass
class ScanResult:
    """The images under a root. No rows and nothing left out means that the root is not this adapter's."""

    rows: list[Row] | pd.DataFrame
    """Manifest rows in a fixed order. Only ``path`` is needed: ``id`` and ``source`` have defaults."""
    left_out: list[tuple[str, str]] = field(default_factory=list)
    """Each path that was passed over on purpose, with the reason."""
    notes: list[str] = field(default_factory=list)
    """What the user should know about the choices made."""
    without_sidecar: Collection[str] = ()
    """Ids of the rows whose sidecar does not exist. They fail unless an override gives their polarity."""
    modalities: Mapping[str, str] = field(default_factory=dict)
    """What each path's header states, if the adapter takes more than one modality."""
