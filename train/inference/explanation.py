"""Grad-CAM for a run's own images and for raw files."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cxrprep.cache import Dataset, open_dataset
from cxrprep.cache.recipes import LUNGS_FEATURE
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.vocabulary import finding_column
from cxrprep.train.audit.lungs import has_masks
from cxrprep.train.evaluation.predictions import Predictions
from cxrprep.train.inference.ensemble import Arrays, Ensemble, Extract
from cxrprep.train.inference.notable import notable_images, notable_of_finding
from cxrprep.train.runs.own_models import reporting_failures
from cxrprep.train.runs.plan import HELD_OUT, TEST, Member
from cxrprep.train.runs.predictions import read_predictions

FEWEST_CELLS = 5
"""Along a map's side. With fewer, a cell is about as wide as a lung, and its heat lies both inside and outside."""

_STATES = {"1": "present", "0": "absent", "": "not labelled"}


@dataclass(frozen=True, kw_only=True)
class Case:
    """One explained image."""

    name: str
    label: str
    """Empty for a raw file."""
    predicted: str
    score: float
    explained: str
    """The class that the heat is for."""
    grey: NDArray[np.uint8]
    heat: dict[str, NDArray[np.float32]]
    """(H, W) in [0, 1], for each branch and for their ``sum``."""
    cells: int
    """Along the side of the map that the heat was enlarged from."""
    lungs: NDArray[np.uint8] | None = None
    """The cached mask of one of the run's own images, if there is one."""
    multi_label: bool = False
    """Whether the ``score`` is of the finding that is explained, and the ``label`` says whether that is present."""

    @property
    def caption(self) -> str:
        """What the image is, and what the model made of it."""
        return f"{self.name}: {self.finding}"

    @property
    def too_coarse(self) -> str:
        """A sentence on why the heat says nothing of the lungs, or nothing if it is fine enough."""
        return (
            f"The network's last map has {self.cells} x {self.cells} cells, too coarse to tell the lungs from what is "
            f"around them. That needs {FEWEST_CELLS} x {FEWEST_CELLS}: for most backbones, an input of "
            f"{32 * FEWEST_CELLS} pixels."
        ) * (self.cells < FEWEST_CELLS)

    @property
    def finding(self) -> str:
        """The true class, if it is known, and the prediction."""
        if self.multi_label:
            return f"{f'{self.explained} {self.label}'.strip()}, scored {self.score:.2f}"
        return f"{self.label and f'{self.label}, '}predicted {self.predicted} ({self.score:.2f})"


def explain_images(
    ensemble: Ensemble, rows: Sequence[int], cache: Path | None, targets: Sequence[str] = ()
) -> list[Case]:
    """Explain rows of the run's manifest, each by a member that held it out, or else by all the members.

    ``targets`` has the class or finding to explain in each. By default it is the one with the highest score.
    """
    plan, cases = ensemble.plan, []

    @functools.cache
    def opened(name: str) -> tuple[Dataset, dict[str, int]]:
        data = open_dataset(cache or plan.cache, name)
        return data, {identity: place for place, identity in enumerate(data.identities)}

    for row, target in zip(rows, targets or [""] * len(rows), strict=True):
        image = plan.images.iloc[row]
        data, positions = opened(image["dataset"])
        if image["digest"] not in positions:
            raise InputError(
                f"{data.name} in {data.cache} no longer has the image {image['id']} that the run used."
            )
        arrays = {
            r.feature: data.array(r.feature, r.key)[positions[image["digest"]]] for r in ensemble.recipes
        }
        split = image["test_dataset"] == HELD_OUT
        folds = ensemble.run.members(ensemble.fold)
        unseen = [member for member in folds if split and plan.roles[(*member, row)] == TEST]
        case = _case(ensemble, unseen[:1] or ensemble.members, arrays, image["id"], image["label"], target)
        if case.multi_label:
            case = replace(case, label=_STATES[image[finding_column(case.explained)]])
        if has_masks(own := data.take([positions[image["digest"]]])):
            case = replace(case, lungs=own[LUNGS_FEATURE][0])
        cases.append(case)
    return cases


def explain(
    ensemble: Ensemble,
    images: Sequence[str],
    extract: Extract,
    cache: Path | None = None,
    target: str = "",
    count: int = 6,
) -> Iterator[Case | InputError]:
    """Explain ids of the run's images, and raw files and folders; without any, the `notable_images`.

    An image that cannot be read gives its error in place of a case.
    """
    plan = ensemble.plan
    if not ensemble.can_explain():
        raise InputError(f"Grad-CAM needs a network with a convolution, and {plan.config.title} is not one.")
    target = target and plan.class_named(target)
    known = set(plan.images["id"])
    paths = [Path(image) for image in images if image not in known or Path(image).exists()]
    for path in paths:
        if not path.exists():
            raise InputError(
                f"{path} is neither a file, a folder nor an id in {ensemble.run.path / 'plan/manifest.csv'}."
            )
    if images:
        ids = [image for image in images if not Path(image).exists()]
        chosen = [(row, target) for row in np.flatnonzero(plan.images["id"].isin(ids)).tolist()]
    else:
        chosen = _notable(read_predictions(ensemble.run, ensemble.fold)[HELD_OUT], target, count)
    yield from explain_images(ensemble, [row for row, _ in chosen], cache, [each for _, each in chosen])
    for each in extract(ensemble.recipes, paths) if paths else ():
        name = f"{each.path}{'' if each.frame is None else f' frame {each.frame}'}"
        if each.error:
            yield InputError(f"{name}: {each.error}")
        else:
            yield _case(ensemble, ensemble.members, each.arrays, name, "", target)


def _notable(held_out: Predictions, target: str, count: int) -> list[tuple[int, str]]:
    """Return the rows that are most worth explaining, each with its target. Every finding has its own."""
    if not held_out.multi_label:
        return [
            (row, target) for right in (True, False) for row in notable_images(held_out, count, right=right)
        ]
    return [
        (row, finding)
        for finding in ([target] if target else held_out.classes)
        for present in (True, False)
        for row in notable_of_finding(held_out, finding, count, present=present)
    ]


def _case(
    ensemble: Ensemble, members: Sequence[Member], arrays: Arrays, name: str, label: str, target: str
) -> Case:
    classes = ensemble.plan.classes
    inputs, row = {feature: array[np.newaxis] for feature, array in arrays.items()}, np.zeros(1, np.intp)
    scores = np.mean([ensemble[member](inputs, row)[0] for member in members], axis=0)
    multi_label = ensemble.plan.config.multi_label
    predicted = target if multi_label and target else classes[scores.argmax()]
    with reporting_failures(ensemble.plan.config.name):
        maps = [
            ensemble[member].explain(inputs, row, classes.index(target or predicted)) for member in members
        ]
    totals = {branch: np.sum([each[branch][0] for each in maps], axis=0) for branch in maps[0]}
    shown = arrays.get("cxr", next(iter(arrays.values())))
    return Case(
        name=name,
        label=label,
        predicted=predicted,
        score=float(scores[classes.index(predicted)]),
        multi_label=multi_label,
        explained=target or predicted,
        grey=shown if shown.ndim == 2 else shown.mean(axis=0).astype(np.uint8),
        heat={branch: total / (total.max() or 1) for branch, total in totals.items()},
        cells=ensemble.map_side(inputs),
    )
