"""What makes a table a manifest."""

import pandas as pd

from cxrprep.manifests.columns import FRAME, MEMBER, REQUIRED
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.vocabulary import is_finding_column


def text_column(table: pd.DataFrame, name: str) -> pd.Series:
    """Return a column, or empty cells where the table has none of that name."""
    return table[name].fillna("") if name in table else pd.Series("", index=table.index, dtype=str)


def image_files(rows: pd.DataFrame) -> list[str]:
    """Return the file of each row's image: its name in an archive if it lies in one, else its path."""
    member = text_column(rows, MEMBER)
    return member.mask(member == "", text_column(rows, "path")).tolist()


def locations(table: pd.DataFrame) -> list[str]:
    """Return where each image is, as ``path``, ``path/member`` or ``path#frame``."""
    cells = (text_column(table, name).tolist() for name in ("path", MEMBER, FRAME))
    return [
        path + (member and f"/{member}") + (frame and f"#{frame}")
        for path, member, frame in zip(*cells, strict=True)
    ]


def as_manifest(table: pd.DataFrame, source: str) -> pd.DataFrame:
    """Return the rows as a manifest: all text, the required columns first, each image and each id once.

    An id defaults to the image's location. A row that is repeated whole counts once.
    """
    table = table.fillna("").astype(str)
    used = (name for name in table.columns if is_finding_column(name) or (table[name] != "").any())
    others = sorted(name for name in used if name not in REQUIRED)
    manifest = pd.DataFrame({name: text_column(table, name) for name in (*REQUIRED, *others)})
    manifest = manifest.reset_index(drop=True)
    where = pd.Series(locations(manifest), dtype=str)
    manifest["id"] = manifest["id"].mask(manifest["id"] == "", where)
    manifest["source"] = manifest["source"].mask(manifest["source"] == "", source)
    if not where.is_unique:
        manifest = manifest.drop_duplicates()
        where = where[manifest.index]
    if not where.is_unique:
        place = where[where.duplicated()].iloc[0]
        twice = manifest[where == place]
        name = next(name for name in (*REQUIRED[2:], *others, "id") if twice[name].nunique() > 1)
        values = " and ".join(map(repr, twice[name].unique()[:2]))
        raise InputError(
            f"{place} is listed more than once, with the {name} {values}. Keep one row an image."
        )
    if not manifest["id"].is_unique:
        repeated = manifest["id"][manifest["id"].duplicated()].iloc[0]
        raise InputError(f"The id {repeated!r} names more than one image. Give each image its own.")
    return manifest.reset_index(drop=True)
