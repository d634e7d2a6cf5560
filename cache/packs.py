"""Datasets in one HDF5 file. Arrays are contiguous, so they are read just as shards are, without h5py."""

import functools
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from cxrprep.cache import layout
from cxrprep.cache.blocks import Block, Facts, checksum
from cxrprep.cache.dataset import Dataset
from cxrprep.cache.files import replacing, seal, uncollected, unseal
from cxrprep.cache.opening import open_each
from cxrprep.cache.recipes import Recipe
from cxrprep.cache.records import Listing, Record, Version, as_outcomes
from cxrprep.cache.shelves import open_shelf
from cxrprep.manifests.errors import CacheError

_FORMAT = "cxrprep_format"
_COPY_BYTES = 32 << 20


class Pack:
    """A pack, for reading. It is never written to or locked, so it may be read-only."""

    def __init__(self, path: Path) -> None:
        self.path = path
        layout.check_format(self._look(lambda file: file.attrs[_FORMAT]), path)

    def _look(self, find: Callable[[h5py.File], Any]) -> Any:
        try:
            with h5py.File(self.path, "r", locking=False) as file:
                return find(file)
        except PermissionError:
            raise
        except (OSError, KeyError, RuntimeError) as error:
            raise CacheError(
                f"{self.path} is not a whole cxrprep pack ({error}). Copy or pack it again."
            ) from error

    def _sealed(self, name: str) -> Any:
        return unseal(self._look(lambda file: file[name][:].tobytes()), f"{name} in {self.path}")

    def names(self) -> list[str]:
        return sorted(self._look(lambda file: list(file["datasets"])))

    @uncollected()
    def record(self, name: str) -> Record:
        fields = self._sealed(f"datasets/{name}/record")
        return Record(
            name=name,
            listing=Listing(**fields["listing"]),
            versions=[Version.from_json(version) for version in fields["versions"]],
            outcomes=list(as_outcomes(fields["outcomes"])),
        )

    def _facts(self, key: str) -> Sequence[Facts]:
        return list(self._sealed(f"features/{key}/facts"))

    def blocks(self, recipe: Recipe) -> list[Block]:
        receipt = self._sealed(f"features/{recipe.key}/receipt")
        block = Block(
            path=str(self.path),
            generation=self.path.stat().st_ctime_ns,
            start=self._look(lambda file: file[f"features/{recipe.key}/data"].id.get_offset()),
            stride=recipe.row_bytes,
            entries=receipt["entries"],
            checksums=receipt["checksums"],
            facts=functools.partial(self._facts, recipe.key),
        )
        return [block]

    def check(self, recipe: Recipe) -> tuple[set[str], list[str]]:
        (block,) = self.blocks(recipe)
        block.facts()
        return {block.entries[row] for row in block.damaged_rows(recipe.row_bytes)}, []

    def suspect(self, block: Block) -> None:
        """A pack is replaced, not mended."""

    def remedy(self, command: str) -> str:
        return f"{command} && cxrprep pack --out {shlex.quote(self.path.name)}"


def write_pack(
    cache: str | os.PathLike[str],
    out: Path,
    names: Sequence[str] = (),
    *,
    features: Sequence[str] = (),
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[Dataset]:
    """Write the named datasets, or all, to ``out`` in one step, and return them.

    A cohort brings the datasets that it is drawn from. ``features`` keeps only those features or keys,
    and the sketch. ``progress`` is given bytes.
    """
    if out.exists():
        _require_pack(out)
    shelf = open_shelf(cache)
    records = {record.name: record for data in open_each(shelf, names) for record in data.records}
    if not records:
        raise CacheError(f"{cache} has no datasets to pack. Build one with: cxrprep build --source NAME")
    datasets = [Dataset(shelf, name, [_only(record, features)]) for name, record in records.items()]
    users: dict[str, list[Dataset]] = {}
    for data in datasets:
        for recipe in data.recipes():
            data[recipe.key].require_complete()
            users.setdefault(recipe.key, []).append(data)
    total = sum(len(data) * data[key].recipe.row_bytes for key, group in users.items() for data in group)

    with replacing(out) as partial, h5py.File(partial, "w", libver=("v110", "v110"), locking=False) as file:
        file.attrs[_FORMAT] = layout.FORMAT
        for data in datasets:
            _write_record(file.create_group(f"datasets/{data.name}"), data)
        done = 0
        for key, group in users.items():
            for size in _write_feature(file, key, group):
                done += size
                progress(done, total)
    return datasets


def _require_pack(path: Path) -> None:
    """Let a pack replace an earlier pack, but no other file."""
    try:
        Pack(path)
    except CacheError as error:
        raise CacheError(
            f"{path} exists and is not a sound pack. Remove it, or give another --out."
        ) from error


def _only(record: Record, features: Sequence[str]) -> Record:
    if not features:
        return record
    held = {name for version in record.versions for name in (version.recipe.feature, version.recipe.key)}
    if lacking := set(features) - held:
        raise CacheError(
            f"{record.name} has no {', '.join(sorted(lacking))}. It has: {', '.join(sorted(held))}."
        )
    wanted = {*features, "sketch"}  # Training finds copies with it.
    return replace(record, versions=[v for v in record.versions if wanted & {v.recipe.feature, v.recipe.key}])


def _put_sealed(group: h5py.Group, name: str, value: Any) -> None:
    group[name] = np.frombuffer(seal(value), np.uint8)


def _write_record(group: h5py.Group, data: Dataset) -> None:
    (record,) = data.records
    versions = [version.to_json() for version in record.versions]
    _put_sealed(
        group, "record", {"listing": vars(record.listing), "versions": versions, "outcomes": record.outcomes}
    )
    for column in ("id", "label", "patient_id"):
        group.create_dataset(column, data=data.column(column), dtype=h5py.string_dtype())


def _write_feature(file: h5py.File, key: str, datasets: Sequence[Dataset]) -> Iterator[int]:
    """Lay the datasets' rows end to end, in manifest order. Yields the bytes of each step."""
    recipe = datasets[0][key].recipe
    group = file.create_group(f"features/{key}")
    rows = group.create_dataset("data", (sum(map(len, datasets)), *recipe.shape), recipe.dtype)
    checksums: list[int] = []
    step = max(1, _COPY_BYTES // recipe.row_bytes)
    for data in datasets:
        file[f"datasets/{data.name}"].attrs[key] = (len(checksums), len(checksums) + len(data))
        for start in range(0, len(data), step):
            chunk = data[key][start : start + step]
            rows[len(checksums) : len(checksums) + len(chunk)] = chunk
            checksums += map(checksum, chunk.reshape(len(chunk), -1).view(np.uint8))
            yield chunk.nbytes
    entries = [entry for data in datasets for entry in recipe.entries(data.identities)]
    _put_sealed(group, "receipt", {"entries": entries, "checksums": checksums})
    _put_sealed(group, "facts", [facts for data in datasets for facts in data[key].facts()])
