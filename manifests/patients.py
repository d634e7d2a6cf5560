"""Who a patient is: images are joined on any evidence that they are one person's."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from cxrprep.manifests import columns
from cxrprep.manifests.checks import text_column
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.ids import is_placeholder, normalise_id
from cxrprep.manifests.pseudonyms import PSEUDONYM, existing_key, given_id_pseudonyms, key_name
from cxrprep.manifests.tables import map_text
from cxrprep.manifests.wording import counted

Groups = NDArray[np.int64]
Pairs = NDArray[np.intp]
"""(n, 2) positions of rows."""

SEPARATE_SOURCES_ADVICE = (
    "If they are different people, as when two hospitals both count from 1, name each dataset's source: "
    "build with --source-name, or give its table a source column."
)


class Evidence(StrEnum):
    """What joins images, in the order in which it is applied. Each value completes "joined by"."""

    ID = "their patient id"
    FILE = "being frames of one file"
    COPY = "copies of an image"
    STUDY = "a DICOM study"
    OTHER_ID = "a second patient id, such as the DICOM header's"
    OTHER_DATASET = "an equal patient id in another dataset"
    NAME = "a name, on images that have no id"


@dataclass(frozen=True, kw_only=True)
class Patients:
    """The rows of a manifest, numbered from 0 so that one person's share a number."""

    steps: Mapping[Evidence, Groups]
    """The numbers as they stand once each kind of evidence, and all before it, has been applied."""
    ambiguous: NDArray[np.bool_]
    """Rows with no id, whose name is that of several patients. No side of a split is safe for them."""
    with_namesakes: Groups
    """The numbers if the `ambiguous` rows were joined to every patient of their name."""
    joins: tuple[str, ...]
    """Sentences on the patient ids that were taken for one person's, with the cause and the remedy."""
    unknown: tuple[str, ...]
    """Sentences on evidence that could not be compared."""

    @property
    def groups(self) -> Groups:
        """Each row's number."""
        return self.steps[Evidence.NAME]


def patient_groups(manifest: pd.DataFrame, copies: Iterable[ArrayLike] = ()) -> Groups:
    """Return the `Patients.groups` of `find_patients`."""
    return find_patients(manifest, copies).groups


def find_patients(manifest: pd.DataFrame, copies: Iterable[ArrayLike] = ()) -> Patients:
    """Join the rows of one or more datasets on all of their evidence, and on pairs of rows that are ``copies``.

    Equal ids are one person within a dataset, and across datasets unless both name different sources. A
    name joins only images that have no id: to each other, and to the one patient who has that name.

    Parameters
    ----------
    manifest : DataFrame
        A dataset's, or a pool's.
    copies : iterable of pairs of int
        Positions of rows that are copies of one image.

    Returns
    -------
    Patients

    Raises
    ------
    InputError
        If the datasets' patient ids cannot be compared, because they were pseudonymised with different keys.
    """
    manifest = manifest.reset_index(drop=True)
    known = has_patient_id(manifest)
    ids = _ids(manifest, known)
    unknown = _check_keys(manifest, ids)
    location = (columns.DATASET, "path", columns.MEMBER)
    files = pd.DataFrame({name: text_column(manifest, name) for name in location})
    files = files[(files["path"] != "") & files["path"].duplicated(keep=False)]
    pairs = {
        Evidence.ID: _equal(ids[ids["shown"]], "dataset", "id"),
        Evidence.FILE: _equal(files, *location),
        Evidence.COPY: np.array(list(copies), dtype=np.intp).reshape(-1, 2),
        Evidence.STUDY: _equal(_filled(manifest, columns.STUDY).to_frame("study"), "study"),
        Evidence.OTHER_ID: _equal(ids, "dataset", "id"),
        Evidence.OTHER_DATASET: np.concatenate(
            [_equal(ids, "source", "id"), _equal(ids[ids["id"].isin(ids["id"][ids["source"] < 0])], "id")]
        ),
    }
    steps, groups = {}, np.arange(len(manifest))
    for evidence, joined in pairs.items():
        steps[evidence] = groups = _join(groups, joined)
    certain, possible, ambiguous = _by_name(manifest, known, groups)
    steps[Evidence.NAME] = _join(groups, certain)
    return Patients(
        steps=steps,
        ambiguous=ambiguous,
        with_namesakes=_join(groups, possible),
        joins=tuple(_join_notes(manifest, ids, steps)),
        unknown=tuple(unknown),
    )


def real_ids(ids: pd.Series) -> pd.Series:
    """Return a column of patient ids with its placeholders emptied."""
    return ids.mask(ids.isin(list(filter(is_placeholder, ids.unique().tolist()))), "")


def has_patient_id(manifest: pd.DataFrame) -> pd.Series:
    """Return where the patient is known. Format 1 caches may give a clip's own path as its patient."""
    ids = real_ids(manifest["patient_id"])
    return (ids != "") & (ids != text_column(manifest, "path"))


def placeholder_notes(manifest: pd.DataFrame) -> list[str]:
    """Return sentences on the values that were taken for nobody."""
    notes, ids, ignored = [], manifest["patient_id"], text_column(manifest, columns.IGNORED_ID)
    if count := int(((ignored == columns.PLACEHOLDER) | (real_ids(ids) != ids)).sum()):
        notes.append(
            f"{_images_have(count)} a placeholder, such as 'Anonymous' or '0000', where a patient id or "
            "name should be. The placeholder was taken for nobody."
        )
    if count := int((ignored == columns.SHARED).sum()):
        notes.append(
            f"{_images_have(count)} a patient id, name or study in their DICOM header that most of the "
            "dataset's patients share. It was taken for a placeholder, and joins nobody."
        )
    return notes


def missing_id_notes(manifest: pd.DataFrame) -> list[str]:
    """Return the `placeholder_notes`, and a sentence on the images whose patient is unknown."""
    notes = placeholder_notes(manifest)
    if count := int((~has_patient_id(manifest)).sum()):
        which = "No image has a"
        if count < len(manifest):
            which = f"{count:,} of {len(manifest):,} images {'has' if count == 1 else 'have'} no"
        notes.append(
            f"{which} patient id, so they are split by image, with copies, a file's frames and a study's images "
            "together. If a patient has other images too, the scores are inflated."
        )
    return notes


def _images_have(count: int) -> str:
    return f"{counted(count, 'image')} {'has' if count == 1 else 'have'}"


def _filled(manifest: pd.DataFrame, column: str) -> pd.Series:
    cells = text_column(manifest if column in manifest else manifest[:0], column)
    return cells[cells != ""]


def _ids(manifest: pd.DataFrame, known: pd.Series) -> pd.DataFrame:
    """Return a line for each id that each row has, indexed by the row.

    ``shown`` marks the ``patient_id`` itself. ``id``, ``dataset`` and ``source`` are numbers, and a source that is
    not named is -1. ``key`` names the key of a pseudonym.
    """
    shown = manifest["patient_id"][known]
    given = pd.concat([shown, real_ids(_filled(manifest, columns.TABLE_ID))])
    ids = [map_text(given, normalise_id), _filled(manifest, columns.HEADER_ID)]
    keys = _key_names(*ids)
    if keys:  # Given ids meet headers' ids as pseudonyms, which the build stored or this user's key gives.
        ids += [_filled(manifest, column) for column in columns.GIVEN_IDS.values()]
        if (key := existing_key()) and key_name(key) in keys:
            ids.append(pd.Series(given_id_pseudonyms(key, given.tolist()), given.index, dtype=str))
    table = pd.concat(ids).to_frame("id")
    table["shown"] = np.arange(len(table)) < len(shown)
    table = table[table["id"] != ""]
    sources = map_text(text_column(manifest, "source"), normalise_id).replace(columns.DRAWN_FROM)
    numbers, distinct = pd.factorize(table["id"])
    return table.assign(
        id=numbers,
        key=np.array([_key_of(text) for text in distinct.tolist()], dtype=object)[numbers] if keys else "",
        dataset=pd.factorize(text_column(manifest, columns.DATASET))[0][table.index],
        source=pd.factorize(sources.mask(sources.isin(columns.UNNAMED_SOURCES)))[0][table.index],
    )


def _key_names(*cells: pd.Series) -> set[str]:
    return {_key_of(text) for column in cells for text in column.unique().tolist()} - {""}


def _key_of(text: str) -> str:
    return match[1] if (match := PSEUDONYM.fullmatch(text)) else ""


def _check_keys(manifest: pd.DataFrame, ids: pd.DataFrame) -> list[str]:
    """Refuse patient ids that could be equal and cannot be compared. Return a note if only other evidence is so."""
    shown = ids[ids["shown"]]
    for key, hidden in shown[shown["key"] != ""].groupby("key"):
        apart = shown[~shown.index.isin(ids.index[ids["key"] == key])]
        apart = apart[~apart["dataset"].isin(hidden["dataset"]) | (apart["key"] != "")]
        sources = set(hidden["source"])
        if len(apart) and (-1 in sources or apart["source"].isin({-1, *sources}).any()):
            raise InputError(
                "These datasets were built with different keys, or one of them with none, so their patient ids "
                "cannot be compared and one patient could land on both sides of a split. Run their `cxrprep build` "
                "commands again with one key (the file ~/.config/cxrprep/key, or $CXRPREP_KEY); no image is "
                "recomputed."
            )
    if len(_key_names(_filled(manifest, columns.HEADER_ID), _filled(manifest, columns.STUDY))) > 1:
        return [
            "The datasets were built with different keys, so it is unknown whether their DICOM headers name the "
            "same patients. Their given ids were compared."
        ]
    return []


def _equal(table: pd.DataFrame, *names: str) -> Pairs:
    """Pair each line's row with the row of the first line that equals it in these columns."""
    rows = table.index.to_numpy(np.intp)
    kinds = table.groupby(list(names), sort=False).ngroup().to_numpy(np.intp)
    return np.column_stack([rows, rows[np.unique(kinds, return_index=True)[1]][kinds]])


def _join(groups: Groups, pairs: Pairs) -> Groups:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    pairs = pairs[groups[pairs[:, 0]] != groups[pairs[:, 1]]]
    if not len(pairs):  # As for most kinds of evidence in most datasets.
        return groups
    graph = coo_array((np.ones(len(pairs), dtype=bool), tuple(groups[pairs.T])), shape=(len(groups),) * 2)
    return connected_components(graph, directed=False)[1][groups].astype(np.int64)


def _by_name(manifest: pd.DataFrame, known: pd.Series, groups: Groups) -> tuple[Pairs, Pairs, np.ndarray]:
    """Return pairs that join images known by name alone to its one owner, to all its owners, and the unclear rows."""
    named = _filled(manifest, columns.NAME).to_frame("name")
    named["group"] = groups[named.index]
    names, header_ids = text_column(manifest, columns.NAME), text_column(manifest, columns.HEADER_ID)
    with_id = known & ((manifest["patient_id"] != names) | (header_ids != ""))
    owned = named["group"].isin(groups[with_id])
    owners = named[owned].groupby("name")["group"].nunique()
    unplaced = named[~owned]
    candidates = unplaced["name"].map(owners).fillna(0)
    certain = named[named["name"].isin(unplaced["name"][candidates <= 1])]
    possible = named[named["name"].isin(unplaced["name"])]
    ambiguous = np.isin(groups, unplaced["group"][candidates > 1])
    return _equal(certain, "name"), _equal(possible, "name"), ambiguous


def _join_notes(manifest: pd.DataFrame, ids: pd.DataFrame, steps: Mapping[Evidence, Groups]) -> Iterator[str]:
    """Say where evidence made one patient of images whose patient ids differ, or come from different places."""
    shown = ids[ids["shown"]]
    sources = shown[shown["source"] >= 0].groupby(["dataset", "id"])["source"].nunique()
    if count := int((sources > 1).sum()):
        yield (
            f"{counted(count, 'patient id')} {'occurs' if count == 1 else 'occur'} under more than one source of a "
            "dataset, and each was taken for one person. If they are different people, give them different ids, or "
            "build each source as a dataset."
        )
    remedies = {
        Evidence.STUDY: "To trust the given ids alone, build with --given-ids-only.",
        Evidence.OTHER_ID: "To leave the headers out, build with --given-ids-only.",
        Evidence.OTHER_DATASET: SEPARATE_SOURCES_ADVICE,
    }
    before = steps[Evidence.ID][shown.index]
    for evidence, groups in steps.items():
        after = groups[shown.index]
        merged = np.bincount(after[np.unique(before, return_index=True)[1]], minlength=len(manifest)) > 1
        if merged.any():
            joined = f"{merged[groups].sum():,} images were joined into {counted(merged.sum(), 'patient')}"
            yield f"{joined} by {evidence}. {remedies.get(evidence, '')}".strip()
        before = after
