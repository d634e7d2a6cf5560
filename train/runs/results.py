"""Makes a finished run's ``predictions.csv`` and ``metrics.json``. Needs no torch."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from cxrprep.manifests.arguments import PathLike, one_or_many
from cxrprep.train.evaluation.finding_summary import summary_of
from cxrprep.train.evaluation.summary import Json
from cxrprep.train.evaluation.thresholds import Target
from cxrprep.train.runs.config import FORMAT
from cxrprep.train.runs.controls import control_finding
from cxrprep.train.runs.folder import METRICS, PREDICTIONS, Run
from cxrprep.train.runs.plan import HELD_OUT
from cxrprep.train.runs.predictions import predictions_table, read_predictions
from cxrprep.train.runs.questions import Answers, Questions
from cxrprep.train.runs.shipped import evaluate_shipped, shipped_predictions
from cxrprep.train.runs.source_guess import first_release_note
from cxrprep.train.runs.versions import merged_versions
from cxrprep.train.runs.writing import write_json, write_table

ASKED = "asked.json"
"""What ``evaluate`` was asked for. It outlives the metrics, which new scores outdate."""


def evaluate(
    run: Run | PathLike,
    fold: int | None = None,
    *,
    specificity: float | None = None,
    sensitivity: float | None = None,
    recalibrate: bool = False,
    by: str | Iterable[str] = (),
    cache: PathLike | None = None,
    reset: bool = False,
) -> Json:
    """Score a finished run, and write its ``predictions.csv`` and ``metrics.json``.

    Thresholds, recalibration and subgroups that were asked for before are given again.

    Parameters
    ----------
    run : Run or path-like
        A run, or its folder.
    fold : int, optional
        Score this fold alone; the others may be unfinished. Its files go in ``by-fold/FOLD``, so that a job never
        writes over the whole run's.
    specificity, sensitivity : float, optional
        Give each class a threshold that aims at this, chosen on other patients than it is applied to.
    recalibrate : bool
        Show the effect of a recalibration that is learnt in the same way. Thresholds bring this with them.
    by : str or iterable of str, optional
        Columns of the manifest whose subgroups are scored.
    cache : path-like, optional
        Where to find a column that the run did not keep. The default is the cache that it was made from.
    reset : bool
        Forget what was asked for before.

    Returns
    -------
    dict
        What ``metrics.json`` holds. ``held_out`` is the summary of the folds' test parts, and ``external`` has one
        for each external test set. Each measure has a ``value``, an ``sd`` and a 95% ``interval`` over patients.

    Raises
    ------
    InputError
        If a fold is unfinished, its scores are damaged, or a column makes no subgroups.

    Examples
    --------
    >>> metrics = evaluate("runs/demo")
    >>> sorted(metrics["held_out"]["overall"]["top1_accuracy"])
    ['interval', 'sd', 'value']
    >>> metrics = evaluate("runs/demo", specificity=0.9, by="source")
    >>> list(metrics["held_out"]["thresholds"]["classes"]["covid19"])
    ['thresholds', 'chosen_on', 'sensitivity', 'specificity', 'ppv', 'npv']
    """
    target = Target.from_options(specificity, sensitivity)
    questions = Questions(target=target, recalibrate=recalibrate, by=tuple(one_or_many(by)))
    run = run if isinstance(run, Run) else Run.open(run)
    plan, summaries = run.plan, {}
    folder = run.path if fold is None else run.path / "by-fold" / str(fold)
    sets, earlier = read_predictions(run, fold), _written(folder / METRICS)
    remembered = Questions() if reset else Questions.remembered(_written(folder / ASKED))
    answers = Answers(run, questions, remembered, Path(cache) if cache else None)
    before = {HELD_OUT: earlier.get("held_out", {}), **earlier.get("external", {})}
    for name, predictions in sets.items():
        write_table(
            folder / (f"external/{name}.csv" if name else PREDICTIONS), predictions_table(plan, predictions)
        )
        summaries[name] = summary_of(predictions) | plan.flow(name)
        summaries[name] |= answers.about(predictions, sets[HELD_OUT], before.get(name, {}))
        if name and fold is None:
            at_thresholds = answers.about_shipped(shipped_predictions(run, predictions), sets[HELD_OUT])
            summaries[name]["ensemble"] = evaluate_shipped(run, name, predictions) | at_thresholds
    trainings = [run.training(member) for member in run.members(fold)]
    notes = [*plan.notes, *([] if "versions" in trainings[0] else first_release_note(plan))]
    metrics = {
        "format": FORMAT,
        "config": asdict(plan.config),
        "model": trainings[0]["model"],
        "devices": sorted({training["device"] for training in trainings}),
        "paths": sorted({path for training in trainings for path in training.get("paths", ())}),
        "versions": merged_versions(trainings),
        "seconds": sum(training["seconds"] for training in trainings),
        "notes": [*control_finding(plan, summaries[HELD_OUT]), *notes, *answers.notes(summaries)],
        "asked": answers.to_json(),
        "held_out": summaries.pop(HELD_OUT),
        "external": summaries,
    }
    if reset or questions != Questions():
        write_json(folder / ASKED, answers.to_json())
    write_json(folder / METRICS, metrics)
    return json.loads(json.dumps(metrics))


def read_metrics(run: Run) -> Json:
    """Return the metrics as they were last written, evaluating first if they cannot be read or are outdated."""
    metrics = _written(run.path / METRICS)
    # The release named no headline, and its intervals were too narrow.
    return metrics if "headline" in metrics.get("held_out", {}) else evaluate(run)


def _written(path: Path) -> Json:
    """Return what a JSON file holds, or nothing if it cannot be read."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
