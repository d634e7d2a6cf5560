"""A run's methods in words. Each sentence is made from the run's record, and what that lacks is called unknown."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cxrprep.manifests.patients import has_patient_id
from cxrprep.manifests.wording import counted
from cxrprep.train.evaluation.intervals import ALPHA, SHARED_TRAINING
from cxrprep.train.evaluation.measures import OVERALL
from cxrprep.train.evaluation.summary import SHORTCUTS
from cxrprep.train.evaluation.thresholds import Target
from cxrprep.train.paper.cohort import count_patients, used_images
from cxrprep.train.paper.flow import left_out
from cxrprep.train.paper.results import Results, set_name
from cxrprep.train.runs.config import IMPORTED, OWN_SPLIT
from cxrprep.train.runs.own_models import is_stored_name
from cxrprep.train.runs.plan import FINAL, HELD_OUT, TEST, TRAIN, VALIDATION, Plan
from cxrprep.train.runs.targets import policy_text

COMPARISON = (
    "Runs on the same splits were compared on the same resamples of the patients. The difference was divided by its "
    "standard error, which allows for shared training and for the spread between repeats as the intervals do, and for "
    "one more patient on whom the runs disagree (Agresti and Min 2005). It was referred to Student's t with "
    f"Satterthwaite's degrees of freedom. The p-values are two-sided, at a level of {ALPHA:g}, with Holm's correction "
    "over the pairs on each test set; the intervals of the differences are not corrected."
)

_KEPT_TOGETHER = {
    "patient": "Each patient's images, and the copies that were found of them, were kept on one side of every split.",
    "video": "Only each file's frames were kept together, so a patient can be on both sides, which inflates scores.",
    "slice": "Images were split one by one, so a patient or a copy can be on both sides, which inflates scores.",
}
_FEATURES = {
    "cxr": "the grey image",
    "mf": "the multi-feature image",
    "pzm": "pseudo-Zernike moments",
    "clahe": "the CLAHE image",
}


def methods(results: Results) -> list[str]:
    """Return a paragraph each on the data, the splits, the model, the statistics and the software."""
    plan = results.run.plan
    paragraphs = (_data(plan), _splits(plan), _model(results), _statistics(results), _software(results))
    return [" ".join(sentences) for sentences in paragraphs]


def _data(plan: Plan) -> Iterable[str]:
    for name in (HELD_OUT, *plan.external):
        images, gone = used_images(plan, name), left_out(plan, name)
        having = "with " * plan.config.multi_label
        classes = _listed(f"{size:,} {having}{label}" for label, size in plan.sizes(images).items() if size)
        unidentified = int((~has_patient_id(images)).sum())
        patients = counted(count_patients(images), "patient")
        if unidentified == len(images):
            patients = "an unknown number of patients, as none has a patient id"
        elif unidentified:
            patients += f", apart from {counted(unidentified, 'image')} with no patient id"
        subject = f"The external test set {name} was" if name else f"The data, {set_name(plan, name)}, was"
        yield f"{subject} {counted(len(images), 'image')} ({classes or 'with no finding present'}) of {patients}."
        if gone:
            reasons = "; ".join(f"{reason}: {count:,}" for reason, count in gone.items())
            found = counted(plan.flow(name)["found"], "image")
            yield f"That is after leaving out {sum(gone.values()):,} of {found} ({reasons})."
        if not name and plan.config.where:
            yield f"Images were selected by {_listed(plan.config.where)}."
    if plan.config.findings:
        yield policy_text(plan.config)
    if plan.control:
        yield f"This run is a control: {plan.control}."


def _splits(plan: Plan) -> Iterable[str]:
    config, (repeats, folds, _) = plan.config, plan.roles.shape
    again = f", repeated {repeats} times" * (repeats > 1)
    if not plan.has_training:
        yield "What the model was trained on is unknown, and so is whether it had seen these patients."
        return
    if config.model == IMPORTED:
        yield (
            f"The splits are those that the predictions list ({counted(folds, 'fold')}{again}). That the other program "
            "kept to them could not be checked."
        )
    elif config.leave_source_out:
        yield f"Each of {folds} folds was tested on one {config.source_column} that it was not trained on{again}."
    elif config.splits:
        origin = "came with the data" if config.splits == OWN_SPLIT else "were given in a file"
        yield f"The splits {origin} ({counted(folds, 'fold')}{again})."
    else:
        anew = " with new folds" * (repeats > 1)
        yield f"The model was scored by {folds}-fold cross-validation{again}{anew} (seed {config.seed})."
    yield _KEPT_TOGETHER[config.protocol]
    if config.protocol == "patient" and not has_patient_id(used_images(plan, HELD_OUT)).all():
        yield "Without an id, one patient's images may still be on both sides, which would inflate scores."
    parts = {"training": TRAIN, "validation": VALIDATION, "test": TEST}
    sizes = {part: (plan.roles == role).sum(axis=2) for part, role in parts.items()}
    yield f"A fold had {_listed(f'{_extent(each)} {part}' for part, each in sizes.items() if each.any())} images."


def _model(results: Results) -> Iterable[str]:
    plan, described = results.run.plan, results.metrics["model"]
    if plan.config.model == IMPORTED:
        yield "The predictions were made by another program. Its model, preprocessing and training are unknown."
        return
    details = "; ".join(f"{name}: {value}" for name, value in described.items())
    yield f"The model was {plan.config.title}{f' ({details})' * bool(details)}."
    for feature, recipe in plan.recipes.items():
        if feature != recipe.built_as:
            yield f"Training also used a variant of each {recipe.built_as} image, made with a random acquisition habit."
            continue
        shape = " \u00d7 ".join(map(str, recipe.shape))
        named = f"{_FEATURES[feature]} ({feature})" if feature in _FEATURES else feature
        yield f"It used {named}, cached as {shape} values an image, with {_settings(recipe.settings)}."
    if results.run.finished(FINAL):
        yield "A final model was trained on all the images that the folds divide, and has no held-out score."
    if is_stored_name(plan.config.name):
        yield f"The fingerprint of its code was {plan.config.name.partition('@')[2] or 'not recorded'}."
    if plan.config.settings:
        yield f"The model's settings were recorded as {_settings(plan.config.settings)}."


def _decisions(results: Results) -> Iterable[str]:
    """What ``evaluate`` was asked for, and what `predict` uses."""
    each, normalised = (
        ("finding", "") if results.run.plan.config.multi_label else ("class", ", then normalised")
    )
    for name, summary in results.summaries.items():
        where = f"For {name or 'the held-out images'}"
        if points := summary.get("thresholds"):
            target = Target(**points["target"])
            yield f"{where}, a threshold for {target} was chosen for each {each} on {points['learnt_on']}."
        if effect := summary.get("recalibration"):
            yield (
                f"{where}, a recalibration (Platt scaling of each {each}'s score{normalised}) was learnt on "
                f"{effect['learnt_on']}; only the results that name it use it."
            )
        if subgroups := summary.get("subgroups"):
            yield (
                f"{where}, subgroups by {_listed(subgroups)} were each compared with the largest, with no correction "
                "for the number of comparisons."
            )
        if shipped := summary.get("ensemble"):
            yield f"{where}, {shipped['model']} was scored too."


def _statistics(results: Results) -> Iterable[str]:
    plan, held_out = results.run.plan, results.metrics["held_out"]
    mean = ", and averaged over the repeats" * (len(plan.roles) > 1)
    pooled = ", pooled over the folds" * (plan.roles.shape[1] > 1)
    yield f"Measures were taken over the test images{pooled}{mean}."
    if plan.external:
        yield "On external data they were taken for each fold's model, and averaged."
    if plan.config.multi_label:
        yield "Each finding was scored against the rest, over the images in which it was not masked."
        yield "The headline measure was the mean AUC of the findings that were both present and absent."
    else:
        yield "The predicted class was the one with the highest score."
        yield f"The headline measure was {OVERALL[held_out['headline']].lower()}."
    yield (
        f"Each measure's variance was estimated from {held_out['resamples']:,} bootstrap resamples of the patients, "
        "with all their images; an image with no patient id, with its copies, counted as a patient."
    )
    if results.predictions[HELD_OUT].shared_training:
        yield f"In cross-validation it was multiplied by {SHARED_TRAINING:g}, for the folds' shared training."
    if any(len(summary["repeats"]) > 1 for summary in results.summaries.values()):
        yield "The variance of a mean over repeats or models was added to it."
    yield (
        f"The {1 - ALPHA:.0%} intervals are exact binomial intervals for the effective sample size that the variance "
        "implies (Korn and Graubard 1998)."
    )
    yield f"Scores were set beside {_listed(SHORTCUTS[name] for name in held_out['baselines'])}."
    yield from _decisions(results)


def _software(results: Results) -> Iterable[str]:
    metrics = results.metrics
    software = {name: version for name, version in metrics["versions"].items() if "/" not in name}
    revisions = {name: version for name, version in metrics["versions"].items() if "/" in name}
    used = _listed(f"{name} {version}" for name, version in software.items())
    if results.run.plan.config.model == IMPORTED:
        yield f"The predictions were scored with {used}. The software and hardware that made them are unknown."
        return
    if software:
        yield f"The run used {used}."
    else:
        yield "The versions of the software that made the run are unknown, as it did not record them."
    for repository, revision in revisions.items():
        yield f"The starting weights were revision {revision} of {repository} on the Hugging Face hub."
    if not revisions and _starts_from_weights(results.run.plan):
        yield "The hub revision of the starting weights, if they have one, is unknown."
    yield f"It ran on {_listed(metrics['devices'])}."


def _starts_from_weights(plan: Plan) -> bool:
    return plan.config.settings.get("weights", "none") != "none"


def _settings(settings: Mapping[str, Any]) -> str:
    shown = {
        name: f"{value:g}" if isinstance(value, float) else str(value) for name, value in settings.items()
    }
    return _listed(f"{name} = {value}" for name, value in shown.items() if value) or "no settings"


def _extent(counts: NDArray[np.int64]) -> str:
    return " to ".join(f"{count:,}" for count in dict.fromkeys((counts.min(), counts.max())))


def _listed(items: Iterable[str]) -> str:
    """Return ``a, b and c``."""
    *most, last = list(items) or [""]
    return f"{', '.join(most)} and {last}" if most else last
