"""One version of a feature, and the key that names its store."""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

Setting = str | int | float | bool

DIGEST_LENGTH = 32
"""An image's identity is its digest of this many hex digits, followed by its lung mask's if it has one."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Everything that decides a feature's values, apart from the image."""

    feature: str
    settings: Mapping[str, Setting]
    revisions: Mapping[str, int]
    """Of the reader and of the feature's algorithm. Each is raised when its numbers change."""
    shape: tuple[int, ...]
    """Of one row."""
    dtype: str

    @cached_property
    def key(self) -> str:
        """The feature's name and a hash of the recipe, such as ``mf-3fa1c09e77b2``."""
        text = json.dumps(self.to_json(), sort_keys=True)
        return f"{self.feature}-{hashlib.sha256(text.encode()).hexdigest()[:12]}"

    @cached_property
    def row_bytes(self) -> int:
        """The size of one row."""
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def entries(self, identities: Iterable[str]) -> list[str]:
        """Return what each image is filed under. A lung mask counts only where it changes the result."""
        if self.settings.get("hide_lungs") == "masks":
            return list(identities)
        return [identity[:DIGEST_LENGTH] for identity in identities]

    def to_json(self) -> dict[str, Any]:
        """Return plain values that JSON and TOML can hold."""
        return asdict(self) | {"shape": list(self.shape)}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        """Undo `to_json`."""
        return cls(**{**fields, "shape": tuple(fields["shape"])})
