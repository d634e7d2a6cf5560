"""What a user asks of a run, from the command line or a TOML file."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.settings import (
    OMIT_DEFAULT,
    field_names,
    make_settings,
    recorded,
    require_choice,
    require_whole,
    suggest,
)
from cxrprep.train.catalogue import DEFAULT_MODEL, MODELS, model_title
from cxrprep.train.runs.own_models import Code, is_code, is_stored_name, stored_name, without_references

FORMAT = 2
"""Of the run folder and its configuration. Every earlier one is read too."""

OWN_SPLIT = "manifest"
"""As ``splits``, names the manifest's own ``split`` column."""

IMPORTED = "imported"
"""Stands for the model of a run that ``cxrtrain score`` made of another program's predictions."""

DEFAULTS: Mapping[str, Any] = {"model": DEFAULT_MODEL, "folds": 5}
QUICK_DEFAULTS: Mapping[str, Any] = {"model": "res50-cxr", "folds": 2}
"""The options that ``quick`` changes, unless they are given."""
_NOT_GIVEN: Any = None

SHORTHANDS = ("quick", "robust")
"""The options that stand for others. A run records those others instead."""

PROTOCOLS = {
    "patient": "no patient, and no copy of an image, is on both sides of a split",
    "video": "frames are grouped by file, as in the PA-ViT paper, so a patient can be on both sides of a split",
    "slice": "images are split one by one, as in the DSSAE paper, so a patient or a copy can be on both sides",
}


@dataclass(frozen=True, kw_only=True)
class Config:
    """Everything that decides a run's results. The cache, the device and the output folder do not.

    Attributes
    ----------
    model : str or callable
        One of our models by name. Or the user's own function ``make(num_classes)`` or `Learner` class: itself, or
        as ``file.py:name`` or ``package.module:name``. A run keeps only its name and a fingerprint of its code.
    datasets : tuple of str
        Datasets or cohorts to pool and cross-validate on. If there are none, one is chosen from the cache.
    test_datasets : tuple of str
        External data, each scored by every member of the run.
    pool_test : bool
        Let the folds divide a dataset's own test part too, which is otherwise scored as ``NAME-test``.
    where : tuple of str
        Each ``column=value,value`` keeps only the images with one of those values.
    findings : tuple of str
        The findings to learn, or ``"all"``. One alone is a two-class task against the rest. By default the classes
        are learnt, or all the findings of data whose images mostly have no class.
    uncertain : tuple of str
        What an uncertain finding counts as: ``mask``, the default, ``absent`` or ``present``. ``edema=present`` says
        it of one finding.
    unstated : {"mask", "absent"}
        What a finding counts as where nothing is said of it.
    folds : int
        The folds of cross-validation: by default 5.
    runs : int
        The repeats of cross-validation, each with new folds.
    seed : int
        Of the folds and of training.
    protocol : {"patient", "video", "slice"}
        What a split keeps together. The last two are the papers', and inflate scores.
    splits : str
        A file or folder of given splits in place of drawn folds, or ``"manifest"`` for the data's own.
    leave_source_out : bool
        Test on each source after training on the others.
    source_column : str
        The manifest's column that names each image's source.
    permute_labels : bool
        Permute the labels by patient, as a control.
    final : bool
        Train one more model, on all that the folds divide, for prediction. It can be added to a finished run.
    quick : bool
        Train in a few minutes on a laptop: by default ResNet-18 on the X-ray, in two folds. Whatever is given wins.
    robust : bool
        Train on the versions that ``cxrprep build --robust`` cached, and vary a network's tone, sharpness and noise.
    feature_keys : tuple of str
        The keys of cached versions to use instead of the latest.
    features : mapping
        Build settings that select among the cached versions of each feature that has them.
    settings : mapping
        The model's own settings.

    Raises
    ------
    InputError
        If a value is unknown or out of range.

    Examples
    --------
    >>> Config(model="dssae", datasets=("demo",), settings={"epochs": 50}).folds
    5
    """

    model: Code = _NOT_GIVEN
    datasets: tuple[str, ...] = ()
    test_datasets: tuple[str, ...] = ()
    pool_test: bool = False
    where: tuple[str, ...] = ()
    findings: tuple[str, ...] = field(default=(), metadata=OMIT_DEFAULT)
    uncertain: tuple[str, ...] = field(default=(), metadata=OMIT_DEFAULT)
    unstated: str = field(default="mask", metadata=OMIT_DEFAULT)
    folds: int = _NOT_GIVEN
    runs: int = 1
    seed: int = 0
    protocol: str = "patient"
    splits: str = ""
    leave_source_out: bool = False
    source_column: str = "source"
    permute_labels: bool = False
    final: bool = False
    quick: bool = False
    robust: bool = False
    feature_keys: tuple[str, ...] = ()
    features: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, default in (QUICK_DEFAULTS if self.quick else DEFAULTS).items():
            if getattr(self, name) is None:
                object.__setattr__(self, name, default)
        if self.model not in (*MODELS, IMPORTED) and not (is_code(self.model) or is_stored_name(self.model)):
            raise InputError(
                f"There is no model {self.model!r}. {suggest(str(self.model), MODELS)} Name your own as FILE.py:NAME."
            )
        require_choice("protocol", self.protocol, PROTOCOLS)
        require_choice("unstated", self.unstated, ("mask", "absent"))
        require_whole("folds", self.folds, 2, 1000)
        require_whole("runs", self.runs, 1, 1000)
        require_whole("seed", self.seed, 0, 2**31 - 1)
        if self.splits and self.leave_source_out:
            raise InputError("--splits and --leave-source-out each decide the folds. Give only one of them.")

    @property
    def name(self) -> str:
        """The model's name, as a run keeps it. For the user's code, which this loads, it is ``NAME@FINGERPRINT``."""
        return stored_name(self.model) if is_code(self.model) else str(self.model)

    @property
    def multi_label(self) -> bool:
        """Whether several findings are learnt at once. It is known once a plan has listed them."""
        return len(self.findings) > 1

    @property
    def title(self) -> str:
        """What the results call the model: it tells of another backbone or other inputs."""
        return model_title(self.name, self.settings)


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
        values = without_references(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from error
    require_format(values.pop("format", FORMAT), path)
    if values.get("splits", "") not in ("", OWN_SPLIT):
        values["splits"] = str(path.parent / str(values["splits"]))
    return values


def config_text(config: Config) -> str:
    """Return a configuration as TOML, without what is empty."""
    if config.model == IMPORTED:
        return "# cxrtrain score made this run, of another program's predictions.\n"
    import tomli_w  # Of the train extra, which `cxrtrain --help` does without.

    values = {name: value for name, value in recorded(config).items() if value not in ("", (), {})}
    values = {name: value for name, value in values.items() if value or name not in SHORTHANDS}
    toml = tomli_w.dumps({"format": FORMAT, **values})
    return f"# Repeat this run with: cxrtrain run --config config.toml\n{toml}"


def require_model(config: Config) -> None:
    """Refuse to train or load the model of predictions that were made elsewhere."""
    if config.model == IMPORTED:
        raise InputError(
            "A run that `cxrtrain score` made holds another program's predictions, and no model. "
            "Only evaluate, compare and report take it."
        )


def require_format(found: object, path: Path) -> None:
    """Refuse a file that another format of run wrote."""
    if found not in range(1, FORMAT + 1):
        raise InputError(
            f"{path} has run format {found}, and this version of cxrprep reads up to format {FORMAT}."
        )
