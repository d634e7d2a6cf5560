"""Grad-CAM for a run's own images and for raw files, drawn over the image."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from cxrprep.cache import open_dataset
from cxrprep.cache.files import replacing
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.labels import canonical_label
from cxrprep.train.evaluation.predictions import Predictions
from cxrprep.train.runs.models import Arrays, Extract, Models
from cxrprep.train.runs.plan import HELD_OUT, TEST
from cxrprep.train.runs.results import read_predictions
from cxrprep.train.runs.settings import suggest

_SMALLEST_SIDE = 224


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

    @property
    def caption(self) -> str:
        """What the image is, and what the model made of it."""
        return f"{self.name}: {self.label and f'{self.label}, '}predicted {self.predicted} ({self.score:.2f})"


def notable_images(predictions: Predictions, count: int) -> tuple[list[int], list[int]]:
    """Return up to ``count`` of the surest right and of the surest wrong images of the first run.

    The true classes take turns, and each patient appears once in a list.
    """

    def surest(right: bool) -> list[int]:
        places = np.flatnonzero(
            (predictions.run == 0) & ((predictions.predicted == predictions.labels) == right)
        )
        places = places[np.argsort(-predictions.scores[places].max(axis=1), kind="stable")]
        places = places[np.sort(np.unique(predictions.groups[places], return_index=True)[1])]
        turns = np.empty(len(places), dtype=np.intp)
        for label in range(len(predictions.classes)):
            own = predictions.labels[places] == label
            turns[own] = np.arange(own.sum())
        return predictions.rows[places[np.argsort(turns, kind="stable")[:count]]].tolist()

    return surest(True), surest(False)


def explain_images(models: Models, rows: Sequence[int], cache: Path | None, target: str = "") -> list[Case]:
    """Explain rows of the run's manifest, each by a model that held it out, or else by all of ``models``."""
    plan, cases = models.plan, []
    places: dict[str, Any] = {}
    for row in rows:
        image = plan.images.iloc[row]
        if image["dataset"] not in places:
            data = open_dataset(cache or plan.cache, image["dataset"])
            places[image["dataset"]] = (
                data,
                {identity: place for place, identity in enumerate(data.identities)},
            )
        data, positions = places[image["dataset"]]
        if image["digest"] not in positions:
            raise InputError(
                f"{data.name} in {data.cache} no longer has the image {image['id']} that the run used."
            )
        arrays = {r.feature: data.array(r.feature, r.key)[positions[image["digest"]]] for r in models.recipes}
        split = image["test_dataset"] == HELD_OUT
        unseen = [member for member in models.members if split and plan.roles[(*member, row)] == TEST]
        cases.append(_case(models, unseen[:1] or models.members, arrays, image["id"], image["label"], target))
    return cases


def explain(
    models: Models,
    images: Sequence[str],
    extract: Extract,
    cache: Path | None = None,
    target: str = "",
    count: int = 6,
) -> Iterator[Case | InputError]:
    """Explain ids of the run's images, and raw files and folders; without any, the `notable_images`.

    An image that cannot be read gives its error in place of a case.
    """
    plan = models.plan
    if not models.can_explain():
        raise InputError(
            f"Grad-CAM needs one of the PA-ViT paper's networks, and {plan.config.model} is not one."
        )
    if target and (target := canonical_label(target)) not in plan.classes:
        raise InputError(f"The run has no class {target!r}. {suggest(target, plan.classes)}")
    known = set(plan.images["id"])
    paths = [Path(image) for image in images if image not in known or Path(image).exists()]
    for path in paths:
        if not path.exists():
            raise InputError(
                f"{path} is neither a file, a folder nor an id in {models.run.path / 'plan/manifest.csv'}."
            )
    rows = np.flatnonzero(
        plan.images["id"].isin([image for image in images if not Path(image).exists()])
    ).tolist()
    if not images:
        rows = [
            row
            for kind in notable_images(read_predictions(models.run, models.fold)[HELD_OUT], count)
            for row in kind
        ]
    yield from explain_images(models, rows, cache, target)
    for each in extract(models.recipes, paths) if paths else ():
        name = f"{each.path}{'' if each.frame is None else f' frame {each.frame}'}"
        yield (
            InputError(f"{name}: {each.error}")
            if each.error
            else _case(models, models.members, each.arrays, name, "", target)
        )


def _case(
    models: Models, members: Sequence[tuple[int, int]], arrays: Arrays, name: str, label: str, target: str
) -> Case:
    classes = models.plan.classes
    inputs, row = {feature: array[np.newaxis] for feature, array in arrays.items()}, np.zeros(1, np.intp)
    scores = np.mean([models[member](inputs, row)[0] for member in members], axis=0)
    predicted = classes[scores.argmax()]
    maps = [models[member].explain(inputs, row, classes.index(target or predicted)) for member in members]
    totals = {branch: np.sum([each[branch][0] for each in maps], axis=0) for branch in maps[0]}
    return Case(
        name=name,
        label=label,
        predicted=predicted,
        score=float(scores.max()),
        explained=target or predicted,
        grey=arrays["cxr"] if "cxr" in arrays else arrays["mf"].mean(axis=0).astype(np.uint8),
        heat={branch: total / (total.max() or 1) for branch, total in totals.items()},
    )


def overlay_strip(case: Case, branches: Sequence[str]) -> NDArray[np.uint8]:
    """Return the image, then each branch's heat over it, side by side: (side, panels x side, 3)."""
    side = max(_SMALLEST_SIDE, len(case.grey))

    def enlarged(plane: NDArray[Any]) -> NDArray[np.float32]:
        return np.asarray(
            Image.fromarray(plane.astype(np.float32)).resize((side, side), Image.Resampling.BILINEAR)
        )

    grey = np.repeat(enlarged(case.grey)[..., np.newaxis], 3, axis=-1)
    panels = [grey]
    for heat in (enlarged(case.heat[branch]) for branch in branches):
        opacity = 0.55 * heat[..., np.newaxis]
        panels.append(grey * (1 - opacity) + 255 * matplotlib.colormaps["turbo"](heat)[..., :3] * opacity)
    return np.hstack(panels).round().astype(np.uint8)


def save_case(case: Case, folder: Path, number: int) -> Path:
    """Write a case as a titled PNG, and its maps as an ``.npz`` of the same name. Return the PNG's path."""
    branches = list(case.heat) if len(case.heat) > 2 else list(case.heat)[:1]  # One branch is its own sum.
    strip = Image.fromarray(overlay_strip(case, branches))
    picture = Image.new("RGB", (strip.width, strip.height + 40), "white")
    picture.paste(strip, (0, 20))
    draw = ImageDraw.Draw(picture)
    for place, title in enumerate(
        ["image", *(f"{branch}: heat for {case.explained}" for branch in branches)]
    ):
        draw.text((place * strip.height + 4, 3), title, fill="black", font_size=12)
    draw.text((4, strip.height + 23), case.caption[-strip.width // 7 :], fill="black", font_size=12)
    stem = re.sub(r"[^\w-]+", "-", Path(case.name).name)[-60:]
    path = folder / f"{number:03d}-{stem}.png"
    with replacing(path) as partial:
        picture.save(partial, "PNG")
    with replacing(path.with_suffix(".npz")) as partial, partial.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **case.heat)
    return path
