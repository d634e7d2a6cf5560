"""The options of the builds that messages advise. Each keeps what the dataset was built with."""

from collections.abc import Sequence
from typing import Any

from cxrprep.cache.commands import SHORT_FORMS, Options
from cxrprep.cache.recipes import ADDED_FEATURES, ON_REQUEST, SETTINGS_FROM, SKETCH_FEATURE, VARIANT_SUFFIX
from cxrprep.cache.records import DatasetRecord


def usual_settings(records: Sequence[DatasetRecord], feature: str | None = None) -> dict[str, Any]:
    """Return the settings that these datasets' builds were given, at the values that readers now get.

    Where versions disagree, those of ``feature`` decide, and then the first dataset's latest. Hiding the lungs and
    ``robust`` are never usual.
    """
    versions = [version for record in records for version in record.versions]
    versions.sort(key=lambda version: (version.recipe.is_control, version.recipe.feature != feature))
    given: dict[str, Any] = {}
    in_use: dict[str, Any] = {}
    for version in reversed(versions):
        given |= version.options
        for name, value in version.recipe.settings.items():
            full_name = name if "." in name else f"{version.recipe.built_as}.{name}"
            in_use[full_name] = value
            if full_name not in version.options:  # One feature's own value says nothing of the others'.
                in_use[name] = value
    dropped = {"features", *ON_REQUEST}
    if SKETCH_FEATURE in {feature, *(version.recipe.feature for version in versions)}:
        dropped.add(SKETCH_FEATURE)  # It is built or wanted, so an earlier --no-sketch does not hold.
    return {name: in_use.get(name, value) for name, value in given.items() if name not in dropped}


def usual_features(records: Sequence[DatasetRecord]) -> Options:
    """Return the options that give these datasets, or another to be pooled with them, the features that they have."""
    features = {version.recipe.built_as for record in records for version in record.versions} - ADDED_FEATURES
    named = ",".join(_as_named(records, feature) for feature in sorted(features))
    return ({"features": named} if features else {}) | usual_settings(records)


def feature_options(records: Sequence[DatasetRecord], feature: str, settings: Options) -> Options:
    """Return the options that build one feature with these settings, and otherwise as usual."""
    feature = feature.removesuffix(VARIANT_SUFFIX)
    changed = {
        n if n in SHORT_FORMS or "." in n else f"{feature}.{n}": value for n, value in settings.items()
    }
    recipes = [version.recipe for record in records for version in record.versions]
    arguments = {
        name for recipe in recipes for name in recipe.settings if "." in name
    }  # Of the user's functions.
    usual = {}
    for name, value in usual_settings(records, feature).items():
        owner, _, bare = name.rpartition(".")
        if not owner or (
            owner in (feature, SETTINGS_FROM.get(feature)) and (name in arguments or bare not in changed)
        ):
            usual[name] = value
    return {"features": _as_named(records, feature), **usual, **changed}


def _as_named(records: Sequence[DatasetRecord], feature: str) -> str:
    """Return a feature as its latest build was given it: for the user's own, where its code lay."""
    versions = (
        v for record in records for v in record.versions if v.recipe.feature == feature and v.recipe.code
    )
    named = (each for version in versions for each in version.options.get("features", "").split(","))
    return next((each for each in named if each.lower().endswith(f":{feature}")), feature)
