"""A dataset as training and users see it: a manifest, and arrays in the manifest's order."""

import difflib
import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from cxrprep.cache.advice import feature_options
from cxrprep.cache.arrays import FeatureArray
from cxrprep.cache.backends import Backend
from cxrprep.cache.files import printable
from cxrprep.cache.labelled import LabelledRows
from cxrprep.cache.notebook import dataset_html
from cxrprep.cache.recipes import (
    ADDED_FEATURES,
    DIGEST_LENGTH,
    HIDE_LUNGS,
    ON_REQUEST,
    ROBUST,
    Recipe,
    Setting,
    request_remark,
    special,
)
from cxrprep.cache.records import DatasetRecord
from cxrprep.manifests.arguments import one_or_many
from cxrprep.manifests.columns import DATASET
from cxrprep.manifests.errors import CacheError
from cxrprep.manifests.ids import count_patients
from cxrprep.manifests.wording import counted

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")


class Dataset:
    """Rows of one built dataset or of several. It stays as it was opened while later builds go on.

    Get one from `open_dataset`. ``data[feature]`` is short for `array`, and ``feature in data`` says whether it would
    succeed.

    Attributes
    ----------
    name : str
        The dataset's or cohort's name. Those of a pool are joined by ``+``.
    backend : Backend
        The cache folder or pack that it is read from.
    records : sequence of DatasetRecord
        What the cache knows of each built dataset that the rows come from.

    Examples
    --------
    >>> from cxrprep.cache import open_dataset
    >>> data = open_dataset("cxr-cache", "demo")
    >>> normal = data.take(data.manifest.index[data.manifest["label"] == "normal"])
    >>> set(normal.column("label")), len(normal["cxr"]) == len(normal)
    ({'normal'}, True)
    """

    def __init__(
        self, backend: Backend, name: str, records: Sequence[DatasetRecord], rows: Sequence[int] | None = None
    ) -> None:
        self.name = name
        self.backend = backend
        self.records = records
        if rows is None:  # Rows are numbered through the records laid end to end.
            outcomes = itertools.chain(*(record.outcomes for record in records))
            rows = [row for row, outcome in enumerate(outcomes) if not outcome.failure]
        self._rows = rows
        self._request: Mapping[str, Setting] = {}
        self._arrays: dict[str, FeatureArray] = {}

    @staticmethod
    def pool(datasets: Sequence["Dataset"]) -> "Dataset":
        """Lay datasets of one cache end to end. A row that two of them share counts once.

        Parameters
        ----------
        datasets : sequence of Dataset
            One or more.

        Returns
        -------
        Dataset
            Its manifest's ``dataset`` column says where each row came from.

        Raises
        ------
        CacheError
            If two of them saw different builds of one dataset.
        """
        if len(datasets) == 1:
            return datasets[0]
        named: dict[str, DatasetRecord] = {}
        for record in (record for data in datasets for record in data.records):
            if named.setdefault(record.name, record).listing != record.listing:
                raise CacheError(f"A build changed {record.name} while it was being opened. Open it again.")
        records = list(named.values())
        ends = itertools.accumulate(len(record.outcomes) for record in records)
        spans = {r.name: range(end - len(r.outcomes), end) for r, end in zip(records, ends, strict=True)}
        rows = dict.fromkeys(
            row for data in datasets for row in data._select(lambda record: spans[record.name])
        )
        return Dataset(datasets[0].backend, "+".join(data.name for data in datasets), records, list(rows))

    def _select(self, values_of: Callable[[DatasetRecord], Iterable[T]]) -> list[T]:
        """Return a value for each row, given all of each record's."""
        values = list(itertools.chain(*map(values_of, self.records)))
        return list(map(values.__getitem__, self._rows))

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        features = dict.fromkeys(recipe.feature for recipe in self.recipes() if recipe.feature in self)
        return f"<Dataset {self.name}: {counted(len(self), 'image')} with {', '.join(features)}>"

    def _repr_html_(self) -> str:
        counts = [counted(len(self), "image")]
        patients = count_patients(self.column("source"), self.column("patient_id"))
        counts.append(counted(patients, "known patient") if patients else "no patient ids")
        counts += [f"{len(failed):,} failed"] if (failed := self.failures()) else []
        features = sorted({recipe.built_as for recipe in self.recipes()} - ADDED_FEATURES)
        title = f"{self.name}{' (a trial)' * self.trial}{request_remark(self._request)}: {', '.join(counts)}"
        return dataset_html(title, self.column("label"), [self[name] for name in features if name in self])

    def __contains__(self, feature: str) -> bool:
        return self.find(feature) is not None

    def __getitem__(self, feature: str) -> FeatureArray:
        """Return the latest built version of a feature, controls aside, or the version with this key."""
        return self.array(feature.partition("-")[0], feature if "-" in feature else None)

    @property
    def cache(self) -> Path:
        """The cache folder or pack."""
        return self.backend.path

    @property
    def trial(self) -> bool:
        """Whether any of it was built with ``--limit``."""
        return any(record.listing.trial for record in self.records)

    def column(self, name: str) -> list[str]:
        """Return one column of the manifest, without the time that importing pandas takes.

        Parameters
        ----------
        name : str
            The column.

        Returns
        -------
        list of str
            A cell for each row, empty where its dataset has no such column.
        """
        return self._select(lambda record: record.column(name))

    def failures(self) -> list[dict[str, str]]:
        """Return the rows of `failed`.

        Returns
        -------
        list of dict
            The ``id``, ``path`` and ``reason`` of each image that could not be read.
        """
        return [
            record.id_and_path(row) | {"reason": outcome.failure}
            for record in self.records
            for row, outcome in enumerate(record.outcomes)
            if outcome.failure
        ]

    @functools.cached_property
    def manifest(self) -> "pd.DataFrame":
        """One row for each usable image, in array order. Every cell is text."""
        names = dict.fromkeys(name for record in self.records for name in record.listing.columns)
        columns = {name: self.column(name) for name in names}
        if [record.name for record in self.records] != [self.name]:
            columns[DATASET] = self._select(lambda record: [record.name] * len(record.outcomes))
        return _text_table(columns)

    @functools.cached_property
    def failed(self) -> "pd.DataFrame":
        """The ``id``, ``path`` and ``reason`` of each image that could not be read."""
        failures = self.failures()
        return _text_table({name: [each[name] for each in failures] for name in ("id", "path", "reason")})

    @functools.cached_property
    def identities(self) -> list[str]:
        """Each row's digest followed by its lung mask's, if it has one; empty until a build has read the row."""
        return self._select(lambda record: [outcome.identity for outcome in record.outcomes])

    @functools.cached_property
    def digests(self) -> list[str]:
        """A hash of each row's bytes, frame and overrides; empty until a build has read the row."""
        return [identity[:DIGEST_LENGTH] for identity in self.identities]

    @functools.cached_property
    def originals(self) -> list[str]:
        """A hash of each row's file, the same whatever its frame, sidecar and overrides."""
        stored = self._select(lambda record: [outcome.original for outcome in record.outcomes])
        return [original or digest for original, digest in zip(stored, self.digests, strict=True)]

    def take(self, positions: Iterable[int]) -> "Dataset":
        """Return some of the rows, in the order given.

        Parameters
        ----------
        positions : iterable of int
            Positions in the manifest.

        Returns
        -------
        Dataset
        """
        data = Dataset(self.backend, self.name, self.records, [self._rows[i] for i in positions])
        data._request = self._request
        return data

    def with_hidden_lungs(self, how: str) -> "Dataset":
        """Return the same rows, with the control built by ``--hide-lungs HOW`` in place of each usual feature.

        Parameters
        ----------
        how : str
            Such as ``box`` or ``masks``; ``none`` gives the usual features.

        Returns
        -------
        Dataset
        """
        return self.with_version(hide_lungs=how)

    def with_version(self, *, hide_lungs: str = "none", robust: bool = False) -> "Dataset":
        """Return the same rows, with a version that must be asked for in place of each usual feature.

        Parameters
        ----------
        hide_lungs : str
            As in `with_hidden_lungs`.
        robust : bool
            Give the versions that ``--robust`` built.

        Returns
        -------
        Dataset
        """
        data = self.take(range(len(self)))
        data._request = special({HIDE_LUNGS: hide_lungs, ROBUST: robust})
        return data

    def recipes(self, feature: str | None = None) -> list[Recipe]:
        """Return the versions of a feature, or of all, that every dataset here has, controls too; the latest first.

        Parameters
        ----------
        feature : str, optional
            By default, every feature.

        Returns
        -------
        list of Recipe
        """
        keys = [{version.recipe.key for version in record.versions} for record in self.records]
        recipes = [version.recipe for version in self.records[0].versions]
        return [r for r in recipes if feature in (None, r.feature) and all(r.key in held for held in keys)]

    def find(self, feature: str, key: str | None = None, **settings: Any) -> Recipe | None:
        """Return the recipe of the version that `array` gives, or None if there is none.

        Parameters
        ----------
        feature : str
            Such as ``cxr``, ``mf`` or ``pzm``.
        key : str, optional
            The key of one version.
        **settings
            Settings that the version must have. The others may be anything.

        Returns
        -------
        Recipe or None
        """
        request = special(settings) if settings.keys() & ON_REQUEST else self._request
        for recipe in self.recipes(feature):
            asked_for = key or recipe.request == request
            if (
                (asked_for or feature in ADDED_FEATURES)
                and key in (None, recipe.key)
                and recipe.has(settings)
            ):
                return recipe
        return None

    def array(self, feature: str, key: str | None = None, **settings: Any) -> FeatureArray:
        """Return the latest version of a feature that has this key and these settings.

        A version with the lungs hidden, or a robust one, is given only for its key, ``hide_lungs`` or ``robust``.

        Parameters
        ----------
        feature : str
            Such as ``cxr``, ``mf`` or ``pzm``.
        key : str, optional
            The key of one version.
        **settings
            Settings that the version must have. The others may be anything.

        Returns
        -------
        FeatureArray

        Raises
        ------
        CacheError
            If there is no such version. The message has the command that builds it.

        Examples
        --------
        >>> from cxrprep.cache import open_dataset
        >>> open_dataset("cxr-cache", "demo").array("pzm", order=19)[0].shape
        (400,)
        """
        recipe = self.find(feature, key, **settings)
        if recipe is None:
            raise CacheError(self._not_built_message(feature, key, {**self._request, **settings}))
        if recipe.key not in self._arrays:
            find = functools.partial(_find_record, self.records, self._rows)
            self._arrays[recipe.key] = FeatureArray(self.backend, recipe, self.identities, find)
        return self._arrays[recipe.key]

    def torch_dataset(
        self,
        features: str | Iterable[str] = "cxr",
        *,
        classes: Sequence[str] | None = None,
        transform: Callable[[Any], Any] | None = None,
    ) -> LabelledRows:
        """Return the rows with their labels, as a dataset for PyTorch's `DataLoader`.

        Parameters
        ----------
        features : str or list of str
            The features or keys. An item is a row of each, and then the class's number.
        classes : sequence of str, optional
            The class of each number. By default those of these rows, in a run's order. Give a test set the training
            set's, since it may lack one.
        transform : callable, optional
            Is applied to each feature's row by itself.

        Returns
        -------
        LabelledRows

        Raises
        ------
        CacheError
            If a feature is unfinished.
        InputError
            If an image has none of the classes.
        """
        arrays = [self[feature] for feature in one_or_many(features)]
        for array in arrays:
            array.require_complete()
        return LabelledRows(arrays, self.column("label"), classes, transform)

    def build_command(self, feature: str, **settings: Any) -> str:
        """Return the command that builds a feature with these settings, and keeps the dataset's other options.

        Parameters
        ----------
        feature : str
            Such as ``pzm``.
        **settings
            The settings to change.

        Returns
        -------
        str
            A line for a shell, with a build for each pooled dataset.
        """
        options = feature_options(self.records, feature, settings)
        return self.backend.remedy(*({**record.listing.options, **options} for record in self.records))

    def _not_built_message(self, feature: str, key: str | None, settings: dict[str, Any]) -> str:
        asked = [f"{name}={value}" for name, value in settings.items()] + ([f"key {key}"] if key else [])
        lines = [f"{self.name} has no {feature}{' with ' + ', '.join(asked) if asked else ''}."]
        near = difflib.get_close_matches(feature, {recipe.built_as for recipe in self.recipes()}, n=1)
        if near and near[0] != feature:
            lines[0] += f" Did you mean {near[0]}?"
        if len(self.records) > 1:
            lines[0] += " All of its datasets must be built with the same settings, by the same cxrprep."
        for record in self.records:
            held = [v.recipe.key + request_remark(v.recipe.request) for v in record.versions]
            lines.append(f"{record.name} holds {', '.join(held)}.")
        if key and settings and self.find(feature, **settings):
            lines.append(
                f"Another release of cxrprep computed {key} from the same settings. "
                "Build every dataset that is used with this one again, so that one release has computed them all."
            )
        if key and not settings:
            recipes = (version.recipe for record in self.records for version in record.versions)
            settings = next((dict(recipe.settings) for recipe in recipes if recipe.key == key), {})
        return "\n".join([*lines, f"Build it with: {self.build_command(feature, **settings)}"])


def _find_record(records: Sequence[DatasetRecord], rows: Sequence[int], i: int) -> tuple[DatasetRecord, int]:
    """Return the record that holds the i-th of ``rows``, and the row's number there."""
    row = rows[i]
    for record in records:
        if row < len(record.outcomes):
            break
        row -= len(record.outcomes)
    return record, row


def _text_table(columns: dict[str, list[str]]) -> "pd.DataFrame":
    """Escape the stray bytes of names in another encoding, which pandas cannot hold where pyarrow is installed."""
    import pandas as pd

    plain = {
        name: cells if "".join(cells).isascii() else list(map(printable, cells))
        for name, cells in columns.items()
    }
    return pd.DataFrame(plain, dtype=str)
