"""Gathers the members' scores into each test set's predictions. Needs neither the cache nor torch."""

import numpy as np
import pandas as pd

from cxrprep.train.evaluation.outside import OUTSIDE
from cxrprep.train.evaluation.predictions import Predictions
from cxrprep.train.runs.folder import UNKNOWN, Run
from cxrprep.train.runs.plan import HELD_OUT, Plan
from cxrprep.train.runs.source_guess import source_guesses
from cxrprep.train.runs.targets import CALLED, present_findings, target_columns


def read_predictions(run: Run, fold: int | None = None) -> dict[str, Predictions]:
    """Return the folds' test parts under `HELD_OUT`, then each external test set under its name."""
    plan, members = run.plan, run.members(fold)
    run.require_finished(fold)
    saved, scored = list(map(run.scores, members)), list(map(plan.scored, members))
    rows = np.concatenate(scored)
    repeats, folds = np.repeat(members, list(map(len, scored)), axis=0).T
    shared = [name for name in saved[0] if all(name in each for each in saved)]
    answers = {name: np.concatenate([each[name] for each in saved]) for name in shared}
    scores = answers.pop("scores")
    answers.pop("source", None)  # Earlier runs stored this guess, even where they knew nothing of sources.
    sources = plan.images["source"].to_numpy(str)
    sets = {}
    for name in (HELD_OUT, *plan.external):
        keep = (plan.images["test_dataset"] == name).to_numpy()[rows]
        by_source = source_guesses(plan, members, name)
        known = {shortcut: each[keep] for shortcut, each in answers.items() if UNKNOWN not in each[keep]}
        if (outside := known.get(OUTSIDE)) is not None and not plan.config.multi_label:
            known[OUTSIDE] = outside.argmax(axis=1)
        sets[name] = Predictions(
            classes=plan.classes,
            labels=plan.labels[rows[keep]],
            scores=scores[keep],
            rows=rows[keep],
            groups=plan.groups[rows[keep]],
            sources=sources[rows[keep]],
            repeat=repeats[keep],
            fold=folds[keep],
            external=name != HELD_OUT,
            shortcuts=({} if by_source is None else {"source": by_source}) | known,
            outside=outside,
            robust=plan.is_robust,
        )
    return sets


def predictions_table(plan: Plan, predictions: Predictions) -> pd.DataFrame:
    """Return the rows of ``predictions.csv``."""
    images, classes = plan.images.take(predictions.rows), np.array(plan.classes, object)
    if predictions.multi_label:
        label = images["label"].to_numpy()
        predicted = present_findings(plan.classes, predictions.scores >= CALLED)
        columns = zip(plan.classes, target_columns(plan.config), strict=True)
        true = {f"true_{name}": images[column].to_numpy() for name, column in columns}
    else:
        label, predicted, true = classes[predictions.labels], classes[predictions.predicted], {}
    table = images[["id", "patient_id", "source"]].assign(
        run=predictions.repeat,
        fold=predictions.fold,
        label=label,
        predicted=predicted,
        **{f"p_{label}": predictions.scores[:, c] for c, label in enumerate(plan.classes)},
        **true,
    )
    # An id is unique within its dataset only.
    return table.assign(dataset=images["dataset"].to_numpy()) if images["dataset"].nunique() > 1 else table
