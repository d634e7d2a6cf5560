"""From a configuration to each image's role in each fold."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrprep.manifests.columns import DATASET, MEMBER
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.lists import given_folds
from cxrprep.manifests.splits import Split, check_split, grouped_folds, source_folds, with_validation
from cxrprep.manifests.wording import counted
from cxrprep.train.audit.patients import pooled_manifest
from cxrprep.train.evaluation.predictions import renumber
from cxrprep.train.runs.config import OWN_SPLIT, Config
from cxrprep.train.runs.exclusions import PRETRAINED, Mask
from cxrprep.train.runs.images import ImageSet
from cxrprep.train.runs.plan import TEST, TRAIN, UNUSED, VALIDATION
from cxrprep.train.runs.source_guess import folds_of, source_notes
from cxrprep.train.runs.targets import labels_of, two_sided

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


def permuted(labels: pd.Series | pd.DataFrame, patients: Numbers, seed: int) -> NDArray[np.object_]:
    """Deal the patients' labels out again at random. Images that shared a patient and a label still do."""
    table = pd.DataFrame(labels)
    codes = table.groupby(list(table.columns), sort=False).ngroup().to_numpy()
    cases = renumber(patients * (codes.max() + 1) + codes)
    firsts = np.unique(cases, return_index=True)[1]
    return labels.to_numpy(object)[np.random.default_rng(seed).permutation(firsts)[cases]]


def assign_roles(
    config: Config, folded: ImageSet, groups: Numbers, *, validation: bool, pretrained: Mask
) -> tuple[NDArray[np.uint8], list[str]]:
    """Return (repeats, folds, images) roles, and notes on them. The test parts do not depend on the model.

    The one exception: images that its starting weights were ``pretrained`` on are trained on, but never tested.
    """
    labels, sources = labels_of(config, folded.table), folded.table["source"].to_numpy()
    fixed, notes = _fixed_splits(config, folded, groups)
    roles = np.full((config.runs, len(fixed) or config.folds, len(labels)), UNUSED, dtype=np.uint8)
    for repeat in range(config.runs):
        seed = config.seed + repeat
        splits = fixed or grouped_folds(labels, groups, folds=config.folds, seed=seed, sources=sources)
        for role, split in zip(roles[repeat], splits, strict=True):
            if validation:
                split = with_validation(split, labels, groups, seed=seed, sources=sources)
            check_split(split, groups, folded.table)
            role[split.train], role[split.test] = TRAIN, TEST
            role[split.validation] = VALIDATION if validation else TRAIN
    notes += _withhold(roles, pretrained)
    if unused := ((roles == UNUSED).all(axis=(0, 1)) & ~pretrained).sum():
        notes.append(f"Left out {counted(unused, 'image')} that none of the given splits lists.")
    notes += source_notes(config, folded.table, folds_of(roles[0]))
    untrained = _untrained_findings if config.multi_label else _untrained_classes
    return roles, notes + untrained(config, roles, labels)


def _fixed_splits(config: Config, folded: ImageSet, groups: Numbers) -> tuple[list[Split], list[str]]:
    """Return the splits that are given or that leave a source out, with notes; none if folds are to be drawn."""
    if config.splits:
        path = None if config.splits == OWN_SPLIT else Path(config.splits)
        given = given_folds(pooled_manifest(folded.data), path)
        notes = [f"The splits are given by {config.splits}, not drawn."]
        if missing := given.missing:
            notes.append(f"The data lacks {counted(len(missing), 'listed image')}, such as {missing[0]}.")
        return given.splits, notes
    if config.leave_source_out:
        splits = source_folds(folded.table["label"].to_numpy(), groups, folded.table["source"].to_numpy())
        held = ", ".join(f"{fold}: {split.name or '(none)'}" for fold, split in enumerate(splits))
        note = f"Control: each fold tests on one {config.source_column} that it was not trained on ({held})."
        return splits, [note]
    return [], []


def _withhold(roles: NDArray[np.uint8], pretrained: Mask) -> list[str]:
    """Take the ``pretrained`` images out of every test part, and say so."""
    withheld = (roles == TEST) & pretrained
    roles[withheld] = UNUSED
    if not (count := withheld.any(axis=(0, 1)).sum()):
        return []
    said = f"Left {counted(count, 'image')} out of the test parts: {PRETRAINED.cause}."
    if not (roles == TEST).any(axis=2).all():
        raise InputError(
            f"{said} That leaves a fold with nothing to test on. Give other --weights or other data."
        )
    return [said]


def _untrained_classes(config: Config, roles: NDArray[np.uint8], labels: NDArray[np.object_]) -> list[str]:
    codes, names = pd.factorize(labels)
    counts = np.array(
        [np.bincount(codes[role == TRAIN], minlength=len(names)) for repeat in roles for role in repeat]
    )
    if (too_few := (counts > 0).sum(axis=1) < 2).any():
        fold = int(too_few.argmax()) % roles.shape[1]
        remedy = "add patients, or ask for other --folds"
        if config.leave_source_out:
            remedy = f"the {config.source_column} all but gives the class away, as `cxrprep audit` will show"
        raise InputError(f"Fold {fold} leaves fewer than two classes to train on: {remedy}.")
    return [
        f"There is no {name} image to train on in {counted(absent, 'fold')}, where that class is always missed."
        for name, absent in zip(names, (counts == 0).sum(axis=0), strict=True)
        if absent
    ]


def _untrained_findings(config: Config, roles: NDArray[np.uint8], targets: NDArray[Any]) -> list[str]:
    trained = (targets[role == TRAIN] for repeat in roles for role in repeat)
    one_sided = np.sum([~two_sided(each) for each in trained], axis=0)
    return [
        f"{name} cannot be learnt in {counted(folds, 'fold')}, where it is not both present and absent in training."
        for name, folds in zip(config.findings, one_sided, strict=True)
        if folds
    ]
