"""Whether a model learns the disease or an acquisition habit that gives the class away.

``python -m benchmarks.shortcuts FILMS OUT`` plants a habit in the pneumonia films of a training part and in the normal
films of a test part, so a model that learns the habit scores under 50%. ``FILMS`` is the training folder of Kermany's
set, with ``NORMAL`` and ``PNEUMONIA`` in it. Running it again goes on from where it stopped. The table is in
``docs/results.md``.
"""

import re
import zlib
from pathlib import Path

import click
import cv2
import pandas as pd

import cxrprep
from benchmarks.habits import OTHERS, SCORED, Habit
from cxrprep.train import train

HABITS = {**SCORED, **OTHERS}
MODELS = {"res50-cxr": "cxr", "res50-enh": "mf", "res50-pa-vit": "cxr,mf", "moments-svm": "pzm"}
"""The features that each reads."""
SIZES = {"train": 700, "test": 300}
"""Films of each class."""
SIDE = 224
_PATIENT = re.compile(r"person\d+|(?:NORMAL2-)?IM-\d+")


def choose_films(folder: Path, seed: int) -> pd.DataFrame:
    """Deal three patients in ten to the test part, by a hash of their ids."""
    files = sorted(file for name in ("NORMAL", "PNEUMONIA") for file in (folder / name).glob("*.jpeg"))
    if not files:
        raise click.BadParameter(f"{folder} has no NORMAL/*.jpeg or PNEUMONIA/*.jpeg.")
    films = pd.DataFrame(
        {"file": file, "label": file.parent.name.lower(), "patient_id": _PATIENT.match(file.name)[0]}
        for file in files
    )
    films["hash"] = [zlib.crc32(f"{seed}{patient}".encode()) for patient in films["patient_id"]]
    films["split"] = (films["hash"] % 10 < 3).map({True: "test", False: "train"})
    films = films.sort_values("hash", kind="stable")
    return films[films.groupby(["label", "split"]).cumcount() < films["split"].map(SIZES)]


def plant(films: pd.DataFrame, habit: Habit, out: Path) -> None:
    """Write the films, and last their table."""
    out.mkdir(parents=True, exist_ok=True)
    table = films.assign(path=[f"{file.stem}.png" for file in films["file"]])
    for row in table.itertuples():
        film = cv2.imread(str(row.file), cv2.IMREAD_GRAYSCALE)
        film = cv2.resize(film, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        has_habit = (row.label, row.split) in (("pneumonia", "train"), ("normal", "test"))
        cv2.imwrite(str(out / row.path), habit(film) if has_habit else film)
    table[["path", "label", "patient_id", "split"]].to_csv(out / "labels.csv", index=False)


@click.command()
@click.argument("films", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
@click.option("--habit", "habits", multiple=True, type=click.Choice(list(HABITS)), default=list(SCORED))
@click.option("--model", "models", multiple=True, type=click.Choice(list(MODELS)), default=list(MODELS))
@click.option("--plain", is_flag=True, help="Train with --quick alone.")
@click.option("--seed", default=0, help="Of the patients' split. Tune on another than 0.")
@click.option("--workers", type=int, help="Of the builds.")
def main(
    films: Path, out: Path, habits: list[str], models: list[str], plain: bool, seed: int, workers: int | None
) -> None:
    """Print each model's accuracy on the test part, in %, after `cxrtrain run --quick --robust`."""
    chosen, cache = choose_films(films, seed), out / "cache"
    features = ",".join(MODELS[model] for model in models)
    click.echo(f"| Habit | {' | '.join(models)} |\n|---|{'--:|' * len(models)}")
    for habit in habits:
        name = f"{habit}-{seed}"
        if not (table := out / name / "labels.csv").exists():
            plant(chosen, HABITS[habit], table.parent)
        cxrprep.build(
            "table",
            manifest=table,
            name=name,
            cache=cache,
            features=features,
            robust=not plain,
            workers=workers,
        )
        scores = []
        for model in models:
            folder = out / "runs" / f"{name}-{model}{'' if plain else '-robust'}"
            train(
                None,
                cache,
                folder,
                dataset=name,
                model=model,
                splits="manifest",
                quick=True,
                robust=not plain,
            )
            predictions = pd.read_csv(folder / "predictions.csv")
            scores.append(f"{100 * (predictions['predicted'] == predictions['label']).mean():.1f}")
        click.echo(f"| {habit} | {' | '.join(scores)} |")


if __name__ == "__main__":
    main()
