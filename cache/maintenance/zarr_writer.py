"""Write a pack as a plain Zarr group: ``DATASET/FEATURE`` and ``DATASET/manifest/COLUMN``."""

import os
import re
import shutil
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec

from cxrprep.cache import layout, ownership
from cxrprep.cache.blocks import row_checksums
from cxrprep.cache.dataset import Dataset
from cxrprep.cache.files import dump_json_gz, partial_beside, printable, sync
from cxrprep.cache.outputs import ZARR_PACK
from cxrprep.cache.packs.pack import FORMAT_ATTRIBUTE, ORIGIN_ATTRIBUTE, record_to_json
from cxrprep.cache.packs.zarr_group import ARRAYS_ATTRIBUTE, RECORDS
from cxrprep.cache.recipes import Recipe, request_suffix
from cxrprep.manifests.errors import CacheError

_CHUNK_BYTES = 4 << 20
"""Few files for a large dataset, and still about a millisecond for a reader that wants one row."""
_CHUNKS_AT_ONCE = 8
_OURS: dict[str, Any] = {FORMAT_ATTRIBUTE: layout.FORMAT}
"""Every group and array has this attribute, which tells it from any that the user adds."""


def require_replaceable(out: Path) -> None:
    """Let a pack replace an earlier pack or an empty folder, and nothing else."""
    if os.path.lexists(out) and not out.is_dir():
        raise CacheError(f"{out} exists and is not a folder. Remove it, or give another --out.")
    for path in ownership.files_below(out):
        if not ownership.wrote(out, ZARR_PACK, path):
            raise CacheError(
                f"{out} holds {path.relative_to(out)}, which is not part of a pack, so it is left as it is. "
                "Move that, or give another --out."
            )


def write(out: Path, datasets: Sequence[Dataset], origin: Path) -> Generator[int, None, None]:
    """Write the group beside ``out``, and then give it that name. Yields the bytes of each step."""
    out = out.resolve()
    partial, earlier = partial_beside(out), partial_beside(out)
    names = {
        data.name: {recipe.key: _array_name(data, recipe) for recipe in data.recipes()} for data in datasets
    }
    try:
        attributes: dict[str, Any] = _OURS | {ORIGIN_ATTRIBUTE: str(origin), ARRAYS_ATTRIBUTE: names}
        top = zarr.open_group(partial, mode="w-", zarr_format=3, attributes=attributes)
        for data in datasets:
            group = top.create_group(data.name, attributes=_OURS)
            records = group.create_group(RECORDS, attributes=_OURS)
            _write_json(records, "record", record_to_json(*data.records))
            _write_manifest(group, data)
            for key, name in names[data.name].items():
                yield from _write_feature(group, records, name, data, key)
        for path in (*partial.rglob("*"), partial):
            sync(path)
        require_replaceable(out)  # Packing may have taken hours.
        if out.exists():
            out.rename(earlier)
        partial.rename(out)
        sync(out.parent)
    finally:
        if earlier.exists() and not out.exists():
            earlier.rename(out)
        for folder in (partial, earlier):
            shutil.rmtree(folder, ignore_errors=True)


def _array_name(data: Dataset, recipe: Recipe) -> str:
    """Return the feature's name for the version that it gives. A control says what it is, and others have keys."""
    is_latest = recipe == data.find(recipe.feature, None, **recipe.request)
    name = recipe.feature if is_latest else recipe.key
    return name + request_suffix(recipe.request)


def _create(group: zarr.Group, name: str, attributes: dict[str, Any], **options: Any) -> Any:
    return group.create_array(
        name,
        chunk_key_encoding={"name": "default", "separator": "."},
        config={"write_empty_chunks": True},  # A black image is not a lost one.
        attributes=_OURS | attributes,
        **options,
    )


def _write_json(group: zarr.Group, name: str, value: Any) -> None:
    data = np.frombuffer(dump_json_gz(value), np.uint8)
    _create(group, name, {}, shape=data.shape, chunks=data.shape, dtype=data.dtype, compressors=None)[:] = (
        data
    )


def _write_manifest(group: zarr.Group, data: Dataset) -> None:
    manifest = group.create_group("manifest", attributes=_OURS)
    for column in data.records[0].listing.columns:
        # A column's name is the user's, and must stay one folder's.
        name = re.sub(r"[^\w -]|^_", lambda found: f"%{ord(found[0]):02X}", column)
        array = _create(manifest, name, {}, shape=(len(data),), chunks=(max(len(data), 1),), dtype=str)
        array[:] = np.array(list(map(printable, data.column(column))), object)


def _write_feature(
    group: zarr.Group, records: zarr.Group, name: str, data: Dataset, key: str
) -> Iterator[int]:
    source = data[key]
    recipe = source.recipe
    chunk_rows = max(1, min(len(data), _CHUNK_BYTES // recipe.row_bytes))
    array = _create(
        group,
        name,
        {"key": key, "recipe": recipe.to_json()},
        shape=source.shape,
        chunks=(chunk_rows, *recipe.shape),
        dtype=recipe.dtype,
        compressors=Crc32cCodec(),
    )
    checksums: list[int] = []
    step = chunk_rows * _CHUNKS_AT_ONCE
    for start in range(0, len(data), step):
        array[start : start + step] = rows = source[start : start + step]
        checksums += row_checksums(rows)
        yield rows.nbytes
    receipt = {"entries": recipe.entries(data.identities), "checksums": checksums, "chunk_rows": chunk_rows}
    _write_json(records, f"receipt-{key}", receipt)
    _write_json(records, f"facts-{key}", source.facts())
