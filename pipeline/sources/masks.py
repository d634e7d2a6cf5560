"""Pairing images with their lung masks by name."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from cxrprep.manifests.checks import text_column
from cxrprep.manifests.columns import MASK, MEMBER
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.names import fold_name, stem
from cxrprep.pipeline.sources.files import is_document, walk

MASK_FOLDER = re.compile(r"(?:^|/)(lungs?|infection)?[ _-]?(?:masks?|segmentations?)/", re.IGNORECASE)

_MASK_SUFFIX = re.compile(r"[ _.-](?:lungs?[ _-]?)?(?:mask|seg|lungs?)$")


def pair_masks(images: Sequence[str], masks: Iterable[str]) -> list[str]:
    """Return each image's mask, or an empty string.

    A mask has the image's name, with any extension and perhaps ``_mask`` after it. Where names repeat, as in
    ``normal/1.png`` and ``covid/1.png``, an image and a mask must share more folders than any rival does.
    """
    rivals: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for mask in masks:
        for ending in _endings(_MASK_SUFFIX.sub("", stem(fold_name(MASK_FOLDER.sub("/", mask))))):
            rivals[ending]["masks"].append(mask)
    endings = {image: _endings(stem(fold_name(image))) for image in images}
    for image, own in endings.items():
        for ending in own:
            rivals[ending]["images"].append(image)

    def pair(image: str) -> str:
        found = next((rivals[ending] for ending in endings[image] if rivals[ending]["masks"]), None)
        return found["masks"][0] if found and len(found["masks"]) == len(found["images"]) == 1 else ""

    return [pair(image) for image in images]


def with_masks(manifest: pd.DataFrame, root: Path, folder: Path, notes: list[str]) -> pd.DataFrame:
    """Return the manifest with the masks in ``folder``, and note how many images have none."""
    if not folder.is_dir():
        raise InputError(f"There is no folder of masks {folder}.")
    member = text_column(manifest, MEMBER)
    images = member.mask(member == "", manifest["path"]).tolist()
    masks = pair_masks(images, (path for path in walk(folder) if not is_document(path)))
    if not any(masks):
        raise InputError(f"No mask in {folder} is named like an image, such as {images[0]}.")
    if lacking := masks.count(""):
        notes.append(
            f"{lacking:,} images have no mask of their own in {folder}, such as {images[masks.index('')]}."
        )
    place = Path(os.path.relpath(folder.resolve(), root.resolve()))
    return manifest.assign(**{MASK: [mask and (place / mask).as_posix() for mask in masks]})


def _endings(path: str) -> list[str]:
    parts = [part for part in path.split("/") if part not in ("", "images", "image", "imgs")]
    return ["/".join(parts[start:]) for start in range(len(parts))]
