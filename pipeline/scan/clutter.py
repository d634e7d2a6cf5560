"""What comes with a download or a patient's disc, and is no further image: previews, viewers and second copies."""

import functools
import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from cxrprep.manifests.labels import canonical_label, split_part
from cxrprep.manifests.names import stem, words
from cxrprep.manifests.vocabulary import is_known_class
from cxrprep.pipeline.readers.formats import DICOM_ENDINGS, PLAIN_ENDINGS

_WEB_PICTURES = (*PLAIN_ENDINGS, ".gif", ".webp")
_PREVIEWS = frozenset(
    ("preview", "previews", "thumb", "thumbs", "thumbnail", "thumbnails", "icon", "icons", "logo")
)
_BLOCK_BYTES = 4096


def find_discs(files: Sequence[str]) -> set[str]:
    """Return the folders that are a patient's disc."""
    markers = ("dicomdir", "autorun.inf")
    return {path.rpartition("/")[0] for path in files if path.rpartition("/")[2].lower() in markers}


def find_previews(images: Sequence[str], files: Sequence[str], discs: Collection[str]) -> dict[str, str]:
    """Return the previews and viewers' files among ``images``, with the reason. If all look so, none is."""
    programs = {path.rpartition("/")[0] for path in files if path.lower().endswith((".dll", ".jar"))}
    originals = {stem(path.lower()) for path in images if path.lower().endswith(DICOM_ENDINGS)}

    together = " ".join(images).lower()
    any_named = any(word in together for word in _PREVIEWS)  # Far quicker than a look at each name's words.

    @functools.cache
    def of_folder(folder: str) -> tuple[str, str]:
        """Return why any file in it is left out, and why a picture is. A class's folder starts afresh."""
        parent, _, name = folder.rpartition("/")
        any_file, pictures = of_folder(parent) if folder else ("", "")
        name_words = words(name)
        if is_known_class(canonical_label(name)):
            any_file = pictures = ""
        elif name_words[-1:] in (["viewer"], ["viewers"]) or (folder and folder in programs - set(discs)):
            pictures = "a viewer's file"
        elif name_words == ["ihe", "pdi"]:
            any_file = "a disc's web page or preview"
        elif not _PREVIEWS.isdisjoint(name_words):
            pictures = "a preview"
        return any_file, pictures or ("a picture on a DICOM disc" if folder in discs else "")

    def reason(path: str) -> str:
        folder, _, name = path.rpartition("/")
        any_file, pictures = of_folder(folder)
        if any_file or not (pictures or originals or any_named) or not name.lower().endswith(_WEB_PICTURES):
            return any_file
        if originals and stem(path.lower()) in originals:
            return "a preview of the DICOM file beside it"
        return pictures or ("a preview" if any_named and not _PREVIEWS.isdisjoint(words(name)) else "")

    previews = {path: why for path in images if (why := reason(path))}
    return previews if len(previews) < len(images) else {}


def find_second_copies(files: Sequence[str], root: Path) -> dict[str, str]:
    """Return the first copy of each file that a download holds again, inside one more folder.

    The two must agree in the rest of their paths, in size, and in their first, middle and last bytes.
    """
    by_folder: dict[str, set[str]] = defaultdict(set)
    for path in files:
        folder, _, name = path.rpartition("/")
        by_folder[folder].add(name)
    names = {tuple(folder.split("/")) if folder else (): inside for folder, inside in by_folder.items()}
    copies: dict[str, str] = {}
    for inner in sorted(names, key=len):
        for depth, extra in enumerate(inner):
            outer = inner[:depth] + inner[depth + 1 :]
            if outer not in names or is_known_class(canonical_label(extra)):
                continue
            repeats = extra == (root.name, *inner)[depth]
            if not repeats and (depth == len(outer) or split_part(extra)):
                continue  # It may be a class or a part of a split, which the outer copy would lack.
            for name in names[inner] & names[outer]:
                copy, first = "/".join((*inner, name)), "/".join((*outer, name))
                if (sample := _sample(root / copy)) and sample == _sample(root / first):
                    copies[copy] = copies.get(first, first)
    return dict(sorted(copies.items()))


def _sample(path: Path) -> tuple[int, list[bytes]] | None:
    """Return a file's size with its first, middle and last blocks, or None if it cannot be read."""
    try:
        with path.open("rb", buffering=0) as stream:
            size, blocks = os.fstat(stream.fileno()).st_size, []
            for start in (0, size // 2, max(0, size - _BLOCK_BYTES)):
                stream.seek(start)
                blocks.append(stream.read(_BLOCK_BYTES))
    except OSError:
        return None
    return size, blocks
