"""From a configuration to each image's role in each fold."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrprep.cache.shortcuts import given_away_by_source
from cxrprep.manifests.columns import DATASET, MEMBER
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.lists import given_folds
from cxrprep.manifests.splits import Split, check_split, grouped_folds, source_folds, with_validation
from cxrprep.train.evaluation.predictions import renumber
from cxrprep.train.runs.config import OWN_SPLIT, Config
from cxrprep.train.runs.plan import TEST, TRAIN, UNUSED, VALIDATION

Numbers = NDArray[np.int64]


def protocol_groups(protocol: str, manifest: pd.DataFrame, patients: Numbers) -> Numbers:
    """Return the groups that a protocol keeps on one side of every split."""
    if protocol == "video":
        return (
            manifest.groupby([name for name in (DATASET, "path", MEMBER) if name in manifest])
            .ngroup()
            .to_numpy()
        )
    return patients if protocol == "patient" else np.arange(len(manifest))


def permuted(labels: pd.Series, patients: Numbers, seed: int) -> NDArray[np.object_]:
    """Deal the patients' labels out again at random. Images that shared a patient and a label still do."""
    codes, names = pd.factorize(labels.to_numpy(object))
    cases = renumber(patients * len(names) + codes)
    firsts = np.unique(cases, return_index=True)[1]
    return names[np.random.default_rng(seed).permutation(codes[firsts])[cases]]


def assign_roles(
    config: Config, manifest: pd.DataFrame, images: pd.DataFrame, groups: Numbers, *, validation: bool
) -> tuple[NDArray[np.uint8], list[str]]:
    """Return (runs, folds, images) roles, and notes on them. The test parts do not depend on the model."""
    labels, sources, notes = images["label"].to_numpy(), images["source"].to_numpy(), []
    fixed: list[Split] = []
    if config.splits:
        given = given_folds(manifest, None if config.splits == OWN_SPLIT else Path(config.splits))
        fixed = given.splits
        notes.append(f"The splits are given by {config.splits}, not drawn.")
        if given.missing:
            notes.append(
                f"{len(given.missing):,} listed images are not in the data, such as {given.missing[0]}."
            )
    elif config.leave_source_out:
        fixed = source_folds(labels, groups, sources)
        held = ", ".join(f"{fold}: {split.name or '(none)'}" for fold, split in enumerate(fixed))
        notes.append(
            f"Control: each fold tests on one {config.source_column} that it was not trained on ({held})."
        )

    roles = np.full((config.runs, len(fixed) or config.folds, len(images)), UNUSED, dtype=np.uint8)
    for run in range(config.runs):
        seed = config.seed + run
        splits = fixed or grouped_folds(labels, groups, folds=config.folds, seed=seed, sources=sources)
        for role, split in zip(roles[run], splits, strict=True):
            if validation:
                split = with_validation(split, labels, groups, seed=seed, sources=sources)
            check_split(split, groups, images)
            role[split.train], role[split.test] = TRAIN, TEST
            role[split.validation] = VALIDATION if validation else TRAIN
    if unused := (roles == UNUSED).all(axis=(0, 1)).sum():
        notes.append(f"{unused:,} images are in none of the given splits, and are left out.")
    folds = [
        (np.flatnonzero(np.isin(role, (TRAIN, VALIDATION))), np.flatnonzero(role == TEST))
        for role in roles[0]
    ]
    notes += [
        f"The source gives away {label}: {config.source_column} alone tells it from the other classes with "
        f"{value:.1%} balanced accuracy, so no score on it shows that the model sees disease."
        for label, value in given_away_by_source(sources, labels, folds).items()
    ]
    return roles, notes + _untrained_classes(config, roles, labels)


def _untrained_classes(config: Config, roles: NDArray[np.uint8], labels: NDArray[np.object_]) -> list[str]:
    codes, names = pd.factorize(labels)
    counts = np.array(
        [np.bincount(codes[role == TRAIN], minlength=len(names)) for run in roles for role in run]
    )
    if ((counts > 0).sum(axis=1) < 2).any():
        fold = int(((counts > 0).sum(axis=1) < 2).argmax()) % roles.shape[1]
        remedy = "add patients, or ask for other --folds"
        if config.leave_source_out:
            remedy = f"the {config.source_column} all but gives the class away, as `cxrprep audit` will show"
        raise InputError(f"Fold {fold} leaves fewer than two classes to train on: {remedy}.")
    return [
        f"{absent} of {len(counts)} folds have no {name} image to train on, so they cannot get that class right."
        for name, absent in zip(names, (counts == 0).sum(axis=0), strict=True)
        if absent
    ]
