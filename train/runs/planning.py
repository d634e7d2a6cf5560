"""From a configuration and a cache to a plan, or to the reason why there can be none."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrprep.cache import Dataset, FeatureArray, Recipe, open_dataset
from cxrprep.cache.copies import disagreeing, find_copies, has_sketches
from cxrprep.cache.shortcuts import MAX_CLASSES, sources_of
from cxrprep.manifests.columns import DATASET, FRAME, MEMBER
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.labels import class_order
from cxrprep.manifests.splits import patient_groups
from cxrprep.manifests.tables import find_column
from cxrprep.train.learner import Learner
from cxrprep.train.runs.choice import choose_dataset, choose_recipes, selected, too_few_classes
from cxrprep.train.runs.config import OWN_SPLIT, PROTOCOLS, Config
from cxrprep.train.runs.learners import make_learner
from cxrprep.train.runs.plan import HELD_OUT, UNUSED, Plan
from cxrprep.train.runs.splitting import assign_roles, permuted, protocol_groups

if TYPE_CHECKING:
    import torch

MAX_SOURCES = 1000

Mask = NDArray[np.bool_]


@dataclass(frozen=True, kw_only=True)
class Prepared:
    """A plan, with its learner and its images open."""

    plan: Plan
    learner: Learner
    inputs: Mapping[str, FeatureArray]
    data: Dataset
    external: list[Dataset]
    split_groups: NDArray[np.int64]
    """What the protocol keeps together: the patients, unless a looser one was asked for."""
    chosen: list[str]
    """What was chosen, for the user to see before training starts."""


def prepare(config: Config, cache: Path, device: "torch.device") -> Prepared:
    """Make every choice that the configuration leaves open, and check that the cache can serve it."""
    why = ""
    if not config.datasets:
        name, why = choose_dataset(cache)
        config = replace(config, datasets=(name,))
    whole = open_dataset(cache, *config.datasets)
    manifest = _manifest(whole)
    labelled, wanted = (manifest["label"] != "").to_numpy(), selected(manifest, config.where)
    kept = np.flatnonzero(labelled & wanted)
    data, manifest = whole.take(kept), manifest.take(kept).reset_index(drop=True)
    classes = _classes(whole, manifest, config)
    left_out = {HELD_OUT: _left_out(whole, {"unlabelled": ~labelled, "not selected by --where": ~wanted})}

    learner = make_learner(config, device)
    recipes = choose_recipes(whole, learner.features, config)
    extra = learner.extra_features(whole, recipes) if hasattr(learner, "extra_features") else {}
    recipes = {feature: recipes[feature] for feature in learner.features} | dict(extra)
    _require_complete(whole, recipes)
    settings = learner.settings

    # Groups come from every row, since an image that is left out can still show two patient ids to be one.
    copies = find_copies(whole)
    patients = patient_groups(whole.manifest, copies[["a", "b"]].to_numpy())[kept]
    images = _images(data, manifest, sources_of(data.manifest, config.source_column), patients, HELD_OUT)
    if (count := images["source"].nunique()) > MAX_SOURCES:
        raise InputError(
            f"{config.source_column} has {count:,} values, and the limit for sources is {MAX_SOURCES:,}."
        )
    if config.permute_labels:
        images["label"] = permuted(images["label"], patients, config.seed)
    split_groups = protocol_groups(config.protocol, manifest, patients)
    roles, split_notes = assign_roles(
        config, manifest, images, split_groups, validation=learner.needs_validation
    )

    trained = kept[(roles != UNUSED).any(axis=(0, 1))]
    tables, external = [images], []
    for name in dict.fromkeys(config.test_datasets):
        other = open_dataset(cache, name)
        _require_complete(other, {feature: recipes[feature] for feature in learner.features})
        other, table, left_out[name] = _external(whole, trained, other, classes, config.source_column)
        external.append(other)
        tables.append(table)
    notes = _notes(config, [whole, *external], images, copies) + split_notes
    notes += [_left_out_note(name or whole.name, counts) for name, counts in left_out.items() if counts]

    plan = Plan(
        config=replace(
            config,
            test_datasets=tuple(dict.fromkeys(config.test_datasets)),
            feature_keys=tuple(recipe.key for recipe in recipes.values()),
            features={},
            settings=asdict(settings),
            splits=config.splits if config.splits in ("", OWN_SPLIT) else str(Path(config.splits).absolute()),
        ),
        cache=str(whole.cache),
        classes=classes,
        recipes=recipes,
        images=pd.concat(tables, ignore_index=True).fillna("").astype(str),
        roles=roles,
        left_out=left_out,
        notes=tuple(notes),
        incidental=getattr(settings, "incidental", ()),
        files=tuple(map(_hash_file, settings.files())) if hasattr(settings, "files") else (),
    )
    sizes = ", ".join(f"{(images['label'] == label).sum():,} {label}" for label in classes)
    chosen = [
        f"Data: {whole.name}{why and f' ({why})'}: {sizes}; {len(np.unique(patients)):,} groups of patients and copies",
        f"Model: {config.model}, on {device}, from {' and '.join(plan.config.feature_keys)}",
        *([f"Control: {plan.control}."] if plan.control else []),
        *notes,
    ]
    inputs = {feature: data.array(feature, recipe.key) for feature, recipe in recipes.items()}
    return Prepared(
        plan=plan,
        learner=learner,
        inputs=inputs,
        data=data,
        external=external,
        split_groups=split_groups,
        chosen=chosen,
    )


def _manifest(data: Dataset) -> pd.DataFrame:
    return data.manifest if DATASET in data.manifest else data.manifest.assign(**{DATASET: data.name})


def _classes(whole: Dataset, manifest: pd.DataFrame, config: Config) -> tuple[str, ...]:
    classes = class_order(manifest["label"])
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{whole.name} has {len(classes):,} classes, and the limit is {MAX_CLASSES}. Check its labels."
        )
    if len(classes) > 1:
        return classes
    if config.where:
        raise InputError(f"--where {' '.join(config.where)} leaves fewer than two classes of {whole.name}.")
    raise too_few_classes(whole, classes)


def _require_complete(data: Dataset, recipes: Mapping[str, Recipe]) -> None:
    for feature, recipe in recipes.items():
        built = any(recipe.key == each.key for each in data.recipes(feature))
        # Asking by settings as well makes the error name the command that builds this very version.
        data.array(feature, recipe.key, **({} if built else recipe.settings)).require_complete()
    if has_sketches(data):
        data.array("sketch").require_complete()


def _images(
    data: Dataset, manifest: pd.DataFrame, sources: pd.Series, groups: NDArray[np.int64], test_dataset: str
) -> pd.DataFrame:
    """Return the columns that a run keeps. The user's other columns may identify people, so they stay behind."""
    names = [
        name
        for name in ("id", DATASET, "path", MEMBER, FRAME, "patient_id", "label", "view")
        if name in manifest
    ]
    return manifest[names].assign(
        source=sources, group=groups.astype(str), digest=data.identities, test_dataset=test_dataset
    )


def _external(
    whole: Dataset, trained: NDArray[np.intp], other: Dataset, classes: tuple[str, ...], source_column: str
) -> tuple[Dataset, pd.DataFrame, dict[str, int]]:
    """Return the images of ``other`` that are a fair test of models that have seen ``trained``."""
    manifest = _manifest(other)
    both = pd.concat([_manifest(whole), manifest], ignore_index=True).fillna("")
    groups = patient_groups(both, find_copies(whole, other)[["a", "b"]].to_numpy())
    seen, groups = groups[trained], groups[len(whole) :]
    reasons = {
        "unlabelled": (manifest["label"] == "").to_numpy(),
        "of a class that the model does not know": ~manifest["label"].isin(classes).to_numpy(),
        "of patients, or copies of images, that were trained on": np.isin(groups, seen),
    }
    counts = _left_out(other, reasons)
    kept = np.flatnonzero(~np.any(list(reasons.values()), axis=0))
    if not len(kept):
        raise InputError(f"Nothing is left to test on. {_left_out_note(other.name, counts)}")
    data, manifest = other.take(kept), manifest.take(kept).reset_index(drop=True)
    sources = sources_of(data.manifest, find_column(data.manifest, [source_column]) or "source")
    return data, _images(data, manifest, sources, groups[kept], other.name), counts


def _left_out(data: Dataset, reasons: Mapping[str, Mask]) -> dict[str, int]:
    """Count the failed images, and each other one under the first reason that applies to it."""
    counts, gone = {"failed in the build": len(data.failed)}, np.zeros(len(data), dtype=bool)
    for reason, applies in reasons.items():
        counts[reason] = int((applies & ~gone).sum())
        gone |= applies
    return {reason: count for reason, count in counts.items() if count}


def _left_out_note(name: str, counts: Mapping[str, int]) -> str:
    return (
        f"Images left out of {name}: {'; '.join(f'{count:,} {reason}' for reason, count in counts.items())}."
    )


def _notes(config: Config, datasets: list[Dataset], images: pd.DataFrame, copies: pd.DataFrame) -> list[str]:
    whole, notes = datasets[0], []
    if config.protocol != "patient":
        notes.append(f"Split by {config.protocol}, which inflates scores: {PROTOCOLS[config.protocol]}.")
    elif unknown := int((images["patient_id"] == "").sum()):
        notes.append(
            f"{'No image has a' if unknown == len(images) else f'{unknown:,} images have no'} patient id, so they are "
            "split by image, with copies together. If a patient has several images, the scores are inflated."
        )
    if not has_sketches(*datasets):
        notes.append(
            "Built with --no-sketch: only exact copies were looked for, and thumbnails were not scored."
        )
    if len(copies) and config.protocol == "patient":
        clashes = len(disagreeing(copies, whole.manifest["label"]))
        differ = f"; {clashes:,} of them are labelled differently (see `cxrprep audit`)" if clashes else ""
        notes.append(f"Copies kept on the same side as their originals: {len(copies):,}{differ}.")
    if any(record.listing.source == "demo" for record in whole.records):
        notes.append("The demo's images are synthetic: a score on them says nothing about real ones.")
    if whole.trial:
        notes.append("The data is a trial, built with --limit.")
    return notes


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
