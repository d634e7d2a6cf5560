"""Which datasets, images and feature versions a run uses."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrprep.cache import Dataset, Recipe
from cxrprep.cache.commands import flags
from cxrprep.cache.opening import open_each
from cxrprep.cache.shelves import open_shelf
from cxrprep.manifests.cohorts import COHORTS
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.labels import CLASSES, canonical_label, class_order
from cxrprep.manifests.tables import find_column
from cxrprep.train.runs.config import Config
from cxrprep.train.runs.settings import convert, suggest

_COHORT = "evaluation"


def choose_dataset(cache: Path) -> tuple[str, str]:
    """Return the data to train on when none is named, and why. Datasets are never pooled unasked."""
    built = open_each(open_shelf(cache))
    full = [data for data in built if not data.trial]
    if {data.records[0].listing.source for data in full} >= set(COHORTS[_COHORT].sources):
        return (
            _COHORT,
            f"the PA-ViT paper's Evaluation cohort, as {' and '.join(COHORTS[_COHORT].sources)} are built",
        )
    if not built:
        raise InputError(f"{cache} holds no dataset. Build one first, such as: cxrprep build --source demo")
    classes = {data.name: class_order(data.manifest["label"]) for data in built}
    usable = [name for name in classes if len(classes[name]) > 1]
    if len(usable) == 1:
        return usable[0], "the cache's only dataset with two or more classes"
    listing = "".join(
        f"\n  {data.name}: {len(data):,} images; {', '.join(classes[data.name]) or 'no labels'}"
        for data in built
    )
    if len(built) == 1:
        raise too_few_classes(built[0], classes[built[0].name])
    if len(every := class_order(label for each in classes.values() for label in each)) < 2:
        raise too_few_classes(Dataset.pool(built), every)
    raise InputError(
        f"Choose the data with --dataset, given more than once to pool datasets. {cache} holds:{listing}"
    )


def too_few_classes(data: Dataset, classes: Sequence[str]) -> InputError:
    """Return the error for data with one class or none, which says how to get the others."""
    if classes and classes[0] in CLASSES:
        others = " and ".join(label for label in CLASSES if label != classes[0])
        pooled = flags(
            {"dataset": [*(record.name for record in data.records), "covidx"], "cache": data.cache}
        )
        remedy = (
            f"Build {others} images with: {data.shelf.remedy('cxrprep build --source covidx')}\n"
            f"Then train on both with: cxrtrain run {pooled}"
        )
    else:
        command = data.shelf.remedy(data.records[0].listing.command)
        remedy = f"Add a folder, or labels in the table, for each class. Then build it again with: {command}"
    has = f"only one class, {classes[0]}" if classes else "no labelled images"
    return InputError(f"{data.name} has {has}, and training needs two or more classes.\n{remedy}")


def _column(manifest: pd.DataFrame, name: str) -> pd.Series:
    """Return the manifest's column of this name, whatever its case."""
    if found := find_column(manifest, [name]):
        return manifest[found]
    raise InputError(f"The data has no column {name!r}. {suggest(name, manifest.columns)}")


def selected(manifest: pd.DataFrame, conditions: Iterable[str]) -> NDArray[np.bool_]:
    """Return which rows meet every ``column=value,value``."""
    keep = np.ones(len(manifest), dtype=bool)
    for condition in conditions:
        name, equals, text = condition.partition("=")
        if not equals:
            raise InputError(f"--where takes column=value, such as label=normal,covid19; got {condition!r}.")
        cells = _column(manifest, name.strip())
        spell = canonical_label if cells.name == "label" else str.casefold
        spelled = {cell: spell(cell) for cell in cells.unique()}
        wanted = {spell(value.strip()) for value in text.split(",")}
        if unknown := sorted(wanted - set(spelled.values())):
            common = [cell for cell, _ in Counter(cells).most_common(20)]
            raise InputError(f"No image has the {cells.name} {unknown[0]!r}. {suggest(unknown[0], common)}")
        keep &= cells.map(spelled).isin(wanted).to_numpy()
    return keep


def choose_recipes(data: Dataset, features: Sequence[str], config: Config) -> dict[str, Recipe]:
    """Return the latest version of each feature that fits the configuration, with any that it names by key.

    Versions with the lungs hidden are taken only when asked for.
    """
    keys = {key.partition("-")[0]: key for key in config.feature_keys}
    recipes = {}
    for feature in dict.fromkeys((*features, *keys)):
        wanted = _settings_of(data, feature, config.features)
        if feature not in keys and feature in data:
            wanted.setdefault("hide_lungs", "none")
        recipes[feature] = data.array(feature, keys.get(feature), **wanted).recipe
    known = {name for recipe in data.recipes() for name in recipe.settings}
    for name in config.features.keys() - known:
        raise InputError(
            f"No feature of {data.name} has a build setting {name!r}. {suggest(name, sorted(known))}"
        )
    return {feature: recipe for feature, recipe in recipes.items() if feature in (*features, "variants")}


def _settings_of(data: Dataset, feature: str, asked: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of ``asked`` that a feature has, read as the types that it has them in."""
    if not (built := data.recipes(feature)):
        return dict(asked)  # The error then names a build with all of them.
    has = built[0].settings
    return {name: convert(name, value, type(has[name])) for name, value in asked.items() if name in has}
