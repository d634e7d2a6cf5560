"""Pre-trains a backbone on findings, such as CheXpert's 14, and finds again the images that it saw."""

import contextlib
import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from cxrprep.cache import Dataset, open_dataset, ownership
from cxrprep.cache.layout import cache_path
from cxrprep.cache.outputs import PRETRAINED
from cxrprep.manifests.arguments import PathLike, one_or_many
from cxrprep.manifests.columns import FINDINGS
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.findings import finding_names, finding_targets, whole_targets
from cxrprep.manifests.patients import patient_groups
from cxrprep.manifests.settings import make_settings, require_choice
from cxrprep.train.fitting import distributed
from cxrprep.train.fitting.checkpoint import read_tensors, require_same
from cxrprep.train.fitting.device import choose_device
from cxrprep.train.learner import Examples, Fold, Indices, OnStep
from cxrprep.train.networks.loop import kept_epoch
from cxrprep.train.networks.pcam import PcamLearner
from cxrprep.train.networks.settings import PretrainSettings

BRANCHES = ("cxr", "mf")
UNCERTAIN_IS_POSITIVE = ("edema", "atelectasis")
VALIDATION_SHARE = 0.02
"""The share of patients to validate on where the table marks no validation rows."""
_HASH_DIGITS = 16
"""How much of each file's hash the weights record, to list the images that they have seen."""


@dataclass(frozen=True, kw_only=True)
class Pretrained:
    """One branch's finished weights, as `pretrain` returns them.

    Attributes
    ----------
    feature : str
        The cached feature that the branch reads.
    path : Path
        The weights, which a run takes as ``weights`` or ``mf_weights``.
    epoch : int
        The epoch that was kept.
    validation_auc : float or None
        Its mean AUC over the five competition findings, or over all if the data lacks one of those.

    Examples
    --------
    >>> Pretrained(feature="cxr", path=Path("pretrained/cxr.safetensors"), epoch=6, validation_auc=None).path.stem
    'cxr'
    """

    feature: str
    path: Path
    epoch: int
    validation_auc: float | None


def pretraining_targets(data: Dataset) -> tuple[tuple[str, ...], NDArray[np.int64]]:
    """Return the findings and targets. Unstated is absent, and so is uncertain but for `UNCERTAIN_IS_POSITIVE`."""
    names = finding_names(data.manifest)
    if (
        set(names) <= set(FINDINGS) <= set(data.manifest)
    ):  # CheXpert's, though a trial may not state them all.
        names = FINDINGS
    if not names:
        raise InputError(
            f"Pre-training needs findings, and {data.name} has none. "
            f"Build CheXpert's with: {data.backend.remedy({'source': 'chexpert', 'features': 'cxr,mf'})}"
        )
    uncertain = {name: "present" if name in UNCERTAIN_IS_POSITIVE else "absent" for name in names}
    return names, whole_targets(finding_targets(data.manifest, names, uncertain=uncertain, unstated="absent"))


def pretraining_split(manifest: pd.DataFrame, seed: int) -> tuple[Indices, Indices]:
    """Return rows to train and to validate on, with no patient in both and no patient of the test rows."""
    groups = patient_groups(manifest)
    marked = manifest["split"].to_numpy() if "split" in manifest else np.full(len(manifest), "")
    usable = ~np.isin(groups, groups[marked == "test"])
    validation = usable & (marked == "validation")
    if not validation.any():
        patients = np.random.default_rng(seed).permutation(np.unique(groups[usable]))
        validation = np.isin(groups, patients[: int(np.ceil(VALIDATION_SHARE * len(patients)))])
    return np.flatnonzero(usable & ~np.isin(groups, groups[validation])), np.flatnonzero(validation)


def seen_images(weights: Sequence[Path]) -> Callable[[Dataset], NDArray[np.bool_]]:
    """Return a function that finds the rows of a dataset that were pre-trained on to make any of these files.

    A file that does not list its images may have seen all that `pretraining_split` takes of any dataset with
    the findings. Files that `pretrain_branches` did not write are passed over.
    """
    records = []
    for path in weights:
        with contextlib.suppress(InputError):
            records.append(read_tensors(path)[1])
    hashes = {seen for metadata in records for seen in metadata.get("seen", ())}
    unlisted = any("seen" not in metadata and "data" in metadata.get("identity", ()) for metadata in records)

    def find(data: Dataset) -> NDArray[np.bool_]:
        seen = np.array([original[:_HASH_DIGITS] in hashes for original in data.originals], dtype=bool)
        if unlisted and set(FINDINGS) <= set(data.manifest):
            seen[np.concatenate(pretraining_split(data.manifest, 0))] = True
        return seen

    return find


@distributed.noting_failure()
def pretrain(
    dataset: str = "chexpert",
    cache: PathLike | None = None,
    out: PathLike = "pretrained",
    *,
    feature: str | Iterable[str] = BRANCHES,
    device: str = "auto",
    progress: OnStep = lambda step: None,
    **options: Any,
) -> list[Pretrained]:
    """Pre-train the branches' backbones on CheXpert's 14 findings, as ``cxrtrain pretrain`` does.

    The same call goes on after an interruption.

    Parameters
    ----------
    dataset : str
        A built dataset with findings.
    cache : path-like, optional
        The cache, or a pack. By default ``$CXRPREP_CACHE``, else ``cxr-cache``.
    out : path-like
        The folder that gets ``FEATURE.safetensors``.
    feature : str or list of str
        The branches to train: ``"cxr"``, ``"mf"`` or both.
    device : {"auto", "cpu", "cuda"}
        Where to train; ``auto`` takes a GPU if there is one.
    progress : callable, optional
        Is called with each `Step` of training.
    **options
        ``backbone``, ``weights``, ``epochs``, ``batch_size``, ``learning_rate``, ``input_size``, ``precision``,
        ``compile`` and ``seed``, as the command takes them.

    Returns
    -------
    list of Pretrained
        One for each branch.

    Raises
    ------
    InputError
        If an option is not valid, the dataset lacks the findings, or ``out`` holds something else.

    Examples
    --------
    >>> [weights.path.name for weights in pretrain("chexpert", epochs=1)]  # doctest: +SKIP
    ['cxr.safetensors', 'mf.safetensors']
    """
    settings, features, out = make_settings(PretrainSettings, options), one_or_many(feature), Path(out)
    for name in features:
        require_choice("feature", name, BRANCHES)
    data = open_dataset(cache_path(cache), dataset)
    files = [out / f"{name}{stage}.safetensors" for name in features for stage in ("", "-checkpoint")]
    ownership.require_replaceable(out, PRETRAINED, files)
    return pretrain_branches(data, features, out, settings, choose_device(device), progress)


def pretrain_branches(
    data: Dataset,
    features: Sequence[str],
    out: Path,
    settings: PretrainSettings,
    device: torch.device,
    progress: OnStep,
) -> list[Pretrained]:
    """Train on each cached feature, going on from any checkpoint, and leave ``out/FEATURE.safetensors``.

    A file holds the backbone under torchvision's names, so it serves as starting ``weights``.
    """
    findings, targets = pretraining_targets(data)
    for feature in features:  # Before hours are spent on the first.
        data.array(feature).require_complete()
    ownership.claim(out, PRETRAINED)
    rows, validation = pretraining_split(data.manifest, settings.seed)
    content = hashlib.sha256(repr([data.digests, rows.tolist(), validation.tolist()]).encode())
    content.update(targets.astype(np.float32).tobytes())
    seen = sorted({data.originals[row][:_HASH_DIGITS] for row in (*rows, *validation)})
    fold, results = Fold(train=rows, validation=validation, seed=settings.seed, folder=out), []
    for feature in dict.fromkeys(features):
        array = data.array(feature)
        learner = PcamLearner(
            feature, settings, device, {"feature": array.recipe.key, "data": content.hexdigest()}, seen
        )
        if not (path := learner.weights_file(fold)).exists():
            examples = Examples(
                inputs={feature: array},
                labels=targets,
                groups=patient_groups(data.manifest),
                classes=findings,
            )
            learner.fit(examples, fold, progress)
        results.append(_finished(feature, path, learner.resume_key))
    return results


def _finished(feature: str, path: Path, resume_key: Mapping[str, Any]) -> Pretrained:
    _, metadata = read_tensors(path)
    require_same(path, metadata, resume_key)
    kept = metadata["history"][kept_epoch(metadata["history"])]
    return Pretrained(
        feature=feature, path=path, epoch=kept["step"], validation_auc=kept.get("validation_auc")
    )
