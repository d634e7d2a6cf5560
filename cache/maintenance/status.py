"""How much of each dataset is cached, from receipts alone."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from cxrprep.cache.backends import open_backend
from cxrprep.cache.dataset import Dataset
from cxrprep.cache.opening import cohort_pool, open_each
from cxrprep.cache.recipes import Recipe, Setting
from cxrprep.manifests import cohorts
from cxrprep.manifests.arguments import PathLike, one_or_many
from cxrprep.manifests.ids import count_patients
from cxrprep.manifests.vocabulary import findings_among


@dataclass(frozen=True, kw_only=True)
class FeatureStatus:
    """One version of a feature."""

    feature: str
    key: str
    settings: Mapping[str, Setting]
    summary: str
    """The row's shape, and the settings that tell this version from the dataset's others."""
    latest: bool
    """Whether it is the one that the feature's name gives."""
    control: bool
    done: int
    bytes: int
    remedy: str
    """The command that finishes it; empty if it is whole."""
    advice: str
    """That command in a sentence."""


@dataclass(frozen=True, kw_only=True)
class DatasetStatus:
    """One dataset or cohort."""

    name: str
    trial: bool
    images: int
    """Without the failed ones."""
    patients: int
    labels: Mapping[str, int]
    findings: Sequence[str]
    failed: Sequence[Mapping[str, str]]
    features: Sequence[FeatureStatus]
    published: Sequence[Mapping[str, object]]
    """For a cohort, the counts found beside the paper's."""


def status(cache: PathLike | None = None, datasets: str | Iterable[str] = ()) -> list[DatasetStatus]:
    """Say how much of each dataset is cached.

    Parameters
    ----------
    cache : str or path, optional
        A cache folder or pack. By default ``$CXRPREP_CACHE``, else ``cxr-cache``.
    datasets : str or list of str, optional
        Datasets or cohorts. By default, every dataset that was built.

    Returns
    -------
    list of DatasetStatus
        With the fields that ``cxrprep status --json`` prints.

    Examples
    --------
    >>> (demo,) = status("cxr-cache", "demo")
    >>> demo.images, demo.features[0].done
    (180, 180)
    """
    return [_dataset_status(data) for data in open_each(open_backend(cache), one_or_many(datasets))]


def _summary(recipe: Recipe, versions: Sequence[Recipe]) -> str:
    words = [recipe.dtype, "x".join(map(str, recipe.shape))]
    for name, value in recipe.settings.items():
        if any(version.settings.get(name) != value for version in versions):
            words.append(f"{name}={value}")
    if any(version.code != recipe.code for version in versions):
        words.append(f"code {recipe.code[:8]}")
    return " ".join(words)


def _feature_status(data: Dataset, recipe: Recipe) -> FeatureStatus:
    array = data[recipe.key]
    missing = array.missing()
    done = len(data) - len(missing)
    return FeatureStatus(
        feature=recipe.feature,
        key=recipe.key,
        settings=recipe.settings,
        summary=_summary(recipe, data.recipes(recipe.feature)),
        latest=recipe == data.find(recipe.feature),
        control=recipe.is_control,
        done=done,
        bytes=done * recipe.row_bytes,
        remedy=array.remedy(missing),
        advice=array.advice(missing) if missing else "",
    )


def _dataset_status(data: Dataset) -> DatasetStatus:
    published = []
    if data.name in cohorts.COHORTS and data.name not in data.backend.names():
        pool = cohort_pool(data.backend, data.name)
        published = cohorts.draw(data.name, pool.manifest).counts.to_dict("records")
    return DatasetStatus(
        name=data.name,
        trial=data.trial,
        images=len(data),
        patients=count_patients(data.column("source"), data.column("patient_id")),
        labels=dict(Counter(data.column("label")).most_common()),
        findings=findings_among(dict.fromkeys(c for record in data.records for c in record.listing.columns)),
        failed=data.failures(),
        features=[_feature_status(data, recipe) for recipe in data.recipes()],
        published=published,
    )
