"""From a picture to its features. Builds and predictions both come through here, so they cannot differ."""

import dataclasses
import pkgutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from numpy.typing import NDArray

from cxrprep.cache.commands import SHORT_FORMS
from cxrprep.cache.recipes import ADDED_FEATURES, ROBUST, SETTINGS_FROM, Recipe, Setting
from cxrprep.manifests.errors import CacheError, CxrError, InputError
from cxrprep.manifests.settings import convert, field_names, make_settings, require_choice, suggest
from cxrprep.manifests.user_code import Code, fingerprint
from cxrprep.pipeline.features import FEATURES, robust
from cxrprep.pipeline.features.cxr import Grey
from cxrprep.pipeline.features.feature import Feature
from cxrprep.pipeline.features.hide_lungs import WAYS_TO_HIDE, hide
from cxrprep.pipeline.features.lungs import Lungs
from cxrprep.pipeline.features.lungs.segmenter import weights_digest
from cxrprep.pipeline.features.user import UserFeature, feature_name
from cxrprep.pipeline.readers.options import CORRECTIONS, ReadSettings, View

if TYPE_CHECKING:
    from cxrprep.pipeline.readers.picture import Picture

HIDE_LUNGS = "hide_lungs"


def _settings_for(kind: Any, settings: Mapping[str, Setting]) -> Any:
    """Make the dataclass ``kind`` from those of ``settings`` that it has fields for."""
    return make_settings(kind, {name: settings[name] for name in field_names(kind) if name in settings})


def _namespace(feature: str | None, settings: Mapping[str, Setting]) -> dict[str, Setting]:
    """Return the settings that are written ``FEATURE.NAME``, by name."""
    parts = ((*name.partition("."), value) for name, value in settings.items())
    return {name: value for owner, dot, name, value in parts if dot and owner == feature}


def _make_feature(given: Code, settings: Mapping[str, Setting]) -> Feature:
    name = feature_name(given)
    own = _namespace(SETTINGS_FROM.get(name), settings) | _namespace(name, settings)
    if name != given:
        return UserFeature.of(given, _settings_for(Grey, settings).size, own)
    return _settings_for(_feature_class(name), {**settings, **own})


def _feature_class(name: str) -> Any:
    if name not in FEATURES:
        raise InputError(
            f"There is no feature called {name!r}. {suggest(name, FEATURES)} Name your own as FILE.py:NAME."
        )
    return pkgutil.resolve_name(FEATURES[name])


@dataclass(frozen=True, kw_only=True)
class Extractor:
    """One version of a feature: the algorithm, how images are read for it, and what it is shown of them."""

    name: str
    feature: Feature
    reading: ReadSettings
    hide_lungs: str
    robust: bool = False
    variant: bool = False
    """Whether a robust feature is shown `LungsAlone.variant`."""

    @classmethod
    def of(cls, given: Code, settings: Mapping[str, Setting]) -> Self:
        """Make one of our features, or the user's function, from those of ``settings`` that concern it."""
        name = feature_name(given)
        # Copies and lungs must be found whatever is hidden from the model.
        hide_lungs = "none" if name in ADDED_FEATURES else str(settings.get(HIDE_LUNGS, "none"))
        require_choice(HIDE_LUNGS, hide_lungs, WAYS_TO_HIDE)
        is_robust = name not in ADDED_FEATURES and convert(ROBUST, settings.get(ROBUST, False), bool)
        if is_robust and hide_lungs != "none":
            raise InputError(
                "--robust keeps only the lungs, and --hide-lungs hides them. Give one of the two."
            )
        return cls(
            name=name,
            feature=_make_feature(given, settings),
            reading=_settings_for(ReadSettings, settings),
            hide_lungs=hide_lungs,
            robust=is_robust,
        )

    @classmethod
    def from_recipe(cls, recipe: Recipe, functions: Sequence[Code] = ()) -> Self:
        """Make the version that a cache or run recorded, except that the reader has its later corrections.

        The user's own feature must be among ``functions``: nothing that a recipe says is ever imported.
        """
        extractor = cls.of(
            _function_for(recipe, functions) if recipe.code else _ours(recipe), recipe.settings
        )
        revision = max(recipe.revisions["reading"], ReadSettings.revision)
        corrected = dataclasses.replace(recipe, revisions={**recipe.revisions, "reading": revision})
        if extractor.recipe().key != corrected.key:
            raise CacheError(
                f"This cxrprep computes {recipe.feature} differently from the one that made {recipe.key}. "
                "Use that release, or build and train again."
            )
        return extractor

    @property
    def needs_lungs(self) -> bool:
        """Whether it depends on the image's `Lungs`, and so on the segmenter and on the user's masks."""
        return isinstance(self.feature, Lungs) or self.hide_lungs == "auto" or self.robust

    @property
    def view(self) -> View:
        """What it needs of the picture."""
        return robust.VIEW if self.robust else self.feature.view

    def recipe(self) -> Recipe:
        """Return what the cache key is made from."""
        own = self.feature if isinstance(self.feature, UserFeature) else None
        settings = (own.settings if own else dataclasses.asdict(self.feature)) | dataclasses.asdict(
            self.reading
        )
        recipe = Recipe(
            feature=self.name,
            settings=settings | {HIDE_LUNGS: self.hide_lungs} | ({ROBUST: True} if self.robust else {}),
            revisions={"reading": self.reading.revision, "feature": self.feature.revision}
            | ({"lungs": Lungs.revision} if self.needs_lungs else {})
            | ({ROBUST: robust.REVISION} if self.robust else {}),
            shape=self.feature.shape,
            dtype=self.feature.dtype,
            code=own.fingerprint if own else "",
            segmenter=weights_digest() if self.needs_lungs else "",
        )
        return recipe.variant if self.variant else recipe


def _ours(recipe: Recipe) -> str:
    if recipe.feature not in FEATURES:
        raise CacheError(
            f"This cxrprep has no feature called {recipe.feature!r}. Use the release that made it."
        )
    return recipe.feature


def _function_for(recipe: Recipe, functions: Sequence[Code]) -> Code:
    """Return the one of ``functions`` that a recipe was made with."""
    given = next((each for each in functions if feature_name(each) == recipe.feature != each), None)
    if given is None:
        raise InputError(
            f"{recipe.feature} was computed by your own code, which is never loaded unless you name it. "
            f"Give --features FILE.py:{recipe.feature}"
        )
    if (found := fingerprint(given)) != recipe.code:
        raise InputError(
            f"This {recipe.feature} is not the code that computed the training images: its fingerprint is {found}, "
            f"and theirs {recipe.code}. Give the code as it was, or build and train again."
        )
    return given


def corrections_since(recipes: Iterable[Recipe]) -> list[str]:
    """Return what has been corrected in the reader since the oldest of these recipes."""
    oldest = min((recipe.revisions["reading"] for recipe in recipes), default=ReadSettings.revision)
    return [what for revision, what in CORRECTIONS.items() if revision > oldest]


def extractors_for(features: Iterable[Code], settings: Mapping[str, Setting]) -> list[Extractor]:
    """Make each named feature. A setting that no feature has is an error.

    Parameters
    ----------
    features
        Keys of `FEATURES`, and the user's functions or references to them.
    settings
        Those of all features and of the reader, each named ``FEATURE.NAME`` or by one of the `SHORT_FORMS`.

    Returns
    -------
    list of Extractor
        One for each distinct name, and then any robust versions and their pictures' variants.
    """
    named: dict[str, Code] = {}
    for given in features:
        if named.setdefault(name := feature_name(given), given) != given:
            raise InputError(f"Two features are called {name}. Give each function its own name.")
    known = [
        *SHORT_FORMS,
        *(f"{name}.{key}" for name in FEATURES for key in field_names(_feature_class(name))),
    ]
    users = tuple(f"{name}." for name in named.keys() - FEATURES.keys())  # They check their own.
    if unknown := sorted(name for name in settings if name not in known and not name.startswith(users)):
        owner = unknown[0].rpartition(".")[0]
        hint = suggest(unknown[0], [name for name in known if name.startswith(f"{owner}.")] or known)
        raise InputError(f"In the features and the reader, no setting is called {', '.join(unknown)}. {hint}")
    asked = [Extractor.of(given, settings) for given in named.values()]
    robust_ones = [each for each in asked if each.robust]
    return [
        *(dataclasses.replace(each, robust=False) for each in asked),
        *robust_ones,
        *(dataclasses.replace(each, variant=True) for each in robust_ones if each.recipe().is_picture),
    ]


def extract(
    picture: "Picture", extractors: Sequence[Extractor], seed: int, masks: Sequence["Picture"] = ()
) -> Iterator[NDArray[Any]]:
    """Yield each feature of one picture. All of their planes come from one pass over its pixels.

    Parameters
    ----------
    picture
        A decoded frame.
    extractors
        The versions to compute.
    seed
        For features that draw random numbers. It must depend on the image alone.
    masks
        The user's lung masks. Without any, the segmenter finds the lungs, once for all versions that need them.

    Yields
    ------
    array
        For each extractor in turn, of its feature's shape and dtype.
    """
    finder = Lungs() if any(each.needs_lungs and not each.robust for each in extractors) else None
    views = list(dict.fromkeys([each.view for each in extractors] + ([finder.view] if finder else [])))
    planes = dict(zip(views, picture.views(views), strict=True))
    lungs = finder.find(planes[finder.view], masks) if finder else None
    alone = (
        robust.LungsAlone(planes[robust.VIEW], masks, seed)
        if any(each.robust for each in extractors)
        else None
    )
    for extractor in extractors:
        view = extractor.feature.view
        if alone is not None and extractor.robust:
            shown = alone.variant if extractor.variant else alone.original
            yield extractor.feature.compute(robust.enlarged(shown, view), seed)
        elif lungs is not None and extractor.feature == finder:
            yield lungs
        else:
            yield extractor.feature.compute(
                hide(planes[view], view, extractor.hide_lungs, masks, lungs), seed
            )


def reason_for(error: Exception) -> str:
    """Return why one image failed, in one line."""
    text = " ".join(str(error).split())
    return text if isinstance(error, CxrError) else f"{type(error).__name__}: {text}"
