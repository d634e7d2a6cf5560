"""What ``evaluate`` was asked beyond the plain scores, which the run remembers, and the answers."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.labels import normalise_key
from cxrprep.train.evaluation.banding import subgroups_of
from cxrprep.train.evaluation.crossfit import cross_fit
from cxrprep.train.evaluation.curves import class_calibration, precision_recall
from cxrprep.train.evaluation.intervals import Json
from cxrprep.train.evaluation.operating import Thresholds, operating_points, recalibration_effect
from cxrprep.train.evaluation.predictions import Predictions
from cxrprep.train.evaluation.subgroups import by_subgroup
from cxrprep.train.evaluation.thresholds import Target
from cxrprep.train.runs.columns import read_column
from cxrprep.train.runs.folder import Run


@dataclass(frozen=True, kw_only=True)
class Questions:
    """The options of ``evaluate`` that add to the metrics."""

    target: Target | None = None
    recalibrate: bool = False
    by: tuple[str, ...] = ()

    @classmethod
    def remembered(cls, asked: Json) -> Self:
        """Undo `Answers.to_json`."""
        target = Target(**asked["target"]) if asked.get("target") else None
        return cls(target=target, recalibrate=asked.get("recalibrate", False), by=tuple(asked.get("by", ())))


class Answers:
    """Answers earlier questions and new ones about each test set of a run. A new target replaces the old."""

    def __init__(self, run: Run, new: Questions, old: Questions, cache: Path | None) -> None:
        self._target, self._recalibrate = new.target or old.target, new.recalibrate or old.recalibrate
        self._subgroups: dict[str, pd.Categorical | None] = {}
        self._notes: list[str] = []
        wanted, required = _by_key([*old.by, *new.by]), _by_key(new.by)
        for key, name in wanted.items():
            try:
                cells, notes = read_column(run, name, cache)
                self._subgroups[str(cells.name)] = subgroups_of(str(cells.name), cells, run.plan.groups)
            except InputError:
                if key in required:
                    raise
                self._subgroups[name] = None
                notes = [
                    f"The column {name} could not be read again, so only those of its subgroups' scores that "
                    f"still hold are shown. For the rest, give evaluate --by {name} with --cache."
                ]
            self._notes += notes

    def to_json(self) -> Json:
        """Return the ``asked`` of the metrics."""
        return asdict(
            Questions(target=self._target, recalibrate=self._recalibrate, by=tuple(self._subgroups))
        )

    def about(self, predictions: Predictions, held_out: Predictions, earlier: Json) -> Json:
        """Return what is added to a test set's summary. Its ``earlier`` one stands in for a column that is gone."""
        # A summary of findings has these curves already.
        answers = {} if predictions.multi_label else {"precision_recall": precision_recall(predictions)}
        answers["class_calibration"], applied = class_calibration(predictions), None
        if self._target or self._recalibrate:
            fit = cross_fit(predictions, held_out)
            if self._target:
                thresholds = Thresholds.choose(fit, self._target)
                answers["thresholds"], applied = operating_points(predictions, thresholds), thresholds.applied
            answers["recalibration"] = recalibration_effect(predictions, fit)
        same_thresholds = earlier.get("thresholds") == answers.get("thresholds")
        kept = earlier.get("subgroups", {}) if same_thresholds else {}
        subgroups = {
            column: kept[column]
            if each is None
            else by_subgroup(predictions, each[predictions.rows], applied)
            for column, each in self._subgroups.items()
            if each is not None or column in kept
        }
        return answers | ({"subgroups": subgroups} if subgroups else {})

    def about_shipped(self, predictions: Predictions, held_out: Predictions) -> Json:
        """Return how what ``predict`` uses fares on an external set, at the thresholds that it would be given."""
        if not self._target:
            return {}
        thresholds = Thresholds.choose(cross_fit(predictions, held_out), self._target)
        return {"thresholds": operating_points(predictions, thresholds)}

    def notes(self, summaries: Mapping[str, Json]) -> list[str]:
        """Return what must be said of the columns, and of the thresholds of each test set by name."""
        return self._notes + [
            f"{name}: {note}" if name else note
            for name, summary in summaries.items()
            for note in summary.get("thresholds", {}).get("notes", ())
        ]


def _by_key(names: Iterable[str]) -> dict[str, str]:
    """Return the first spelling of each column."""
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(normalise_key(name), name)
    return spellings
