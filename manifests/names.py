"""Finding the file that a person means by a name, which may lack its folders, its extension or its case."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from cxrprep.manifests.errors import InputError

_EXTENSION = re.compile(r"\.(?:nii\.gz|[a-z][a-z0-9]{1,4})$")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*|\d+")


def words(name: str) -> list[str]:
    """Return the words and numbers of a name, in lower case.

    Examples
    --------
    >>> words("round2_TrainData"), words("CXRMasks")
    (['round', '2', 'train', 'data'], ['cxr', 'masks'])
    """
    return [word.casefold() for word in _WORD.findall(name)]


def fold_name(path: str) -> str:
    """Return a path without the differences that Windows and macOS ignore."""
    return unicodedata.normalize("NFC", path).casefold().replace("\\", "/").removeprefix("./")


def stem(path: str) -> str:
    """Return a folded path without its extension. The last number of a DICOM UID is not one."""
    return _EXTENSION.sub("", path)


class NameIndex:
    """Positions in ``paths`` by id, by path, or by the end of a path. Frames of a video repeat its path."""

    def __init__(self, paths: Sequence[str], ids: Sequence[str] = ()) -> None:
        self.paths = paths
        self._ids = {name: [row] for row, name in enumerate(ids)}
        self._exact: dict[str, list[int]] = defaultdict(list)
        for row, path in enumerate(paths):
            self._exact[path].append(row)

    @cached_property
    def _endings(self) -> dict[str, list[str]]:
        """Paths by each of their endings, with and without the extension; ``/`` first marks a whole path."""
        endings = defaultdict(list)
        for path in self._exact:
            folded = fold_name(path)
            for ending in {f"/{folded}", f"/{stem(folded)}"}:
                endings[ending].append(path)
                while ending := ending.partition("/")[2]:
                    endings[ending].append(path)
        return endings

    def has(self, name: str) -> bool:
        """Whether any path ends with ``name``."""
        return fold_name(name) in self._endings

    def find(self, name: str, *, whole: bool = False) -> list[int]:
        """Return the rows of the one file that ``name`` means, or none. A name that fits two is an error.

        With ``whole``, the name must have all its folders.
        """
        if rows := self._ids.get(name) or self._exact.get(name):
            return rows
        folded = fold_name(name)
        found = self._endings.get(f"/{folded}") or ([] if whole else self._endings.get(folded, []))
        if len(found) > 1:
            raise InputError(f"{name} could mean {found[0]} or {found[1]}. Write its whole path.")
        return self._exact[found[0]] if found else []
