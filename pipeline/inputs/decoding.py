"""From a payload's bytes to its rows' features, in such a way that a bad image fails alone."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

from cxrprep.cache.blocks import ReadFacts
from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.pipeline.extract import Extractor, extract, reason_for
from cxrprep.pipeline.features.portable import CodeUnavailableError
from cxrprep.pipeline.inputs.containers import Payload
from cxrprep.pipeline.readers.decode import decode_each
from cxrprep.pipeline.readers.options import ReadSettings

if TYPE_CHECKING:
    from cxrprep.pipeline.readers.picture import Picture

_SEED_DIGITS = 15
"""Random features are seeded with this much of the image's digest, so that every build gives the same rows."""
_OVERSAMPLING = 2
"""Reduced JPEG 2000 keeps this many pixels for each that a feature resolves: a wavelet's finest detail aliases."""


class Computed(NamedTuple):
    """One image's array for each extractor, with what the reader found, or why there are none."""

    arrays: list[NDArray[Any]]
    facts: list[ReadFacts]
    failure: str = ""


def decode_rows(payload: Payload, reading: ReadSettings) -> "Iterator[Picture | Exception]":
    """Yield each row's picture or its error, from one pass over the bytes however many fail."""
    try:
        if payload.failure:
            raise UnreadableImageError(payload.failure)
        requests = [item.request for item in payload.items]
        yield from decode_each(payload.data, requests, sidecar=payload.sidecar, reading=reading)
    except Exception as error:  # A fault of the file, which every later row shares.
        yield from itertools.repeat(error)


def compute_next(
    pictures: "Iterator[Picture | Exception]",
    extractors: Sequence[Extractor],
    digest: str,
    masks: Iterable["Picture"] = (),
) -> Computed:
    """Return the features of the next of `decode_rows`. The lung ``masks`` are taken only if they are needed."""
    try:
        if isinstance(picture := next(pictures), Exception):
            raise picture.with_traceback(None)
        lungs, flag = _needed_masks(masks, extractors)
        sources = _pictures_for(picture, extractors)
        arrays: dict[int, NDArray[Any]] = {}
        for source in dict.fromkeys(sources):
            served = {i: each for i, each in enumerate(extractors) if sources[i] is source}
            rows = extract(source, list(served.values()), int(digest[:_SEED_DIGITS], 16), lungs)
            arrays.update(zip(served, rows, strict=True))
    except (ImportError, CodeUnavailableError):  # Code that does not load would fail every image.
        raise
    except Exception as error:  # Whatever else a decoder raises, it fails this image and no other.
        return Computed([], [], reason_for(error))
    facts = [source.facts for source in sources]
    if flag:
        facts = [each | {"flags": f"{each['flags']}; {flag}".removeprefix("; ")} for each in facts]
    return Computed([arrays[i] for i in sorted(arrays)], facts)


def _needed_masks(masks: Iterable["Picture"], extractors: Sequence[Extractor]) -> tuple[list["Picture"], str]:
    """Return the user's masks if they are needed, or a flag if they are faulty and the segmenter can stand in."""
    if any(each.hide_lungs == "masks" for each in extractors):
        return list(masks), ""
    try:
        return (list(masks) if any(each.needs_lungs for each in extractors) else []), ""
    except UnreadableImageError:
        return [], "unusable lung mask, so the built-in one was taken"


def _pictures_for(picture: "Picture", extractors: Sequence[Extractor]) -> "list[Picture]":
    """Return the picture that each feature is computed from. Only reduced JPEG 2000 is ever decoded again.

    A feature gets the coarsest level that is enough for it, even where another needs a finer one. Its rows would
    otherwise depend on what was built with them.
    """
    if not picture.reduction:
        return [picture] * len(extractors)
    sides = list(map(_side_needed, extractors))
    pictures = {side: (picture := picture.with_side(side)) for side in sorted(sides)}
    with_range = functools.cache(_showing_range)
    stretched = (extractor.feature.view.stretch for extractor in extractors)
    return [
        with_range(pictures[side]) if stretch else pictures[side]
        for side, stretch in zip(sides, stretched, strict=True)
    ]


def _showing_range(picture: "Picture") -> "Picture":
    """Return the coarsest level, from this one on, whose darkest and brightest grey can stand for the image's."""
    while picture.reduction and not picture.has_broad_extremes():
        picture = picture.with_side(picture.reduction.side + 1)
    return picture


def _side_needed(extractor: Extractor) -> int:
    """Return the pixels a side that a feature needs of the uncropped image."""
    if extractor.robust:
        return extractor.view.size
    view, recipe = extractor.view, extractor.recipe()
    resolved = min(view.size, recipe.shape[-1]) if recipe.is_picture and not recipe.code else view.size
    return math.ceil(max(view.size, _OVERSAMPLING * resolved) / (1 - 2 * view.crop))
