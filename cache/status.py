"""How much of each dataset is cached, from receipts alone."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cxrprep.cache.dataset import Dataset
from cxrprep.cache.opening import cohort_pool, open_each
from cxrprep.cache.recipes import Recipe, Setting
from cxrprep.cache.shelves import open_shelf
from cxrprep.manifests import cohorts
from cxrprep.manifests.columns import count_patients


@dataclass(frozen=True, kw_only=True)
class FeatureStatus:
    """One version of a feature."""

    feature: str
    key: str
    settings: Mapping[str, Setting]
    summary: str
    """The row's shape, and the settings that tell this version from the dataset's others."""
    latest: bool
    done: int
    bytes: int
    remedy: str
    """The command that finishes it; empty if it is whole."""


@dataclass(frozen=True, kw_only=True)
class DatasetStatus:
    """One dataset or cohort."""

    name: str
    trial: bool
    images: int
    """Without the failed ones."""
    patients: int
    labels: Mapping[str, int]
    failed: Sequence[Mapping[str, str]]
    features: Sequence[FeatureStatus]
    published: Sequence[Mapping[str, object]]
    """For a cohort, the counts found beside the paper's."""


def read_status(cache: str | os.PathLike[str], names: Sequence[str] = ()) -> list[DatasetStatus]:
    """Describe the named datasets and cohorts, or every dataset."""
    return [_describe(data) for data in open_each(open_shelf(cache), names)]


def _summary(recipe: Recipe, versions: Sequence[Recipe]) -> str:
    settings = recipe.settings.items()
    telling = [
        f"{name}={value}" for name, value in settings if any(v.settings.get(name) != value for v in versions)
    ]
    return " ".join([recipe.dtype, "x".join(map(str, recipe.shape)), *telling])


def _describe(data: Dataset) -> DatasetStatus:
    features: list[FeatureStatus] = []
    for recipe in data.recipes():
        array = data.array(recipe.feature, recipe.key)
        missing = array.missing()
        done = len(data) - len(missing)
        status = FeatureStatus(
            feature=recipe.feature,
            key=recipe.key,
            settings=recipe.settings,
            summary=_summary(recipe, data.recipes(recipe.feature)),
            latest=all(other.feature != recipe.feature for other in features),
            done=done,
            bytes=done * recipe.row_bytes,
            remedy=array.remedy(missing),
        )
        features.append(status)
    published = []
    if data.name in cohorts.COHORTS and data.name not in data.shelf.names():
        published = cohorts.draw(data.name, cohort_pool(data.shelf, data.name).manifest).counts.to_dict(
            "records"
        )
    return DatasetStatus(
        name=data.name,
        trial=data.trial,
        images=len(data),
        patients=count_patients(data.column("source"), data.column("patient_id")),
        labels=dict(Counter(data.column("label")).most_common()),
        failed=data.failures(),
        features=features,
        published=published,
    )
