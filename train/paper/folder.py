"""Writes a paper's folder. A file in it is ours only while it is as we wrote it, so an edited one is never lost."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from cxrprep.cache import ownership
from cxrprep.cache.outputs import CHECKSUMS, CHECKSUMS_HEADING, PAPER
from cxrprep.manifests.errors import InputError


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write the named files, and delete those of ours that an earlier report left and this one lacks."""
    ownership.claim(folder, PAPER)
    for path in {(folder / name).parent for name in files} - {folder}:
        if path.is_symlink() or path.is_file():
            raise InputError(f"{path} was not made by cxrprep. Move it, and run the command again.")
    ownership.require_replaceable(folder, PAPER, [folder / name for name in (*files, CHECKSUMS)])
    earlier = {
        name: path
        for path in ownership.own_files(folder, PAPER)
        if (name := path.relative_to(folder).as_posix()) not in (CHECKSUMS, PAPER.marker)
    }
    lines = [_checksum(name, data) for name, data in files.items()]
    # Both versions are listed until the end, so that every file is known for ours if this is killed.
    _write_checksums(
        folder, [*lines, *(_checksum(name, path.read_bytes()) for name, path in earlier.items())]
    )
    for name, data in files.items():
        with ownership.writing(folder, PAPER, name) as partial:
            partial.write_bytes(data)
    ownership.delete((path for name, path in earlier.items() if name not in files), folder)
    _write_checksums(folder, lines)


def _checksum(name: str, data: bytes) -> str:
    return f"{hashlib.sha256(data).hexdigest()}  {name}\n"


def _write_checksums(folder: Path, lines: Iterable[str]) -> None:
    with ownership.writing(folder, PAPER, CHECKSUMS) as partial:
        partial.write_bytes(CHECKSUMS_HEADING + "".join(lines).encode())
