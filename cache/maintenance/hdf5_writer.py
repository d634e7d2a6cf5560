"""Write a pack as one HDF5 file."""

import os
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from cxrprep.cache import layout
from cxrprep.cache.blocks import row_checksums
from cxrprep.cache.dataset import Dataset
from cxrprep.cache.files import atomic_write, dump_json_gz, printable
from cxrprep.cache.packs.hdf5 import Hdf5Pack
from cxrprep.cache.packs.pack import FORMAT_ATTRIBUTE, ORIGIN_ATTRIBUTE, record_to_json
from cxrprep.cache.recipes import HIDE_LUNGS, ROBUST
from cxrprep.manifests.errors import CacheError

_COPY_BYTES = 32 << 20


def require_replaceable(out: Path) -> None:
    """Let a pack replace an earlier pack, but no other file."""
    if out.is_dir():
        raise CacheError(f"{out} is a folder. Give --out a name such as data.h5, or data.zarr for Zarr.")
    try:
        if os.path.lexists(out):
            Hdf5Pack(out)
    except CacheError as error:
        raise CacheError(
            f"{out} exists and is not a sound pack. Remove it, or give another --out."
        ) from error


def write(out: Path, datasets: Sequence[Dataset], origin: Path) -> Generator[int, None, None]:
    """Write the file, which appears in one step. Yields the bytes of each step of the copying."""
    users: dict[str, list[Dataset]] = {}
    with (
        atomic_write(out) as partial,
        h5py.File(partial, "w", libver=("v110", "v110"), locking=False) as file,
    ):
        file.attrs[FORMAT_ATTRIBUTE] = layout.FORMAT
        file.attrs[ORIGIN_ATTRIBUTE] = np.frombuffer(os.fsencode(origin), np.uint8)
        for data in datasets:
            _write_record(file.create_group(f"datasets/{data.name}"), data)
            for recipe in data.recipes():
                users.setdefault(recipe.key, []).append(data)
        for key, group in users.items():
            yield from _write_feature(file, key, group)


def _write_json(group: h5py.Group, name: str, value: Any) -> None:
    group[name] = np.frombuffer(dump_json_gz(value), np.uint8)


def _write_record(group: h5py.Group, data: Dataset) -> None:
    _write_json(group, "record", record_to_json(*data.records))
    for column in ("id", "label", "patient_id"):
        cells = list(map(printable, data.column(column)))
        group.create_dataset(column, data=cells, dtype=h5py.string_dtype())


def _write_feature(file: h5py.File, key: str, datasets: Sequence[Dataset]) -> Iterator[int]:
    """Lay the datasets' rows end to end, in manifest order. Yields the bytes of each step."""
    recipe = datasets[0][key].recipe
    group = file.create_group(f"features/{key}")
    group.attrs[HIDE_LUNGS] = recipe.hide_lungs
    group.attrs[ROBUST] = recipe.robust
    rows = group.create_dataset("data", (sum(map(len, datasets)), *recipe.shape), recipe.dtype)
    checksums: list[int] = []
    step = max(1, _COPY_BYTES // recipe.row_bytes)
    for data in datasets:
        file[f"datasets/{data.name}"].attrs[key] = (len(checksums), len(checksums) + len(data))
        for start in range(0, len(data), step):
            chunk = data[key][start : start + step]
            rows[len(checksums) : len(checksums) + len(chunk)] = chunk
            checksums += row_checksums(chunk)
            yield chunk.nbytes
    entries = [entry for data in datasets for entry in recipe.entries(data.identities)]
    _write_json(group, "receipt", {"entries": entries, "checksums": checksums})
    _write_json(group, "facts", [facts for data in datasets for facts in data[key].facts()])
