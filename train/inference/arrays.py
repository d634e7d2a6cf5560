"""Checks the arrays that a user gives a model, since one that is not as the cache holds it would still get a score."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cxrprep.cache import FeatureArray, Recipe
from cxrprep.manifests.errors import InputError

_LARGEST_MOMENTS = 2 * np.sqrt(np.pi)
"""The basis is orthonormal, so the moments' norm is at most that of a white unit disc. Twice that is safe."""


def checked_inputs(inputs: Mapping[str, ArrayLike], recipes: Sequence[Recipe]) -> dict[str, NDArray[Any]]:
    """Return the array of each recipe's feature. Other features are passed over."""
    features = [recipe.feature for recipe in recipes]
    if not isinstance(inputs, Mapping) or set(features) - set(inputs):
        example = ", ".join(f'"{feature}": data["{feature}"][:8]' for feature in features)
        raise InputError(
            f"The model reads {' and '.join(features)}. Give a dictionary, such as {{{example}}}."
        )
    arrays = {recipe.feature: _checked(inputs[recipe.feature], recipe) for recipe in recipes}
    if len(set(map(len, arrays.values()))) > 1:
        sizes = ", ".join(f"{feature} has {len(array):,}" for feature, array in arrays.items())
        raise InputError(f"Each feature needs a row for each image, but {sizes}.")
    return arrays


def _checked(given: ArrayLike, recipe: Recipe) -> NDArray[Any]:
    feature, wanted = recipe.feature, np.dtype(recipe.dtype)
    built = given.recipe if isinstance(given, FeatureArray) else recipe
    if built.settings != recipe.settings and not built.differs_only_in_reader(recipe):
        raise InputError(f"The model was trained on {recipe.key}, and {built.key} has other settings.")
    try:
        array = np.asarray(given)
    except (TypeError, ValueError) as error:
        raise InputError(f"{feature} is not an array: {error}") from error
    if array.shape[1:] != recipe.shape:
        shape = ", ".join(map(str, ("images", *recipe.shape)))
        alone = " For one image, index with a list or a slice." if array.shape == recipe.shape else ""
        raise InputError(f"{feature} must have the shape ({shape}), and has {array.shape}.{alone}")
    if array.dtype != wanted and not array.dtype.kind == wanted.kind == "f":
        raise InputError(f"{feature} must be {wanted}, as it is cached, and is {array.dtype}.")
    array = np.require(array, wanted, ["C_CONTIGUOUS", "WRITEABLE"])
    if wanted.kind == "f" and not np.isfinite(array).all():
        raise InputError(f"{feature} holds values that are not finite.")
    if wanted == np.uint8 and array.max(initial=0) == 1:
        raise InputError(f"{feature} must run from 0 to 255, as it is cached, and holds only 0 and 1.")
    on_a_disc = feature == "pzm" and "mapping" in recipe.settings
    if on_a_disc and np.linalg.norm(array, axis=1).max(initial=0) > _LARGEST_MOMENTS:
        raise InputError(f"{feature} is too large to be the moments of images with values from 0 to 1.")
    return array
