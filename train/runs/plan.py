"""What a run will do, fixed before any training: its images, splits, features and settings."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrprep.cache import Recipe
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.labels import canonical_label
from cxrprep.manifests.settings import recorded, suggest
from cxrprep.manifests.vocabulary import canonical_finding
from cxrprep.train.learner import Indices
from cxrprep.train.runs.config import SHORTHANDS, Config, make_config
from cxrprep.train.runs.own_models import without_references
from cxrprep.train.runs.targets import read_targets, target_columns

UNUSED, TRAIN, VALIDATION, TEST = range(4)
"""An image's role in one fold: the part that it is in, if any."""

HELD_OUT = ""
"""In the ``test_dataset`` column, marks the images that are split into folds."""


class Member(NamedTuple):
    """Names what one fold of one repeat trains."""

    repeat: int
    fold: int


FINAL = Member(1_000_000, 0)
"""The model that is trained on all that the folds divide. It is in no repeat, and the job of fold 0 trains it."""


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
    """(repeats, folds, images that are split)."""
    left_out: Mapping[str, Mapping[str, int]]
    """How many images were left out for each reason, by ``test_dataset``."""
    notes: tuple[str, ...]
    """What a reader of the results must know."""
    resume_exempt: tuple[str, ...] = ()
    """The settings that do not change the results."""
    weight_hashes: tuple[str, ...] = ()
    """A hash of each file of weights that training starts from."""
    added: tuple[str, ...] = ()
    """The last of the external test sets, which were added after training and are no part of the `identity`."""

    @cached_property
    def labels(self) -> NDArray[np.int64]:
        """Each image's position in ``classes``; or where those are findings, its `read_targets`."""
        if self.config.multi_label:
            return read_targets(self.config, self.images)
        return pd.Index(self.classes).get_indexer(self.images["label"]).astype(np.int64)

    @cached_property
    def groups(self) -> NDArray[np.int64]:
        """Images of one patient, and copies of one image, share a number."""
        return self.images["group"].to_numpy().astype(np.int64)

    @property
    def members(self) -> list[Member]:
        """Each fold of each repeat."""
        return [Member(*each) for each in np.ndindex(self.roles.shape[:2])]

    @property
    def external(self) -> list[str]:
        """The names of the external test sets: the data's own test parts, then the test datasets."""
        return [name for name in self.left_out if name != HELD_OUT]

    @property
    def has_training(self) -> bool:
        """Whether each member's training images are known. Predictions from elsewhere may come without them."""
        return bool((self.roles == TRAIN).any(axis=2).all())

    @property
    def control(self) -> str:
        """What was done so that no honest model can beat chance, if anything."""
        hidden = {str(recipe.settings.get("hide_lungs", "none")) for recipe in self.recipes.values()}
        hidden.discard("none")
        if self.config.permute_labels:
            return "the labels are permuted by patient"
        return f"the lungs are hidden ({', '.join(sorted(hidden))})" if hidden else ""

    @property
    def is_robust(self) -> bool:
        """Whether the model is shown the lungs alone."""
        return any(recipe.segmenter and recipe.hide_lungs == "none" for recipe in self.recipes.values())

    def members_of(self, images: pd.DataFrame) -> NDArray[np.bool_]:
        """Return which of some rows of ``images`` are of each class, or have each finding: (rows, classes)."""
        if self.config.multi_label:
            return read_targets(self.config, images) == 1
        return images["label"].to_numpy()[:, np.newaxis] == np.array(self.classes, object)

    def sizes(self, images: pd.DataFrame) -> dict[str, int]:
        """Return how many of some rows of ``images`` are of each class, or have each finding."""
        return dict(zip(self.classes, self.members_of(images).sum(axis=0).tolist(), strict=True))

    def class_named(self, text: str) -> str:
        """Return the class or finding that some text spells."""
        spelt = (
            text
            if text in self.classes
            else (canonical_finding if self.config.findings else canonical_label)(text)
        )
        if spelt not in self.classes:
            kind = "finding" if self.config.multi_label else "class"
            raise InputError(f"The run has no {kind} {spelt!r}. {suggest(spelt, self.classes)}")
        return spelt

    def name(self, member: Member) -> str:
        """Return what messages and figures call a member."""
        if member == FINAL:
            return "the final model"
        return f"repeat {member.repeat}, " * (len(self.roles) > 1) + f"fold {member.fold}"

    def rows(self, member: Member, *roles: int) -> Indices:
        """Return the positions of the images that have one of these roles for a member."""
        if member == FINAL:
            return np.flatnonzero(np.isin(np.where(self.roles.any(axis=(0, 1)), TRAIN, UNUSED), roles))
        return np.flatnonzero(np.isin(self.roles[member], roles))

    def scored(self, member: Member) -> Indices:
        """Return the positions that a member scores: its test part, then every external image."""
        return np.r_[self.rows(member, TEST), self.roles.shape[2] : len(self.images)]

    def flow(self, name: str) -> dict[str, Any]:
        """Return how many images of a set were ``found``, were ``left_out`` for each reason, and were ``used``.

        A dataset's own test part is a set of its own, and is not among those found for `HELD_OUT`.
        """
        left_out, kept = dict(self.left_out[name]), int((self.images["test_dataset"] == name).sum())
        found = kept + sum(left_out.values())
        if name == HELD_OUT and (unused := int((self.roles == UNUSED).all(axis=(0, 1)).sum())):
            left_out["in no split"] = unused
        return {"found": found, "left_out": left_out, "used": found - sum(left_out.values())}

    @cached_property
    def identity(self) -> dict[str, Any]:
        """Everything that decides the results, by the name that an error gives it."""
        # The hashes cover the three options that are blanked here.
        config = recorded(replace(self.config, splits="", features={}, pool_test=False))
        del config["final"]  # It changes no fold, so a finished run can be given it.
        config = {name: value for name, value in config.items() if name not in SHORTHANDS}
        settings = {
            name: value for name, value in config.pop("settings").items() if name not in self.resume_exempt
        }
        names = ("id", "digest", "label", "patient_id", "group", "source", *target_columns(self.config))
        planned = self.images[~self.images["test_dataset"].isin(self.added)]
        columns = [planned[name].tolist() for name in names]
        hashes = {
            "the images, labels or patients": _hash(json.dumps(columns).encode()),
            "the splits": _hash(self.roles.tobytes()),
            "the starting weights": self.weight_hashes,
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
            "images": {name: cells.tolist() for name, cells in self.images.items()},
            "roles": self.roles.tolist(),
            "left_out": self.left_out,
            "notes": self.notes,
            "incidental": self.resume_exempt,
            "files": self.weight_hashes,
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        """Undo `to_json`."""
        # Earlier plans have a string of digits for each fold, where later ones have a list.
        roles = [[list(fold) for fold in repeat] for repeat in fields["roles"]]
        return cls(
            config=make_config(without_references(fields["config"])),
            cache=fields["cache"],
            classes=tuple(fields["classes"]),
            recipes={recipe["feature"]: Recipe.from_json(recipe) for recipe in fields["recipes"]},
            images=pd.DataFrame(fields["images"], dtype=str),
            roles=np.array(roles, np.uint8),
            left_out=fields["left_out"],
            notes=tuple(fields["notes"]),
            resume_exempt=tuple(fields["incidental"]),
            weight_hashes=tuple(fields["files"]),
        )


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
