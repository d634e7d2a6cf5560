"""From a configuration and a cache to a plan, or to the reason why there can be none."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from cxrprep.cache import Dataset, FeatureArray, Recipe
from cxrprep.cache.commands import flags
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.settings import recorded
from cxrprep.manifests.wording import counted
from cxrprep.train.audit.patients import patients_of
from cxrprep.train.learner import Learner
from cxrprep.train.runs.choice import choose_dataset, choose_recipes, open_for_run, require_complete
from cxrprep.train.runs.config import OWN_SPLIT, Config
from cxrprep.train.runs.exclusions import Mask, hash_file, left_out_notes, pretrained_on, totals
from cxrprep.train.runs.external import Seen, external_test_set, own_test_set
from cxrprep.train.runs.images import ImageSet, Selection, folded_images, select
from cxrprep.train.runs.learners import make_learner
from cxrprep.train.runs.notes import data_notes, robust_notes
from cxrprep.train.runs.own_models import Code, is_code
from cxrprep.train.runs.plan import HELD_OUT, TRAIN, UNUSED, Plan
from cxrprep.train.runs.shorthands import fitted_to_data, spelt_out
from cxrprep.train.runs.source_guess import source_notes
from cxrprep.train.runs.splitting import assign_roles, permuted, protocol_groups
from cxrprep.train.runs.targets import target_columns


@dataclass(frozen=True, kw_only=True)
class Prepared:
    """A plan, with its learner and its images open."""

    plan: Plan
    learner: Learner
    inputs: Mapping[str, FeatureArray]
    data: Dataset
    external: list[Dataset]
    groups: NDArray[np.int64]
    """What the protocol keeps together: the patients, unless a looser one was asked for."""
    chosen: list[str]
    """What was chosen, for the user to see before training starts."""
    code: Code | None = None
    """The user's own model, as it was given."""
    quick: bool = False
    """Whether ``--quick`` was given. The plan has only what it stands for."""


def prepare(config: Config, cache: Path, device: torch.device) -> Prepared:
    """Make every choice that the configuration leaves open, and check that the cache can serve it.

    Parameters
    ----------
    config : Config
        What the user asked for.
    cache : Path
        The cache, or a pack.
    device : torch.device
        Where the learner will train.

    Returns
    -------
    Prepared
        Ready for `train_folds`. No file of the run has been written.
    """
    code = config.model if is_code(config.model) else None
    why = ""
    if not config.datasets:
        name, why = choose_dataset(cache)
        config = replace(config, datasets=(name,))
    whole = open_for_run(cache, config, *config.datasets)
    config, selection = select(config, whole)
    config = replace(spelt_out(config), model=config.name)
    learner = make_learner(config, device, code)
    if config.multi_label:
        _require_multi_label(learner, config)
    learner, recipes = learner.for_data(whole, choose_recipes(whole, learner.features, config))
    require_complete(whole, recipes)
    weights = learner.starting_files()

    patients, copies = patients_of(whole)
    pretrained = pretrained_on(weights, whole)
    folded = folded_images(config, whole, selection, patients)
    if config.permute_labels:
        columns = ["label", *target_columns(config)]
        folded.table[columns] = permuted(folded.table[columns], patients.groups[folded.rows], config.seed)
    groups = protocol_groups(config.protocol, folded.table, patients.groups[folded.rows])
    roles, split_notes = assign_roles(
        config, folded, groups, validation=learner.needs_validation, pretrained=pretrained[folded.rows]
    )
    inputs = {feature: folded.data.array(feature, recipe.key) for feature, recipe in recipes.items()}
    training = int((roles == TRAIN).sum(axis=2).max())
    if config.quick:
        config = fitted_to_data(config, learner, inputs, roles.shape[1], training)
        learner, _ = make_learner(config, device, code).for_data(whole, recipes)

    seen = Seen(
        data=whole,
        patients=patients,
        trained=folded.rows[(roles != UNUSED).any(axis=(0, 1))],
        weights=weights,
        classes=selection.classes,
        config=config,
    )
    external = {name: open_for_run(cache, config, name) for name in config.test_datasets}
    for data in external.values():
        require_complete(data, {feature: recipes[feature] for feature in learner.features})
    tests, test_notes = _test_sets(seen, selection, pretrained, external)
    scored = {name: test for name, test in tests.items() if len(test.data)}
    test_data = [test.data for test in scored.values()]

    notes = [
        *selection.notes,
        *data_notes(config, [whole, *test_data], folded.data, patients, copies),
        *robust_notes(recipes, [folded.data, *test_data]),
        *split_notes,
        *test_notes,
    ]
    for name, images in {whole.name: folded, **tests}.items():
        notes += left_out_notes(name, images.left_out)
    sets = {HELD_OUT: folded, **scored}
    plan = Plan(
        config=_settled(config, learner, recipes),
        cache=str(whole.cache),
        classes=selection.classes,
        recipes=recipes,
        images=pd.concat([each.table for each in sets.values()], ignore_index=True).fillna("").astype(str),
        roles=roles,
        left_out={name: totals(images.left_out) for name, images in sets.items()},
        notes=tuple(notes),
        resume_exempt=learner.resume_exempt,
        weight_hashes=tuple(map(hash_file, weights)),
    )
    return Prepared(
        plan=plan,
        learner=learner,
        code=code,
        quick=config.quick,
        inputs=inputs,
        data=folded.data,
        external=test_data,
        groups=groups,
        chosen=_choices(plan, folded.table, f"{whole.name} ({why})" if why else whole.name, device),
    )


def _require_multi_label(learner: Learner, config: Config) -> None:
    try:
        learner.check_multi_label()
    except InputError as error:
        one = flags({"finding": config.findings[-1]})
        raise InputError(
            f"{error}\nAny model can learn one finding against the rest, as with: {one}"
        ) from error


def _test_sets(
    seen: Seen, selection: Selection, pretrained: Mask, external: Mapping[str, Dataset]
) -> tuple[dict[str, ImageSet], list[str]]:
    """Return the data's own test parts, which may be empty, then the external datasets; and notes on them."""
    tests, notes = {}, []
    for name, part in selection.test_parts.items():
        tests[name] = own_test_set(seen, name, np.flatnonzero(part & selection.wanted), pretrained)
        fate = f"is scored as {name}" if len(tests[name].data) else "has no image that can be scored"
        notes.append(f"The data's own test part is not trained on, and {fate}. To pool it, give --pool-test.")
        notes += source_notes(seen.config, tests[name].table)
    for name, data in external.items():
        tests[name], own_notes = external_test_set(seen, name, data)
        notes += own_notes
    return tests, notes


def _settled(config: Config, learner: Learner, recipes: Mapping[str, Recipe]) -> Config:
    """Return the configuration with every choice written out, so that it repeats the run from anywhere."""
    return replace(
        config,
        test_datasets=tuple(dict.fromkeys(config.test_datasets)),
        feature_keys=tuple(recipe.key for recipe in recipes.values()),
        features={},
        quick=False,
        robust=False,
        settings=recorded(learner.settings),
        splits=config.splits if config.splits in ("", OWN_SPLIT) else str(Path(config.splits).absolute()),
    )


def _choices(plan: Plan, folded: pd.DataFrame, data: str, device: torch.device) -> list[str]:
    sizes = ", ".join(f"{size:,} {label}" for label, size in plan.sizes(folded).items())
    sizes = f"{counted(len(folded), 'image')}, with {sizes}" if plan.config.multi_label else sizes
    return [
        f"Data: {data}: {sizes}; {counted(folded['group'].nunique(), 'group')} of patients and copies",
        f"Model: {plan.config.title}, on {device}, from {' and '.join(plan.config.feature_keys)}",
        *([f"Control: {plan.control}."] if plan.control else []),
        *plan.notes,
    ]
