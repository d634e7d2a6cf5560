"""What a user asks of a run, from the command line or a TOML file."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cxrprep.manifests.errors import InputError
from cxrprep.train.catalogue import DEFAULT_MODEL, MODELS
from cxrprep.train.runs.settings import field_names, make_settings, suggest

FORMAT = 1
"""Of the run folder and its configuration."""

OWN_SPLIT = "manifest"
"""As ``splits``, names the manifest's own ``split`` column."""

PROTOCOLS = {
    "patient": "no patient, and no copy of an image, is on both sides of a split",
    "video": "frames are grouped by file, as in the PA-ViT paper, so a patient can be on both sides of a split",
    "slice": "images are split one by one, as in the DSSAE paper, so a patient or a copy can be on both sides",
}


@dataclass(frozen=True, kw_only=True)
class Config:
    """Everything that decides a run's results. The cache, the device and the output folder do not."""

    model: str = DEFAULT_MODEL
    datasets: tuple[str, ...] = ()
    """Pooled. Chosen from the cache if empty."""
    test_datasets: tuple[str, ...] = ()
    """Each is scored by every fold's model."""
    where: tuple[str, ...] = ()
    """Each ``column=value,value`` keeps only the images with one of those values."""
    folds: int = 5
    runs: int = 1
    seed: int = 0
    protocol: str = "patient"
    splits: str = ""
    """A file or folder of given splits, in place of drawn folds."""
    leave_source_out: bool = False
    source_column: str = "source"
    permute_labels: bool = False
    feature_keys: tuple[str, ...] = ()
    features: Mapping[str, Any] = field(default_factory=dict)
    """Build settings that select among the cached versions of each feature that has them."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The model's own."""

    def __post_init__(self) -> None:
        for name, choices in (("model", MODELS), ("protocol", PROTOCOLS)):
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"There is no {name} {value!r}. {suggest(value, choices)}")
        for name, low, high in (("folds", 2, 1000), ("runs", 1, 1000), ("seed", 0, 2**31 - 1)):
            if not low <= (value := getattr(self, name)) <= high:
                raise InputError(f"{name} must be from {low} to {high:,}, got {value}.")
        if self.splits and self.leave_source_out:
            raise InputError("--splits and --leave-source-out each decide the folds. Give only one of them.")


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Lay each layer's values over the earlier ones. Tables are merged name by name."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            tables = isinstance(value, Mapping) and isinstance(merged.get(name), Mapping)
            merged[name] = {**merged[name], **value} if tables else value
    return merged


def make_config(*layers: Mapping[str, Any]) -> Config:
    """Return the configuration that the layers give together."""
    values, names = merge(*layers), field_names(Config)
    for name in values.keys() - names:
        raise InputError(
            f"There is no option {name!r}; a model's own go under [settings]. {suggest(name, names)}"
        )
    return make_settings(Config, values)


def read_toml(path: Path) -> dict[str, Any]:
    """Return a configuration's or a preset's values. A relative ``splits`` starts from the file's folder."""
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from error
    require_format(values.pop("format", FORMAT), path)
    if values.get("splits", "") not in ("", OWN_SPLIT):
        values["splits"] = str(path.parent / str(values["splits"]))
    return values


def require_format(found: object, path: Path) -> None:
    """Refuse a file that another format of run wrote."""
    if found != FORMAT:
        raise InputError(f"{path} has run format {found}, and this version of cxrprep reads format {FORMAT}.")
