"""What a run will do, fixed before any training: its images, splits, features and settings."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrprep.cache import Recipe
from cxrprep.train.learner import Indices
from cxrprep.train.runs.config import Config, make_config

UNUSED, TRAIN, VALIDATION, TEST = range(4)
ROLES = ("", "train", "val", "test")

HELD_OUT = ""
"""In the ``test_dataset`` column, marks the images that are split into folds."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan:
    """Enough to score, report and predict without the cache."""

    config: Config
    """With every choice made: the datasets, the feature keys and all of the model's settings."""
    cache: str
    classes: tuple[str, ...]
    recipes: Mapping[str, Recipe]
    images: pd.DataFrame
    """The images that are split, then those of each external test dataset. Every cell is text."""
    roles: NDArray[np.uint8]
    """(runs, folds, images that are split), each a position in `ROLES`."""
    left_out: Mapping[str, Mapping[str, int]]
    """How many images were left out for each reason, by ``test_dataset``."""
    notes: tuple[str, ...]
    """What a reader of the results must know."""
    incidental: tuple[str, ...] = ()
    """The settings that do not change the results."""
    files: tuple[str, ...] = ()
    """A hash of each file of weights that training starts from."""

    @cached_property
    def labels(self) -> NDArray[np.int64]:
        """Each image's position in ``classes``."""
        return pd.Index(self.classes).get_indexer(self.images["label"]).astype(np.int64)

    @cached_property
    def groups(self) -> NDArray[np.int64]:
        """Images of one patient, and copies of one image, share a number."""
        return self.images["group"].to_numpy().astype(np.int64)

    @property
    def models(self) -> list[tuple[int, int]]:
        """Each (run, fold)."""
        return [(run, fold) for run, fold in np.ndindex(self.roles.shape[:2])]

    @property
    def control(self) -> str:
        """What was done so that no honest model can beat chance, if anything."""
        hidden = {str(recipe.settings.get("hide_lungs", "none")) for recipe in self.recipes.values()} - {
            "none"
        }
        if self.config.permute_labels:
            return "the labels are permuted by patient"
        return f"the lungs are hidden ({', '.join(sorted(hidden))})" if hidden else ""

    def rows(self, run: int, fold: int, role: int) -> Indices:
        """Return the positions of the images that have this role in one fold."""
        return np.flatnonzero(self.roles[run, fold] == role)

    def scored(self, run: int, fold: int) -> Indices:
        """Return the positions that one fold's model scores: its test part, then every external image."""
        return np.r_[self.rows(run, fold, TEST), self.roles.shape[2] : len(self.images)]

    @cached_property
    def identity(self) -> dict[str, Any]:
        """Everything that decides the results, by the name that an error gives it."""
        config = asdict(replace(self.config, splits="", features={}))
        settings = {
            name: value for name, value in config.pop("settings").items() if name not in self.incidental
        }
        columns = [self.images[name].tolist() for name in ("id", "digest", "label", "group", "source")]
        hashes = {
            "the images, labels or patients": _hash(json.dumps(columns).encode()),
            "the splits": _hash(self.roles.tobytes()),
            "the starting weights": self.files,
        }
        return json.loads(
            json.dumps({f"settings.{name}": value for name, value in settings.items()} | config | hashes)
        )

    @property
    def key(self) -> str:
        """A short hash of the `identity`."""
        return _hash(json.dumps(self.identity, sort_keys=True).encode())[:8]

    def to_json(self) -> dict[str, Any]:
        """Return plain values."""
        return {
            "config": asdict(self.config),
            "cache": self.cache,
            "classes": self.classes,
            "recipes": [recipe.to_json() for recipe in self.recipes.values()],
            "images": self.images.to_dict("list"),
            "roles": [[(fold + ord("0")).tobytes().decode() for fold in run] for run in self.roles],
            "left_out": self.left_out,
            "notes": self.notes,
            "incidental": self.incidental,
            "files": self.files,
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        """Undo `to_json`."""
        roles = [
            [np.frombuffer(fold.encode(), np.uint8) - ord("0") for fold in run] for run in fields["roles"]
        ]
        return cls(
            config=make_config(fields["config"]),
            cache=fields["cache"],
            classes=tuple(fields["classes"]),
            recipes={recipe["feature"]: Recipe.from_json(recipe) for recipe in fields["recipes"]},
            images=pd.DataFrame(fields["images"], dtype=str),
            roles=np.array(roles),
            left_out=fields["left_out"],
            notes=tuple(fields["notes"]),
            incidental=tuple(fields["incidental"]),
            files=tuple(fields["files"]),
        )


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
