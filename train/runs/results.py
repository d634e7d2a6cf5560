"""Gathers a finished run's folds into its predictions and metrics. Needs neither the cache nor torch."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd

from cxrprep.train.evaluation.layout import detail_tables, headline, main_tables
from cxrprep.train.evaluation.predictions import Predictions
from cxrprep.train.evaluation.summary import Json, summarise
from cxrprep.train.runs.config import FORMAT
from cxrprep.train.runs.folder import METRICS, PREDICTIONS, Run, write_json, write_table
from cxrprep.train.runs.plan import HELD_OUT, Plan


def read_predictions(run: Run, fold: int | None = None) -> dict[str, Predictions]:
    """Return the folds' test parts under `HELD_OUT`, then each external test dataset under its name."""
    plan, members = run.plan, run.models(fold)
    run.require_finished(fold)
    folds = [run.scores(*model) for model in members]
    scored = [plan.scored(*model) for model in members]
    rows = np.concatenate(scored)
    models = np.repeat(members, [len(each) for each in scored], axis=0)
    answers = {
        name: np.concatenate([f[name] for f in folds]) for name in folds[0] if all(name in f for f in folds)
    }
    scores = answers.pop("scores")
    sources = plan.images["source"].to_numpy(str)
    sets = {}
    for name in (HELD_OUT, *plan.config.test_datasets):
        keep = (plan.images["test_dataset"] == name).to_numpy()[rows]
        sets[name] = Predictions(
            classes=plan.classes,
            labels=plan.labels[rows[keep]],
            scores=scores[keep],
            rows=rows[keep],
            groups=plan.groups[rows[keep]],
            sources=sources[rows[keep]],
            run=models[keep, 0],
            fold=models[keep, 1],
            external=name != HELD_OUT,
            baselines={baseline: guesses[keep] for baseline, guesses in answers.items()},
        )
    return sets


def evaluate(run: Run, fold: int | None = None) -> Json:
    """Write the predictions as CSV and the metrics as JSON, and return the metrics.

    One fold's go in a folder of their own, so that a job never writes over the whole run's.
    """
    plan, summaries = run.plan, {}
    folder = run.path if fold is None else run.path / "by-fold" / str(fold)
    for name, predictions in read_predictions(run, fold).items():
        write_table(folder / (f"external/{name}.csv" if name else PREDICTIONS), _table(plan, predictions))
        summaries[name] = summarise(predictions) | {"left_out": plan.left_out[name]}
    trainings = [run.training(*model) for model in run.models(fold)]
    metrics = {
        "format": FORMAT,
        "config": asdict(plan.config),
        "model": trainings[0]["model"],
        "devices": sorted({training["device"] for training in trainings}),
        "seconds": sum(training["seconds"] for training in trainings),
        "notes": [*_control_finding(plan, summaries[HELD_OUT]), *plan.notes],
        "held_out": summaries.pop(HELD_OUT),
        "external": summaries,
    }
    write_json(folder / METRICS, metrics)
    return json.loads(json.dumps(metrics))


def read_metrics(run: Run) -> Json:
    """Return the metrics as they were last written, evaluating first if they cannot be read."""
    try:
        return json.loads((run.path / METRICS).read_bytes())
    except (FileNotFoundError, ValueError):
        return evaluate(run)


def _control_finding(plan: Plan, summary: Json) -> list[str]:
    if not plan.control:
        return []
    # Balanced accuracy, because with unequal classes a shortcut can be real and still lose to the commonest class.
    chance = 1 / sum(each["images"] > 0 for each in summary["classes"].values())
    if summary["overall"]["balanced_accuracy"]["interval"][0] <= chance:
        return [f"Control: {plan.control}, and the model scores no better than chance, as it should."]
    cause = (
        "the split may leak" if plan.config.permute_labels else "something outside them gives the class away"
    )
    return [f"Control: {plan.control}, yet the model's balanced accuracy is clearly above chance: {cause}."]


def sections(metrics: Json) -> dict[str, Json]:
    """Return each summary under a heading that says what was scored."""
    config, held_out = metrics["config"], metrics["held_out"]
    runs = len(held_out["repeats"])
    count = len(held_out["folds"]) // runs
    folds = f"{count} folds" if count > 1 else f"fold {held_out['folds'][0]['fold']}"
    folds = f"{runs} runs of {folds}" if runs > 1 else folds
    headings = {f"{config['model']} on {' + '.join(config['datasets'])}, {folds}": held_out}
    headings |= {
        f"External test on {name}, mean of the folds' models": each
        for name, each in metrics["external"].items()
    }
    return {
        f"{heading}: {each['images']:,} images in {each['patients']:,} groups": each
        for heading, each in headings.items()
    }


def remarks(metrics: Json) -> list[str]:
    """Return what must be said beside the scores: of the model, of the data and of undefined measures."""
    said = [f"{name.capitalize()}: {value}" for name, value in metrics["model"].items()] + metrics["notes"]
    if never := metrics["held_out"]["never_predicted"]:
        said.append(f"The model never predicts {' or '.join(never)}, whose precision and MCC are given as 0.")
    return said


def as_text(metrics: Json, *, details: bool = False) -> str:
    """Return the results for a terminal."""
    blocks = []
    for heading, summary in sections(metrics).items():
        tables = main_tables(summary) + (detail_tables(summary) if details else [])
        blocks += [
            heading,
            *(table.text() for table in tables),
            f"{headline(summary)}\n{summary['verdict'] or ''}".strip(),
        ]
    return "\n\n".join([*blocks, "\n".join(remarks(metrics))]).strip()


def _table(plan: Plan, predictions: Predictions) -> pd.DataFrame:
    images, classes = plan.images.take(predictions.rows), np.array(plan.classes, object)
    table = images[["id", "patient_id", "source"]].assign(
        run=predictions.run,
        fold=predictions.fold,
        label=classes[predictions.labels],
        predicted=classes[predictions.predicted],
        **{f"p_{label}": predictions.scores[:, c] for c, label in enumerate(plan.classes)},
    )
    # An id is unique within its dataset only.
    return table.assign(dataset=images["dataset"].to_numpy()) if images["dataset"].nunique() > 1 else table
