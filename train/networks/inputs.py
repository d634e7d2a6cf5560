"""Which cached features can feed a network, and up to what size."""

from collections.abc import Mapping

from cxrprep.cache import Dataset, Recipe
from cxrprep.manifests.errors import InputError


def require_images(data: Dataset, recipes: Mapping[str, Recipe], input_size: int) -> None:
    """Refuse a feature that is not an image, or that would have to be enlarged to ``input_size``."""
    for name, recipe in recipes.items():
        channels, sides = recipe.shape[:-2], recipe.shape[-2:]
        square = len(sides) == 2 and sides[0] == sides[1]
        if recipe.dtype != "uint8" or not square or channels not in ((), (1,), (3,)):
            raise InputError(
                f"A network reads square uint8 images, (H, W) or (3, H, W), and a row of {name} is "
                f"{recipe.dtype} {recipe.shape}. Give other --inputs."
            )
    if small := {name: recipe.shape[-1] for name, recipe in recipes.items() if recipe.shape[-1] < input_size}:
        cached = " and ".join(f"{name} at {side}" for name, side in small.items())
        raise InputError(
            f"input_size is {input_size}, but {data.name} has {cached} pixels, and enlarging adds no detail. "
            f"Lower it, or build that size with: {data.build_command(','.join(small), size=input_size)}"
        )


def variants_of(recipes: Mapping[str, Recipe]) -> dict[str, Recipe]:
    """Return the variant of each robust picture, by its name."""
    if not all(recipe.robust for recipe in recipes.values()):
        raise InputError("variant_range needs the variants that only robust images have. Give --robust too.")
    return {recipe.variant.feature: recipe.variant for recipe in recipes.values()}
