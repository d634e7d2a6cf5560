"""One version of a feature, and the key that names its store."""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

Setting = str | int | float | bool

DIGEST_LENGTH = 32
"""An image's identity is its digest of this many hex digits, followed by its lung mask's if it has one."""

# The only settings and the only features that storage knows by name. A flag in their place would change every key.
HIDE_LUNGS = "hide_lungs"
"""The setting that makes a version a control, unless it is ``none``."""
ROBUST = "robust"
"""The setting of a version that shows the lungs alone. Other versions do not record it."""
ON_REQUEST: Mapping[str, Setting] = {HIDE_LUNGS: "none", ROBUST: False}
"""The usual values of those two. A version with another is given only to those who ask for it."""
SKETCH_FEATURE = "sketch"
LUNGS_FEATURE = "lungs"
ADDED_FEATURES = frozenset({SKETCH_FEATURE, LUNGS_FEATURE})
"""The features that a build adds unasked. They are always packed, never advised, and have no control's version."""
SETTINGS_FROM = {"variants": "pzm"}
"""Features that take another's settings too. A variant's moments must be those of its original."""
VARIANT_SUFFIX = "_variant"
"""Ends the name of a robust picture's variant, which is built and packed with that picture and never asked for."""
JPEG2000_SIDE = 512
"""The default of ``reduce_jpeg2000``. The first reader's was 0, and a default build takes the place of its builds."""


def special(settings: Mapping[str, Setting]) -> dict[str, Setting]:
    """Return those of ``settings`` that make a version one that is given only `ON_REQUEST`."""
    return {name: settings[name] for name, usual in ON_REQUEST.items() if settings.get(name, usual) != usual}


def request_suffix(request: Mapping[str, Setting]) -> str:
    """Return what such a version adds to the name of a file or an array, such as ``-hidden-box``."""
    return "".join(
        f"-hidden-{value}" if name == HIDE_LUNGS else f"-{name}" for name, value in request.items()
    )


def request_remark(request: Mapping[str, Setting]) -> str:
    """Return what it adds to a name in a message, such as `` (robust)``."""
    return "".join(" (lungs hidden)" if name == HIDE_LUNGS else f" ({name})" for name in request)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """One version of a feature: everything that decides its values, apart from the image.

    Attributes
    ----------
    feature : str
        The feature's name, such as ``mf``.
    settings : mapping
        The feature's own settings, and those that images were read with.
    revisions : mapping of str to int
        Of the reader and of the feature's algorithm. Each is raised when its numbers change.
    shape : tuple of int
        Of one row.
    dtype : str
        NumPy's name for the type of the values.
    code : str
        For the user's own feature, the fingerprint of its function. A recipe does not say where that lies.
    segmenter : str
        For a version that depends on where the lungs are, a hash of the built-in segmenter's weights.

    Examples
    --------
    >>> recipe = Recipe(feature="cxr", settings={"size": 2}, revisions={"feature": 1}, shape=(2, 2), dtype="uint8")
    >>> recipe.key, recipe.row_bytes
    ('cxr-c71fccb19b44', 4)
    """

    feature: str
    settings: Mapping[str, Setting]
    revisions: Mapping[str, int]
    shape: tuple[int, ...]
    dtype: str
    code: str = ""
    segmenter: str = ""

    @cached_property
    def key(self) -> str:
        """The feature's name and a hash of the recipe, such as ``mf-3fa1c09e77b2``."""
        text = json.dumps(self.to_json(), sort_keys=True)
        return f"{self.feature}-{hashlib.sha256(text.encode()).hexdigest()[:12]}"

    @cached_property
    def row_bytes(self) -> int:
        """The size of one row."""
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    @property
    def hide_lungs(self) -> str:
        """How the lungs are hidden: ``none``, unless this is a control's version."""
        return str(self.settings.get(HIDE_LUNGS, "none"))

    @property
    def robust(self) -> bool:
        """Whether it was computed from the normalised lungs alone."""
        return bool(self.settings.get(ROBUST))

    @property
    def built_as(self) -> str:
        """The feature to ask a build for: its own name, or for a variant its original's."""
        return self.feature.removesuffix(VARIANT_SUFFIX)

    @property
    def variant(self) -> "Recipe":
        """For a robust picture, the version that is computed from the image with another acquisition habit."""
        return replace(self, feature=self.built_as + VARIANT_SUFFIX)

    @property
    def request(self) -> dict[str, Setting]:
        """The settings that must be asked for to get this version. A usual one has none."""
        return special(self.settings)

    @property
    def is_control(self) -> bool:
        """Whether it is a version that only those who ask for it are given."""
        return bool(self.request)

    @property
    def is_picture(self) -> bool:
        """Whether a row is an 8-bit picture, grey or of three channels."""
        return self.dtype == "uint8" and len(self.shape) >= 2 and self.shape[:-2] in ((), (3,))

    def has(self, settings: Mapping[str, Any]) -> bool:
        """Say whether it was made with these settings.

        Parameters
        ----------
        settings : mapping
            By name, with or without the feature's in front, as in ``pzm.order``.

        Returns
        -------
        bool
        """
        prefix = f"{self.built_as}."
        full = {prefix + name: value for name, value in self.settings.items()}
        bare = {name.removeprefix(prefix): value for name, value in self.settings.items()}
        return settings.items() <= {ROBUST: False, **full, **bare, **self.settings}.items()

    def supersedes(self, other: "Recipe") -> bool:
        """Say whether this is the same feature with the same settings, as a later cxrprep computes it.

        Parameters
        ----------
        other : Recipe
            The version that may be outdated.

        Returns
        -------
        bool
        """
        alike = (self.feature, self.code, self.robust) == (other.feature, other.code, other.robust) and any(
            settings.items() <= self.settings.items() for settings in other._settings_today()
        )
        return alike and any(number > other.revisions.get(name, 0) for name, number in self.revisions.items())

    def differs_only_in_reader(self, other: "Recipe") -> bool:
        """Say whether this is ``other`` with a later reader, so that a model trained on that can take this.

        Parameters
        ----------
        other : Recipe
            The earlier version.

        Returns
        -------
        bool
        """
        revisions = {**other.revisions, "reading": self.revisions.get("reading", 0)}
        rebuilt = (replace(other, settings=each, revisions=revisions) for each in other._settings_today())
        return self.supersedes(other) and any(each.key == self.key for each in rebuilt)

    def _settings_today(self) -> list[Mapping[str, Setting]]:
        """Return its settings, and also those that the same command gives today if a default has changed."""
        if (self.revisions.get("reading"), self.settings.get("reduce_jpeg2000")) == (1, 0):
            return [self.settings, {**self.settings, "reduce_jpeg2000": JPEG2000_SIDE}]
        return [self.settings]

    def entries(self, identities: Iterable[str]) -> list[str]:
        """Return what each image is filed under. A lung mask counts only where it changes the result.

        Parameters
        ----------
        identities : iterable of str
            As in `Dataset.identities`.

        Returns
        -------
        list of str
            Each image's digest, followed by its mask's if this version depends on where the lungs are.
        """
        if self.segmenter or self.hide_lungs == "masks":
            return list(identities)
        return [identity[:DIGEST_LENGTH] for identity in identities]

    def to_json(self) -> dict[str, Any]:
        """Return plain values that JSON and TOML can hold.

        Returns
        -------
        dict
            The attributes, by name.
        """
        fields = asdict(self) | {"shape": list(self.shape)}
        return {name: value for name, value in fields.items() if name not in ("code", "segmenter") or value}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        """Undo `to_json`.

        Parameters
        ----------
        fields : mapping
            The attributes, by name.

        Returns
        -------
        Recipe
        """
        return cls(**{**fields, "shape": tuple(fields["shape"])})
