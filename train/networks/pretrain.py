"""Pre-trains a backbone on CheXpert's 14 findings with PCAM pooling (Ye et al. 2020)."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cxrprep.cache import Dataset
from cxrprep.manifests.columns import FINDINGS
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.splits import patient_groups
from cxrprep.train.learner import Indices, Step
from cxrprep.train.models.backbones import Backbone
from cxrprep.train.models.classifier import Classifier
from cxrprep.train.models.heads import PcamHead
from cxrprep.train.models.hub import describe_weights
from cxrprep.train.models.weights import load_backbone
from cxrprep.train.networks import distributed
from cxrprep.train.networks.augment import Augmentation
from cxrprep.train.networks.checkpoint import discard, read_tensors, require_same, write_tensors
from cxrprep.train.networks.hardware import explaining_memory, working_dtype
from cxrprep.train.networks.images import Images
from cxrprep.train.networks.loop import Course, kept_epoch, train
from cxrprep.train.networks.network import Network
from cxrprep.train.networks.objective import balanced_loss, validation_auc
from cxrprep.train.networks.settings import PretrainSettings
from cxrprep.train.networks.step import Stepper

JUDGED = ("cardiomegaly", "edema", "consolidation", "atelectasis", "pleural_effusion")
"""The findings of the CheXpert competition, whose mean AUC chooses the epoch."""
UNCERTAIN_IS_POSITIVE = ("edema", "atelectasis")
HELD_OUT = 0.02
"""The share of patients to validate on where the table marks no validation rows."""
GREY = 128 / 255
AUGMENTATION = Augmentation(rotation=15, shift=0.05, zoom=0.05, fill=GREY)


@dataclass(frozen=True, kw_only=True)
class Pretrained:
    """One branch's finished weights."""

    feature: str
    path: Path
    epoch: int
    validation_auc: float | None


class Equalise(nn.Module):
    """Histogram equalisation, as OpenCV's ``equalizeHist``, then a 3 x 3 Gaussian blur, of (B, 1, H, W)."""

    def forward(self, images: Tensor) -> Tensor:
        levels = (images * 255).round().clamp(0, 255).long().flatten(1)
        counts = images.new_zeros(len(images), 256).scatter_add_(1, levels, images.new_ones(levels.shape))
        darkest = counts.gather(1, levels.amin(dim=1, keepdim=True))
        table = (counts.cumsum(dim=1) - darkest) / (levels.shape[1] - darkest).clamp(min=1)
        equalised = F.pad(table.gather(1, levels).view_as(images), (1, 1, 1, 1), mode="reflect")
        return F.avg_pool2d(F.avg_pool2d(equalised, 2, stride=1), 2, stride=1)  # [1, 2, 1] / 4 each way.


def finding_targets(data: Dataset) -> Tensor:
    """Return (images, 14) of 0 and 1. Blank is 0, and so is uncertain outside `UNCERTAIN_IS_POSITIVE`."""
    if missing := [name for name in FINDINGS if name not in data.manifest]:
        raise InputError(
            f"Pre-training needs CheXpert's findings, and {data.name} has no column {', '.join(missing)}. "
            "Build them with: cxrprep build --source chexpert --features cxr,mf"
        )
    columns = []
    for name in FINDINGS:
        cells = data.manifest[name].str.strip()
        values = pd.to_numeric(cells.mask(cells == "", "0"), errors="coerce")
        if len(odd := cells[~values.isin([1, 0, -1])]):
            raise InputError(f"{name} of {data.name} must be 1, 0, -1 or blank, but holds {odd.iloc[0]!r}.")
        columns.append(values != 0 if name in UNCERTAIN_IS_POSITIVE else values == 1)
    return torch.tensor(np.stack(columns, axis=1), dtype=torch.float32)


def pretraining_split(manifest: pd.DataFrame, seed: int) -> tuple[Indices, Indices]:
    """Return rows to train and to validate on, with no patient in both and no patient of the test rows."""
    groups = patient_groups(manifest)
    marked = manifest["split"].to_numpy() if "split" in manifest else np.full(len(manifest), "")
    usable = ~np.isin(groups, groups[marked == "test"])
    validation = usable & (marked == "validation")
    if not validation.any():
        patients = np.random.default_rng(seed).permutation(np.unique(groups[usable]))
        validation = np.isin(groups, patients[: int(np.ceil(HELD_OUT * len(patients)))])
    return np.flatnonzero(usable & ~np.isin(groups, groups[validation])), np.flatnonzero(validation)


def pretrain_branches(
    data: Dataset,
    features: Sequence[str],
    out: Path,
    settings: PretrainSettings,
    device: torch.device,
    progress: Callable[[Step], None],
) -> list[Pretrained]:
    """Train on each cached feature, going on from any checkpoint, and leave ``out/FEATURE.safetensors``.

    A file holds the backbone under torchvision's names, so it serves as starting ``weights``.
    """
    targets = finding_targets(data)
    for feature in features:  # Before hours are spent on the first.
        data.array(feature).require_complete()
    device = distributed.start(device)
    return [
        _pretrain(data, targets, name, out, settings, device, progress) for name in dict.fromkeys(features)
    ]


def _pretrain(
    data: Dataset,
    targets: Tensor,
    feature: str,
    out: Path,
    settings: PretrainSettings,
    device: torch.device,
    progress: Callable[[Step], None],
) -> Pretrained:
    s, path = settings, out / f"{feature}.safetensors"
    array = data.array(feature)
    rows, validation = pretraining_split(data.manifest, s.seed)
    content = hashlib.sha256(repr([data.digests, rows.tolist(), validation.tolist()]).encode())
    content.update(targets.numpy().tobytes())
    judged = [FINDINGS.index(name) for name in JUDGED]
    course = Course(
        stage=f"pretrain {feature}",
        targets=targets,
        train=rows,
        validation=validation,
        epochs=s.epochs,
        batch_size=s.batch_size,
        seed=s.seed,
        rate=lambda epoch: s.learning_rate * np.where(epoch < 5 * s.epochs / 6, 1, 0.1),
        judge=lambda logits, truth: validation_auc(logits[:, judged], truth[:, judged]),
        checkpoint=out / f"{feature}-checkpoint.safetensors",
        identity={
            **s.decisive(),
            "weights": describe_weights(s.weights, s.backbone),
            "feature": array.recipe.key,
            "data": content.hexdigest(),
        },
    )
    if not path.exists():
        out.mkdir(parents=True, exist_ok=True)
        size = s.input_size or array.shape[-1]
        with explaining_memory(device, f"Lower --batch-size ({s.batch_size}) or --input-size ({size})."):
            torch.manual_seed(s.seed)
            backbone = Backbone(s.backbone)
            load_backbone(backbone, s.weights)
            head = PcamHead(backbone.channels[-1], len(FINDINGS))
            network = Network(Classifier([backbone], head), 1, size, AUGMENTATION)
            mean, deviation = backbone.input_statistics or (GREY, 64 / 255)
            network.mean.fill_(mean)
            network.deviation.fill_(deviation)
            if feature == "cxr":  # MF is enhanced already.
                network.tone = Equalise()
            stepper = Stepper(network, balanced_loss, "adam", device, working_dtype(s.precision, device))
            stepper.choose_path(s.compile, s.epochs * len(rows))
            history = train(stepper, Images([array], device), course, progress)
        if distributed.rank() == 0:
            tensors = {**backbone.torchvision_state(), **head.state_dict(prefix="pcam.")}
            write_tensors(path, tensors, {"history": history, "identity": course.identity})
            discard(course.checkpoint)
        distributed.barrier()
    _, facts = read_tensors(path)
    require_same(path, facts, course.identity)
    kept = facts["history"][kept_epoch(facts["history"])]
    return Pretrained(
        feature=feature, path=path, epoch=kept["step"], validation_auc=kept.get("validation_auc")
    )
