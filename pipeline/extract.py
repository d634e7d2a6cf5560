"""From a picture to its features. Builds and predictions both come through here, so they cannot differ."""

import dataclasses
import pkgutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from numpy.typing import NDArray

from cxrprep.cache.recipes import Recipe, Setting
from cxrprep.manifests.errors import CacheError, CxrError, InputError
from cxrprep.pipeline import hiding
from cxrprep.pipeline.features import FEATURES
from cxrprep.pipeline.features.feature import Feature
from cxrprep.pipeline.readers.options import Reading

if TYPE_CHECKING:
    from cxrprep.pipeline.readers.picture import Picture

HIDE_LUNGS = "hide_lungs"


def _fields(kind: Any) -> dict[str, Any]:
    return {field.name: field.default for field in dataclasses.fields(kind) if field.init}


def _make(kind: Any, settings: Mapping[str, Setting]) -> Any:
    """Make ``kind`` from the settings that it has fields for. 0 and 0.0 must give one key."""
    chosen = {
        name: float(settings[name]) if isinstance(default, float) else settings[name]
        for name, default in _fields(kind).items()
        if name in settings
    }
    return kind(**chosen)


def _kind(name: str) -> Any:
    if name not in FEATURES:
        raise InputError(f"there is no feature called {name!r}. Choose from: {', '.join(FEATURES)}.")
    return pkgutil.resolve_name(FEATURES[name])


@dataclass(frozen=True, kw_only=True)
class Extractor:
    """One version of a feature: the algorithm, how images are read for it, and whether the lungs are hidden."""

    name: str
    feature: Feature
    reading: Reading
    hide_lungs: str

    @classmethod
    def of(cls, name: str, settings: Mapping[str, Setting]) -> Self:
        """Make a feature from those of ``settings`` that concern it."""
        # Copies must be found whatever is hidden from the model.
        hide_lungs = "none" if name == "sketch" else str(settings.get(HIDE_LUNGS, "none"))
        hiding.check(hide_lungs)
        return cls(
            name=name,
            feature=_make(_kind(name), settings),
            reading=_make(Reading, settings),
            hide_lungs=hide_lungs,
        )

    @classmethod
    def from_recipe(cls, recipe: Recipe) -> Self:
        """Make exactly the version that a cache or run recorded."""
        extractor = cls.of(recipe.feature, recipe.settings)
        if extractor.recipe().key != recipe.key:
            raise CacheError(
                f"this cxrprep computes {recipe.feature} differently from the one that made {recipe.key}. "
                "Use that release, or build and train again."
            )
        return extractor

    def recipe(self) -> Recipe:
        """Return what the cache key is made from."""
        settings = dataclasses.asdict(self.feature) | dataclasses.asdict(self.reading)
        return Recipe(
            feature=self.name,
            settings=settings | {HIDE_LUNGS: self.hide_lungs},
            revisions={"reading": self.reading.revision, "feature": self.feature.revision},
            shape=self.feature.shape,
            dtype=self.feature.dtype,
        )


def extractors_for(names: Iterable[str], settings: Mapping[str, Setting]) -> list[Extractor]:
    """Make each named feature. A setting that no feature has is an error."""
    known = {HIDE_LUNGS, *_fields(Reading), *(field for name in FEATURES for field in _fields(_kind(name)))}
    if unknown := settings.keys() - known:
        raise InputError(
            f"no setting is called {', '.join(sorted(unknown))}. There are: {', '.join(sorted(known))}."
        )
    return [Extractor.of(name, settings) for name in dict.fromkeys(names)]


def extract(
    picture: "Picture", extractors: Sequence[Extractor], seed: int, mask: "Picture | None" = None
) -> Iterator[NDArray[Any]]:
    """Yield each feature of one picture. All of their planes come from one pass over its pixels."""
    views = list(dict.fromkeys(extractor.feature.view for extractor in extractors))
    planes = dict(zip(views, picture.views(views), strict=True))
    for extractor in extractors:
        view = extractor.feature.view
        yield extractor.feature.compute(hiding.hide(planes[view], view, extractor.hide_lungs, mask), seed)


def reason_for(error: Exception) -> str:
    """Return why one image failed, in one line."""
    text = " ".join(str(error).split())
    return text if isinstance(error, CxrError) else f"{type(error).__name__}: {text}"
