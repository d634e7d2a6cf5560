"""What a source's scanner hands back."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, str]


@dataclass
class Found:
    """The images under a root. No rows and nothing left out means that the root is not this source's."""

    rows: list[Row] | pd.DataFrame
    """Manifest rows in a fixed order. Only ``path`` is needed: ``id`` and ``source`` have defaults."""
    left_out: list[tuple[str, str]] = field(default_factory=list)
    """Each path that was passed over on purpose, with the reason."""
    notes: list[str] = field(default_factory=list)
    """What the user should know about the choices made."""
    without_sidecar: Collection[str] = ()
    """Ids of the rows whose sidecar does not exist. They fail unless an override gives their polarity."""
