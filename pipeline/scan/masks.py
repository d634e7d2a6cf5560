"""Telling masks from X-rays, and pairing each image with its lung mask."""

import functools
import itertools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from cxrprep.manifests.checks import image_files
from cxrprep.manifests.columns import MASK, MASK_SEPARATOR
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.labels import canonical_label
from cxrprep.manifests.names import fold_name, stem, words
from cxrprep.manifests.vocabulary import is_known_class
from cxrprep.manifests.wording import counted
from cxrprep.pipeline.scan.files import first_middle_last, is_document, walk
from cxrprep.pipeline.scan.flat import is_flat
from cxrprep.pipeline.scan.folder_names import is_container
from cxrprep.pipeline.scan.memo import DECODE_SECONDS, remembered
from cxrprep.pipeline.scan.options import ScanOptions

_OTHER_ORGANS = (
    "infection|lesion|heart|clavicle|rib|bone|nodule|tumou?r|opacit|consolidation|effusion|pneumothorax"
)
_MASK_FOLDER = re.compile(rf"((lungs?|left|right|manual|{_OTHER_ORGANS})s?)*(masks?|segmentations)")
_NOT_LUNGS = re.compile(_OTHER_ORGANS)
_HINTS = ("mask", "segment", "annot", "truth", "contour", "outline")
_SHORT_HINTS = ("seg", "gt", "label", "lung", "roi")
_HINT = re.compile(rf"{'|'.join(_HINTS)}|(?<![a-z])({'|'.join(_SHORT_HINTS)})s?(?![a-z])")
_ROLE = re.compile(
    r"(lungs?|left|right)?[ _.-]?(masks?|segmentations?|(?<![a-z])(seg|gt|labels?|lungs?)(?![a-z]))|image|img"
)
"""What tells the name of a mask from that of its image."""
_SIDE = re.compile(
    r"(left|right)(?=[ _-]?(lung|mask)|\.\w+$)|(?:(?<=mask.)|(?<=masks.))(left|right)", re.IGNORECASE
)
_LAST_WORD = re.compile(r"(?<=.)[ _.-][^\W\d_]+$|(?<=\d)[^\W\d_]{3,}$")


def _in_mask_folder(path: str) -> bool:
    """Whether a path lies in a folder like ``masks`` or ``lung masks``, and in no ``images`` below that."""
    for name in reversed(path.split("/")[:-1]):
        if _MASK_FOLDER.fullmatch("".join(words(name))):
            return True
        if {"image", "images", "img", "imgs", "cxr"}.intersection(words(name)):
            break
    return False


def find_masks(paths: Sequence[str], root: Path, options: ScanOptions) -> set[str]:
    """Return the files that are masks.

    Those in a folder of masks are known by name. Files are suspected if a word in their path hints at masks, or if
    they are named after other files. Suspects that are named alike are judged by the pixels of three of them, and
    one by one only if those three disagree.
    """
    folders: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        folders[path[: path.rfind("/") + 1]].append(path)
    masks = {path for folder in filter(_in_mask_folder, list(folders)) for path in folders.pop(folder)}
    groups = _suspects(folders)
    samples = list(map(first_middle_last, groups))
    check_flat = functools.partial(
        remembered, "flat", is_flat, root, options=options, seconds_each=DECODE_SECONDS
    )
    flat = check_flat(itertools.chain.from_iterable(samples))
    mixed = []
    for group, sample in zip(groups, samples, strict=True):
        verdicts = {flat[path] for path in sample} - {None}
        if verdicts == {True}:
            masks.update(group)
        elif True in verdicts:
            mixed += group
    return masks | {path for path, mask in check_flat(mixed).items() if mask}


def _suspects(folders: dict[str, list[str]]) -> list[list[str]]:
    """Return the files that may be masks, in groups that are named alike."""
    stems = {
        folder: [stem(path[len(folder) :].lower()) for path in paths] for folder, paths in folders.items()
    }
    counts = Counter(itertools.chain.from_iterable(stems.values()))
    groups = defaultdict(list)
    for folder, paths in folders.items():
        names = folder.split("/")[:-1]
        hints = tuple(name for name in names if _HINT.search(" ".join(words(name))))
        last = names[-1] if names else ""
        # Two classes often both count their files from 1.
        plain = is_container(last) or is_known_class(canonical_label(last))
        kind = hints, re.sub(r"\d+", "", last), tuple(n for n in names if is_known_class(canonical_label(n)))
        together = " ".join(stems[folder])
        any_hint = any(word in together for word in (*_HINTS, *_SHORT_HINTS))  # Far quicker than the pattern.
        for path, name in zip(paths, stems[folder], strict=True):
            hint = _HINT.search(name) if any_hint else None
            word = _LAST_WORD.search(name) if name[-1:].isalpha() else None
            suffix = word[0] if word and name[: word.start()] in counts else ""
            if hints or hint or suffix or (counts[name] > 1 and not plain):
                groups[kind, hint and hint[0], suffix, path.rpartition(".")[2][:4]].append(path)
    return [group for (kind, hint, *_), group in groups.items() if kind[0] or hint or len(group) > 1]


def pair_masks(images: Sequence[str], masks: Iterable[str]) -> list[str]:
    """Return each image's lung mask, or those of its left and right lung, or an empty string.

    A mask has the image's name, with any extension and perhaps a word such as ``_mask``. Where names repeat, as in
    ``normal/1.png`` and ``covid/1.png``, an image and a mask must share more folders than any rival does.
    """
    keys = {image: _pairing_key(image) for image in images}
    folders = {name for key in keys.values() for name in key[:-1]}
    names = {key[-1] for key in keys.values()}
    rivals: dict[tuple[str, ...], tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for image, key in keys.items():
        for start in range(len(key)):
            rivals[key[start:]][0].append(image)
    for mask in masks:
        *above, name = _pairing_key(mask)
        own = [folder for folder in above if folder not in folders]
        suffix = "" if name in names or not (word := _LAST_WORD.search(name)) else word[0]
        if _NOT_LUNGS.search(" ".join((*own, suffix))):
            continue
        shared = (folder for folder in above if folder in folders or is_known_class(canonical_label(folder)))
        key = (*shared, name.removesuffix(suffix))
        for start in range(len(key)):
            rivals[key[start:]][1].append(mask)

    def pair(key: tuple[str, ...]) -> str:
        owners, found = next((rivals[key[n:]] for n in range(len(key)) if rivals[key[n:]][1]), ([], []))
        both_lungs = sorted(map(_side, found)) == ["left", "right"]
        unambiguous = len(owners) == 1 and (len(found) == 1 or both_lungs)
        return MASK_SEPARATOR.join(sorted(found)) if unambiguous else ""

    return [pair(keys[image]) for image in images]


def pairing_notes(images: Sequence[str], masks: Sequence[str]) -> list[str]:
    """Say how many images have no mask, and how many have one that shows a single lung."""
    notes = []
    if lacking := masks.count(""):
        notes.append(
            f"Found no lung mask for {counted(lacking, 'image')}, such as {images[masks.index('')]}."
        )
    if halves := [mask for mask in masks if _side(mask) and MASK_SEPARATOR not in mask]:
        notes.append(f"Only one lung seems to be in {counted(len(halves), 'mask')}, such as {halves[0]}.")
    return notes


def with_masks(manifest: pd.DataFrame, root: Path, folder: Path, notes: list[str]) -> pd.DataFrame:
    """Return the manifest with the masks in ``folder``, and note how many images have none."""
    if not folder.is_dir():
        raise InputError(f"There is no folder of masks {folder}.")
    images = image_files(manifest)
    masks = pair_masks(images, (path for path in walk(folder, left_out=[]) if not is_document(path)))
    if not any(masks):
        raise InputError(f"No mask in {folder} is named like an image, such as {images[0]}.")
    notes += pairing_notes(images, masks)
    place = Path(os.path.relpath(folder.resolve(), root.resolve()))
    files = ([(place / path).as_posix() for path in mask.split(MASK_SEPARATOR) if path] for mask in masks)
    return manifest.assign(**{MASK: list(map(MASK_SEPARATOR.join, files))})


def _side(mask: str) -> str:
    """Return ``left`` or ``right`` for the mask of one lung."""
    return match[0].lower() if (match := _SIDE.search(mask)) else ""


def _pairing_key(path: str) -> tuple[str, ...]:
    """Return a path's folders and name, less what tells an image from its mask."""
    *folders, name = stem(fold_name(path)).split("/")
    return *(f for f in folders if f not in ("images", "image", "imgs")), _ROLE.sub("", name).strip(" _.-")
