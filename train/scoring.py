"""Makes a run of predictions that another program made. Needs no torch."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrprep.cache import Dataset, open_dataset, ownership
from cxrprep.cache.layout import cache_path
from cxrprep.cache.outputs import RUN
from cxrprep.manifests.arguments import PathLike, one_or_many
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.splits import Split, check_split
from cxrprep.manifests.wording import counted
from cxrprep.train.audit.patients import patients_of
from cxrprep.train.audit.shortcuts import held_out, own_folds
from cxrprep.train.inference.gathering import gather
from cxrprep.train.inference.loading import LoadedRun
from cxrprep.train.runs.claiming import claim_folder, default_folder
from cxrprep.train.runs.config import IMPORTED, Config
from cxrprep.train.runs.exclusions import Reason, left_out_notes, totals
from cxrprep.train.runs.folder import Run
from cxrprep.train.runs.guesses import Guesser
from cxrprep.train.runs.images import ImageSet, Selection, folded_images
from cxrprep.train.runs.imported import NO_FOLD, Imported, read_imported
from cxrprep.train.runs.notes import data_notes
from cxrprep.train.runs.plan import HELD_OUT, TEST, TRAIN, UNUSED, Member, Plan
from cxrprep.train.runs.source_guess import folds_of, source_notes
from cxrprep.train.runs.splitting import protocol_groups
from cxrprep.train.runs.targets import label_table
from cxrprep.train.runs.versions import current_versions

_TRAINING = ("torch", "torchvision", "timm")
"""The caller may have imported these, but they had no part in the predictions."""
_UNLISTED = Reason("without a prediction", "the table of predictions does not list them")


def score(
    predictions: PathLike,
    datasets: str | Sequence[str],
    cache: PathLike | None = None,
    out: PathLike | None = None,
    *,
    findings: str | Sequence[str] = (),
    uncertain: str | Sequence[str] = (),
    unstated: str | None = None,
    protocol: str = "patient",
    source_column: str = "source",
) -> LoadedRun:
    """Make a run's folder from another program's predictions, as ``cxrtrain score`` does.

    Parameters
    ----------
    predictions : path-like
        A table with ``id`` and a ``p_<class>`` column for each class. ``fold`` and ``run`` number each image's test
        fold and repeat.
    datasets : str or sequence of str
        The data that the ids are of, which gives the labels and the patients.
    cache : path-like, optional
        The cache, or a pack. By default ``$CXRPREP_CACHE``, else ``cxr-cache``.
    out : path-like, optional
        The run's folder. The default is ``runs/DATASET-imported-HASH``.
    findings : str or sequence of str, optional
        Score these findings, or ``"all"`` that have a ``p_<finding>`` column, in place of classes. That is the default
        for data whose images mostly have no class.
    uncertain, unstated : str, optional
        What such labels of findings count as, as in `Config`.
    protocol : {"patient", "video", "slice"}
        What the folds must keep together. The last two are the papers', and inflate scores.
    source_column : str
        The manifest's column that names each image's source.

    Returns
    -------
    LoadedRun
        It can be evaluated, compared and reported on, but has no model to predict with.

    Raises
    ------
    InputError
        If an id is unknown or repeated, a probability is not one, or the folds leak.

    Examples
    --------
    >>> score("runs/demo/predictions.csv", "demo", "cxr-cache", "runs/imported").plan.roles.shape[:2]
    (1, 2)
    """
    path, names = Path(predictions), tuple(one_or_many(datasets))
    if not names:
        raise InputError("Name the dataset that the predictions are of.")
    config = Config(model=IMPORTED, datasets=names, protocol=protocol, source_column=source_column)
    config = replace(
        config,
        findings=tuple(one_or_many(findings)),
        uncertain=tuple(one_or_many(uncertain)),
        unstated=unstated or config.unstated,
    )
    if out:
        ownership.require_free(Path(out), RUN)
    whole = open_dataset(cache_path(cache), *names)
    config, imported = read_imported(path, whole, config)
    plan, folded = _plan(config, whole, imported, path)

    run = Run(Path(out or default_folder(plan)), plan)
    claim_folder(run.path, plan)
    if to_do := [member for member in plan.members if not run.finished(member)]:
        model = {"predictions": f"made by another program, and read from {path.name}"}
        training = {"model": model, "device": "an unknown device", "seconds": 0, "history": []}
        training["versions"] = {
            name: each for name, each in current_versions({}).items() if name not in _TRAINING
        }
        guess = Guesser(plan, [folded.data]) if plan.has_training else _guesser_within(plan, folded.data)
        for member in to_do:
            lines = np.flatnonzero((imported.repeat == member.repeat) & (imported.fold == member.fold))
            lines = lines[pd.Index(imported.rows[lines]).get_indexer(folded.rows[plan.scored(member)])]
            run.finish(member, training, {"scores": imported.scores[lines]} | guess(member))
    return gather(run.path)


def _plan(config: Config, whole: Dataset, imported: Imported, path: Path) -> tuple[Plan, ImageSet]:
    listed = np.isin(np.arange(len(whole)), imported.rows)
    patients, copies = patients_of(whole)
    labels = label_table(config, whole.manifest)
    selection = Selection(
        wanted=np.ones_like(listed), test_parts={}, folded=listed, classes=imported.classes, labels=labels
    )
    folded = folded_images(config, whole, selection, patients)
    left_out = folded.left_out | ({} if listed.all() else {_UNLISTED: int((~listed).sum())})
    if not len(folded.rows):
        raise InputError(" ".join(["Nothing is left to score.", *left_out_notes(whole.name, left_out)]))
    roles = _roles(imported, folded, path)
    groups = protocol_groups(config.protocol, folded.table, patients.groups[folded.rows])
    for train, test in folds_of(roles.reshape(-1, len(groups))):
        check_split(Split(train=train, validation=train[:0], test=test), groups, folded.table)

    order = np.lexsort((imported.fold, imported.rows, imported.repeat))
    settings = {"predictions": hashlib.sha256(imported.scores[order].tobytes()).hexdigest()[:12]}
    plan = Plan(
        config=replace(config, folds=max(roles.shape[1], 2), runs=len(roles), settings=settings),
        cache=str(whole.cache),
        classes=imported.classes,
        recipes={},
        images=folded.table.reset_index(drop=True).fillna("").astype(str),
        roles=roles,
        left_out={HELD_OUT: totals(left_out)},
        notes=(),
    )
    if plan.has_training:
        said = (
            "The folds are the table's own. That each prediction is of a model that never saw its fold cannot be "
            "checked."
        )
    else:
        said = "The table gives no folds, so what the other program trained on is unknown."
        if shared := int(np.isin(patients.groups[folded.rows], patients.groups[~listed]).sum()):
            said += (
                f" The patients of {counted(shared, 'scored image')} also have images that it does not list: if "
                "those were trained on, the scores are inflated."
            )
    notes = [said, *imported.notes, *data_notes(config, [whole], folded.data, patients, copies)]
    notes += source_notes(config, plan.images, folds_of(roles[0])) if plan.has_training else []
    return replace(plan, notes=(*notes, *left_out_notes(whole.name, left_out))), folded


def _roles(imported: Imported, folded: ImageSet, path: Path) -> NDArray[np.uint8]:
    """Return (repeats, folds, images). An image is trained on in each fold that uses it and does not test it."""
    places = pd.Index(folded.rows).get_indexer(imported.rows)
    kept = places >= 0
    places, repeat, fold = places[kept], imported.repeat[kept], imported.fold[kept]
    roles = np.full((imported.repeat.max() + 1, imported.used.shape[1], len(folded.rows)), UNUSED, np.uint8)
    roles[repeat, :, places] = np.where(imported.used[kept], TRAIN, UNUSED)
    tested = fold != NO_FOLD
    roles[repeat[tested], fold[tested], places[tested]] = TEST
    scored = (roles == TEST).any(axis=1)
    if (uneven := scored.any(axis=0) & ~scored.all(axis=0)).any():
        raise InputError(
            f"In {path}, some runs score {folded.table['id'].iloc[uneven.argmax()]} and some do not. "
            "Every run must score the same images."
        )
    if not (roles == TEST).any(axis=2).all():
        raise InputError(
            f"In {path}, a fold of one run has no labelled image. Every run needs the same folds."
        )
    if not (roles == TRAIN).any(axis=2).all() and (roles.shape[1] > 1 or (roles != TEST).any()):
        raise InputError(
            f"In {path}, a fold has no image to train on. Correct its fold columns, or remove them."
        )
    return roles


def _guesser_within(plan: Plan, data: Dataset) -> Callable[[Member], dict[str, NDArray[Any]]]:
    """Return what stands for a `Guesser` where nothing is known to be trained on: cross-validation by patient."""
    if not (folds := own_folds(plan.labels, plan.groups, plan.images["source"])):
        return lambda member: {}
    roles = np.full((1, len(folds), len(plan.images)), TRAIN, np.uint8)
    for role, (_, test) in zip(roles[0], folds, strict=True):
        role[test] = TEST
    each = list(map(Guesser(replace(plan, roles=roles), [data]), (Member(0, k) for k in range(len(folds)))))
    order = held_out(folds).argsort()
    guesses = {name: np.concatenate([fold[name] for fold in each])[order] for name in each[0]}
    return lambda member: guesses
