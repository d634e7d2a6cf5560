"""What the shortcuts that read the cache guess for a run's images, fitted on the same rows as its members."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cxrprep.cache import Dataset
from cxrprep.train.audit.copies import has_sketches
from cxrprep.train.audit.finding_shortcuts import findings_from_numbers
from cxrprep.train.audit.lungs import has_masks
from cxrprep.train.audit.shortcuts import class_probabilities, guess_from_numbers
from cxrprep.train.audit.summaries import file_metadata, image_summaries, outside_summary
from cxrprep.train.evaluation.outside import OUTSIDE
from cxrprep.train.runs.folder import UNKNOWN
from cxrprep.train.runs.plan import TRAIN, VALIDATION, Member, Plan


class Guesser:
    """Guesses for a plan whose ``images`` are the rows of ``datasets`` laid end to end."""

    def __init__(self, plan: Plan, datasets: Sequence[Dataset]) -> None:
        self._plan, folded = plan, plan.roles.shape[2]
        self._outside = None
        if has_masks(datasets[0]) and has_sketches(datasets[0]):
            self._outside = np.vstack([outside_summary(data) for data in datasets])
        if has_sketches(*datasets):
            self._summaries = image_summaries(datasets, folded)
        else:
            # Every row of every feature records how its file was read. The run's own are sure to be complete.
            keys = plan.config.feature_keys
            recipes = [min(data.recipes(), key=lambda each: each.key not in keys) for data in datasets]
            inputs = [data[recipe.key] for data, recipe in zip(datasets, recipes, strict=True)]
            self._summaries = file_metadata([row for array in inputs for row in array.facts()], folded)

    def __call__(self, member: Member) -> dict[str, NDArray[Any]]:
        """Return the class that each shortcut guesses for each image of `Plan.scored`.

        Of findings, and from outside the lungs, it is each one's probability. From outside the lungs it is `UNKNOWN`
        where the images are not frontal chests.
        """
        plan = self._plan
        # They get the validation part too, since the member was chosen on it.
        folds = [(plan.rows(member, TRAIN, VALIDATION), plan.scored(member))]
        guess = findings_from_numbers if plan.config.multi_label else guess_from_numbers
        guesses = {name: guess(values, plan.labels, folds) for name, values in self._summaries.items()}
        if self._outside is not None:
            [(train, scored)], checked = folds, ~np.isnan(self._outside[:, 0])
            guesses[OUTSIDE] = np.full((len(scored), len(plan.classes)), UNKNOWN, np.float32)
            if checked[train].all():
                folds = [(train, scored[checked[scored]])]
                guesses[OUTSIDE][checked[scored]] = (
                    findings_from_numbers(self._outside, plan.labels, folds)
                    if plan.config.multi_label
                    else class_probabilities(self._outside, plan.labels, len(plan.classes), folds)
                )
        return guesses
