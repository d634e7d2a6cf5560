"""What a run learns of each image: its class, one finding against the rest, or several findings at once."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.findings import MASKED, POLICIES, finding_names, finding_targets, whole_targets
from cxrprep.manifests.labels import class_order
from cxrprep.manifests.settings import require_choice, suggest
from cxrprep.manifests.vocabulary import canonical_finding, finding_column
from cxrprep.train.runs.config import Config

ALL = "all"
REST = "not_"
"""Before a finding's name, makes that of the other class of its two-class task."""
NONE_PRESENT = "none"
CALLED = 0.5
"""The score from which ``predicted`` names a finding."""

_FATES = {"mask": "are masked", "absent": "count as absent", "present": "count as present"}


def with_findings(
    config: Config, data: str, manifest: pd.DataFrame, rows: NDArray[np.bool_]
) -> tuple[Config, list[str]]:
    """Return the configuration with any findings that ``rows`` are to teach listed by name, and notes on them."""
    names = asked_findings(config, data, manifest, rows)
    if not names:
        return config, []
    notes = []
    if wants_all(config, names):
        usable = two_sided(_targets(replace(config, findings=names), manifest)[rows])
        if one_sided := [name for name, kept in zip(names, usable, strict=True) if not kept]:
            notes.append(
                f"Left out the findings that are not both present and absent: {', '.join(one_sided)}."
            )
        if not (names := tuple(name for name in names if name not in one_sided)):
            raise InputError(
                f"No finding of {data} is both present and absent in the images to train on. If its table marks "
                "only what is present, give --unstated absent."
            )
    config = replace(config, findings=names)
    if len(names) == 1 and not two_sided(_targets(config, manifest)[rows]).all():
        raise InputError(
            f"{names[0]} is not both present and absent in the images of {data} to train on. {policy_text(config)}"
        )
    return config, [policy_text(config), *notes]


def asked_findings(
    config: Config, data: str, manifest: pd.DataFrame, rows: NDArray[np.bool_]
) -> tuple[str, ...]:
    """Return the findings that are named, or all of the manifest's; none if its classes are the task."""
    stated = finding_names(manifest)
    if not config.findings and not (stated and _lacks_classes(manifest, rows)):
        if config.uncertain or config.unstated != Config.unstated:
            raise InputError(f"--uncertain and --unstated are for findings. Those of {data} need --finding.")
        return ()
    if not stated:
        raise InputError(f"{data} has no findings. To train on some of its classes, give --where label=A,B.")
    typed = [part for text in config.findings for part in ([text] if text in stated else text.split(","))]
    names = [canonical_finding(part) for part in typed if part.strip()]
    for name in [*names, *filter(None, _uncertain(config))]:
        if name not in (*stated, ALL):
            raise InputError(f"{data} has no finding {name!r}. {suggest(name, stated)}")
    return stated if wants_all(config, stated) else tuple(name for name in stated if name in names)


def wants_all(config: Config, findings: Sequence[str]) -> bool:
    """Tell whether the choice among some findings is left to the data."""
    return not config.findings or (ALL in map(canonical_finding, config.findings) and ALL not in findings)


def finding_classes(config: Config) -> tuple[str, ...]:
    """Return what the model gives a probability of: each finding, or both sides of the only one."""
    return (REST + config.findings[0], *config.findings) if len(config.findings) == 1 else config.findings


def target_columns(config: Config) -> list[str]:
    """Return the columns in which a plan keeps the targets of a multi-label task."""
    return [finding_column(name) for name in config.findings] if config.multi_label else []


def label_table(config: Config, manifest: pd.DataFrame) -> pd.DataFrame:
    """Return each image's ``label``, which is empty if nothing is known, and its `target_columns`: 1, 0 or nothing.

    The manifest must be a whole dataset's, or a pool's. Of several findings, the label names those that are present.
    """
    if not config.findings:
        return manifest[["label"]]
    targets = _targets(config, manifest)
    if not config.multi_label:
        return pd.DataFrame({"label": pd.Index([*finding_classes(config), ""]).take(targets[:, 0])})
    label = np.where((targets == MASKED).all(axis=1), "", present_findings(config.findings, targets == 1))
    cells = (pd.Index(["0", "1", ""]).take(column) for column in targets.T)
    return pd.DataFrame({"label": label, **dict(zip(target_columns(config), cells, strict=True))}, dtype=str)


def read_targets(config: Config, images: pd.DataFrame) -> NDArray[np.int64]:
    """Return (images, findings) of 1, 0 and `MASKED`, from a plan's `target_columns`."""
    columns = [images[name] for name in target_columns(config)]
    return np.column_stack([np.select([cells == "1", cells == "0"], [1, 0], MASKED) for cells in columns])


def labels_of(config: Config, images: pd.DataFrame) -> NDArray[Any]:
    """Return what folds are balanced by: each image's class, or its `read_targets`."""
    return read_targets(config, images) if config.multi_label else images["label"].to_numpy()


def two_sided(targets: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Return whether each finding is present in some image, and absent in another."""
    return (targets == 1).any(axis=0) & (targets == 0).any(axis=0)


def present_findings(findings: Sequence[str], present: NDArray[np.bool_]) -> NDArray[np.object_]:
    """Return the findings of each row as one text.

    Examples
    --------
    >>> present_findings(["edema", "mass"], np.array([[True, True], [False, False]])).tolist()
    ['edema|mass', 'none']
    """
    packed = np.ascontiguousarray(np.packbits(present, axis=1))
    _, firsts, kinds = np.unique(
        packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True
    )
    names = np.array(findings, object)
    return np.array(["|".join(names[row]) or NONE_PRESENT for row in present[firsts]], object)[kinds]


def policy_text(config: Config) -> str:
    """Return a sentence on what becomes of uncertain and unstated labels."""
    policies = _uncertain(config)
    general = policies.pop("", "mask")
    but = "; ".join(f"those of {name} {_FATES[policy]}" for name, policy in policies.items())
    return (
        f"In the loss and the scores, uncertain labels {_FATES[general]}{f' ({but})' * bool(but)}, and unstated ones "
        f"{_FATES[config.unstated]}."
    )


def _lacks_classes(manifest: pd.DataFrame, rows: NDArray[np.bool_]) -> bool:
    """Whether there are too few classes, or more images have findings and no class than have a class."""
    labels = manifest["label"][rows]
    classed, stated = (labels != "").to_numpy(), ~np.isnan(finding_targets(manifest)[rows]).all(axis=1)
    return len(class_order(labels)) < 2 or (stated & ~classed).sum() > classed.sum()


def _uncertain(config: Config) -> dict[str, str]:
    """Return the policy of each finding that has its own, and that of the others under the empty name."""
    policies = {}
    for text in (part for each in config.uncertain for part in each.split(",")):
        name, _, policy = text.rpartition("=")
        policies[canonical_finding(name)] = policy = policy.strip().lower()
        require_choice("--uncertain", policy, POLICIES)
    return policies


def _targets(config: Config, manifest: pd.DataFrame) -> NDArray[np.int64]:
    policies = _uncertain(config)
    uncertain = {name: policies.get(name, policies.get("", "mask")) for name in config.findings}
    return whole_targets(
        finding_targets(manifest, config.findings, uncertain=uncertain, unstated=config.unstated)
    )
