"""Which datasets and feature versions a run uses."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cxrprep.cache import Dataset, Recipe
from cxrprep.cache.advice import usual_features
from cxrprep.cache.backends import open_backend
from cxrprep.cache.commands import command
from cxrprep.cache.opening import open_each
from cxrprep.cache.recipes import ROBUST
from cxrprep.cache.sketches.rows import Sketches
from cxrprep.manifests.cohorts import COHORTS
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.findings import finding_names
from cxrprep.manifests.labels import CLASSES, class_order
from cxrprep.manifests.settings import convert, suggest
from cxrprep.manifests.wording import counted
from cxrprep.train.audit.copies import has_sketches
from cxrprep.train.runs.config import OWN_SPLIT, Config

_COHORT = "evaluation"


def choose_dataset(cache: Path) -> tuple[str, str]:
    """Return the data to train on when none is named, and why. Datasets are never pooled unasked."""
    backend = open_backend(cache)
    built = open_each(backend)
    full = [data for data in built if not data.trial]
    needed = COHORTS[_COHORT].sources
    if {data.records[0].listing.source for data in full} >= set(needed):
        return _COHORT, f"the PA-ViT paper's Evaluation cohort, as {' and '.join(needed)} are built"
    if not built:
        raise InputError(
            f"{cache} holds no dataset. Build one first, such as: {backend.remedy({'source': 'demo'})}"
        )
    classes = {data.name: class_order(data.manifest["label"]) for data in built}
    usable = [name for name in classes if len(classes[name]) > 1]
    if len(usable) == 1:
        return usable[0], "the cache's only dataset with two or more classes"
    findings = {data.name: len(finding_names(data.manifest)) for data in built}
    if not usable and len(labelled := [name for name in findings if findings[name]]) == 1:
        return labelled[0], "the cache's only dataset with findings"
    listing = "".join(
        f"\n  {data.name}: {counted(len(data), 'image')}; "
        + (
            ", ".join(classes[data.name])
            or (counted(n, "finding") if (n := findings[data.name]) else "no labels")
        )
        for data in built
    )
    every = class_order(label for each in classes.values() for label in each)
    if len(every) < 2 and not any(findings.values()):
        raise too_few_classes(Dataset.pool(built), every)
    raise InputError(
        f"Choose the data with --dataset, given more than once to pool datasets. {cache} holds:{listing}"
    )


def open_for_run(cache: Path, config: Config, *names: str) -> Dataset:
    """Open and pool some datasets or cohorts as a run sees them.

    With given splits, a cohort that the run trains on is the listed images of all that it could be drawn from, and
    a cohort that is kept apart from it is drawn from the other patients.
    """
    listed = config.datasets if config.splits not in ("", OWN_SPLIT) else ()
    return Dataset.pool(open_each(open_backend(cache), names, dict.fromkeys(listed, Path(config.splits))))


def too_few_classes(data: Dataset, classes: Sequence[str]) -> InputError:
    """Return the error for data with one class or none, which says how to get the others."""
    features = usual_features(data.records)
    if classes and classes[0] in CLASSES:
        others = " and ".join(label for label in CLASSES if label != classes[0])
        pooled = {"dataset": [*(record.name for record in data.records), "covidx"], "cache": data.cache}
        remedy = (
            f"Build {others} images with: {data.backend.remedy({'source': 'covidx', **features})}\n"
            f"Then train on both with: {command('cxrtrain run', pooled)}"
        )
    else:
        again = data.backend.remedy(*({**record.listing.options, **features} for record in data.records))
        remedy = f"Add a folder, or labels in the table, for each class. Then build it again with: {again}"
    has = f"only one class, {classes[0]}" if classes else "no labelled images"
    return InputError(f"{data.name} has {has}, and training needs two or more classes.\n{remedy}")


def choose_recipes(data: Dataset, features: Sequence[str], config: Config) -> dict[str, Recipe]:
    """Return the latest version of each feature that fits the configuration, with any that it names by key.

    Robust versions, and those with the lungs hidden, are taken only when asked for.
    """
    keys = {key.partition("-")[0]: key for key in config.feature_keys}
    recipes = {}
    for feature in dict.fromkeys((*features, *keys)):
        wanted = _settings_of(data, feature, config.features)
        recipes[feature] = data.array(feature, keys.get(feature), **wanted).recipe
    known = {ROBUST, *(name for recipe in data.recipes() for name in recipe.settings)}
    for name in config.features.keys() - known:
        raise InputError(
            f"No feature of {data.name} has a build setting {name!r}. {suggest(name, sorted(known))}"
        )
    return recipes


def require_complete(data: Dataset, recipes: Mapping[str, Recipe]) -> None:
    """Raise unless every image has each of these versions, and its sketch if any has."""
    for feature, recipe in recipes.items():
        built = any(recipe.key == each.key for each in data.recipes(feature))
        # Asking by settings as well makes the error name the command that builds this very version.
        data.array(feature, recipe.key, **({} if built else recipe.settings)).require_complete()
    if has_sketches(data):
        Sketches([data])  # Which requires them all.


def _settings_of(data: Dataset, feature: str, asked: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of ``asked`` that a feature has, read as the types that it has them in."""
    if not (built := data.recipes(feature)):
        return dict(asked)  # The error then names a build with all of them.
    has = {ROBUST: False, **built[0].settings}
    return {name: convert(name, value, type(has[name])) for name, value in asked.items() if name in has}
