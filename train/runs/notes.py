"""What a reader of a run's results must know about its data."""

from collections.abc import Mapping, Sequence

import pandas as pd

from cxrprep.cache import Dataset, Recipe
from cxrprep.manifests.patients import Patients, missing_id_notes
from cxrprep.manifests.wording import counted
from cxrprep.train.audit.copies import disagreeing, has_sketches
from cxrprep.train.audit.lungs import frontal_chests, has_masks, unchecked_note
from cxrprep.train.runs.config import PROTOCOLS, Config


def data_notes(
    config: Config, datasets: list[Dataset], folded: Dataset, patients: Patients, copies: pd.DataFrame
) -> list[str]:
    """Return sentences on the run's own data, which is the first of ``datasets``, and on how they were built."""
    whole = datasets[0]
    if config.protocol == "patient":
        notes = [*missing_id_notes(folded.manifest), *patients.joins, *patients.unknown]
    else:
        notes = [f"Split by {config.protocol}, which inflates scores: {PROTOCOLS[config.protocol]}."]
    notes += [*build_notes(datasets), *filter(None, [unchecked_note(folded)])]
    if len(copies) and config.protocol == "patient":
        clashes = len(disagreeing(copies, whole.manifest["label"]))
        differ = f"; the labels differ for {clashes:,} of them (see `cxrprep audit`)" if clashes else ""
        notes.append(f"Copies kept on the same side as their originals: {len(copies):,}{differ}.")
    if any(record.listing.source == "demo" for record in whole.records):
        notes.append("The demo's images are synthetic: a score on them says nothing about real ones.")
    if whole.trial:
        notes.append("The data is a trial, built with --limit.")
    return notes


def robust_notes(recipes: Mapping[str, Recipe], datasets: Sequence[Dataset]) -> list[str]:
    """Return what a robust run does and does not show, and which of its images have no lungs to be cut out."""
    if not any(recipe.robust for recipe in recipes.values()):
        return []
    notes = [
        "Robust: the model sees the lungs alone, with tone and sharpness normalised. If a class comes from its own "
        "hospital, that still does not prove that the model sees disease."
    ]
    if lacking := sum(int((~frontal_chests(data)).sum()) for data in datasets if has_masks(data)):
        notes.append(
            f"No lungs were found in {counted(lacking, 'image')}, so a central box may stand in for them."
        )
    return notes


def build_notes(datasets: Sequence[Dataset]) -> list[str]:
    """Return a sentence on what cannot be checked, if any of the datasets lacks its sketches."""
    if has_sketches(*datasets):
        return []
    return [
        "Built with --no-sketch: only exact copies were looked for, and thumbnails and histograms were not scored."
    ]
