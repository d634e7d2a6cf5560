"""Finding a public release's tables and images by their names, however it was unpacked."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.tables import SUFFIXES
from cxrprep.pipeline.readers.formats import IMAGE_ENDINGS
from cxrprep.pipeline.scan.files import LeftOut, same_file, stat_file, walk
from cxrprep.pipeline.scan.options import ScanOptions

SECOND_COPY = "a second copy of a file in the download"

_ENDINGS = "|".join(map(re.escape, (*SUFFIXES, ".txt", ".json")))


class Release:
    """The files under a root, the least deep first.

    Folders whose names match ``patient_folders`` are found but not entered, since there may be 65,000.
    """

    def __init__(self, root: Path, options: ScanOptions, patient_folders: str = "") -> None:
        self.root = root
        self._folders: dict[str, str] = {}
        is_patient = re.compile(rf"(?:^|/)({patient_folders})/$").search

        def skip(folder: str) -> bool:
            if patient_folders and (match := is_patient(folder)):
                self._folders.setdefault(match[1], folder)
                return True
            return options.masks is not None and same_file(root / folder, options.masks)

        files = sorted(walk(root, skip), key=lambda path: path.count("/"))
        self.images = [path for path in files if path.lower().endswith(IMAGE_ENDINGS)]
        self._others = [path for path in files if not path.lower().endswith(IMAGE_ENDINGS)]

    def table(self, pattern: str) -> Path | None:
        """Return the first file that `is_named` so."""
        return next((self.root / path for path in self._others if is_named(path, pattern)), None)

    def locate(self, names: Sequence[str], usual: Sequence[str], left_out: LeftOut) -> list[str] | None:
        """Return each image's path, or its ``usual`` one if it is missing; None if all are.

        A name is a file's, whose ending may have changed, or a path that starts with a patient's folder. The images
        that no name means are added to ``left_out``.
        """
        by_stem = defaultdict(list)
        for path in self.images:
            by_stem[_stem(path)].append(path)
        paths, found = [], False
        for name, path in zip(names, usual, strict=True):
            folder, slash, rest = name.partition("/")
            if slash and folder in self._folders:
                path, found = self._folders[folder] + rest, True
            elif not slash and (namesakes := by_stem.get(_stem(name))):
                path, found = (
                    namesakes[0] if len(namesakes) == 1 else self._choose(namesakes, name, path),
                    True,
                )
            paths.append(path)
        used = set(paths)
        for namesakes in by_stem.values():
            reason = "in no table" if used.isdisjoint(namesakes) else SECOND_COPY
            left_out += [(path, reason) for path in namesakes if path not in used]
        return paths if found else None

    def _choose(self, paths: list[str], name: str, usual: str) -> str:
        """Prefer the usual place, then the usual ending. Files that still tie must be alike: one may be a mask."""
        ranks = [(f"/{path}".endswith(f"/{usual}"), f"/{path}".endswith(f"/{name}")) for path in paths]
        first, *others = (path for path, rank in zip(paths, ranks, strict=True) if rank == max(ranks))
        for other in others:
            if stat_file(str(self.root), first)[0][:1] != stat_file(str(self.root), other)[0][:1]:
                raise InputError(
                    f"{name} could mean {first} or {other}, which differ. Move one of their folders out of "
                    f"{self.root}, or name a folder of masks with --masks."
                )
        return first


def is_named(path: str, pattern: str) -> bool:
    """Return whether a table's name, less its ending, matches a regular expression in any letter case."""
    return re.fullmatch(f"(?:{pattern})(?:{_ENDINGS})", posixpath.basename(path), re.IGNORECASE) is not None


def _stem(path: str) -> str:
    return path.rpartition("/")[2].rpartition(".")[0].lower()
