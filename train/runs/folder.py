"""A run's folder. Jobs share it without locks: each file appears whole, and each fold has its own folder."""

import json
import os
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cxrprep.cache.commands import command
from cxrprep.cache.files import atomic_write, read_json_gz
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.settings import require_whole
from cxrprep.train.runs.added import ADDED_SCORES, AddedTest, read_added
from cxrprep.train.runs.config import IMPORTED, require_format
from cxrprep.train.runs.own_models import Code, require_same_code
from cxrprep.train.runs.plan import FINAL, Member, Plan
from cxrprep.train.runs.writing import PLAN, write_json

CONFIG, PREDICTIONS, METRICS, REPORT = "config.toml", "predictions.csv", "metrics.json", "report.html"
SCORES, TRAINING = "scores.npz", "training.json"
"""In a member's folder. The scores are written last, so they mark it as finished."""
UNKNOWN = -1
"""Stands for a shortcut's guesses on a test set for which it has none."""


@dataclass(frozen=True, repr=False)
class Run:
    """A plan, and what has been trained of it. What one fold trained is a *member* of the run.

    Attributes
    ----------
    path : Path
        The run's folder.
    plan : Plan
        Its ``config``, ``classes``, ``images`` and splits, fixed before training, and then the sets in ``added``.
    added : tuple of AddedTest
        The test sets that ``cxrtrain test`` added, and that every trained member has scored.
    code : str or callable or None
        The user's own model, if they have named it again. Nothing in the folder can set it.

    Examples
    --------
    >>> run = Run.open("runs/demo")
    >>> run.members()
    [Member(repeat=0, fold=0), Member(repeat=0, fold=1)]
    >>> run.waiting()
    []
    """

    path: Path
    plan: Plan
    added: tuple[AddedTest, ...] = ()
    code: Code | None = None

    def __repr__(self) -> str:
        config, members = self.plan.config, self.plan.members
        facts = [
            f"{config.title} on {' + '.join(config.datasets)}",
            f"{sum(map(self.finished, members))} of {len(members)} folds trained",
            *["a final model"] * self.finished(FINAL),
            *[f"tested on {', '.join(self.plan.external)}"] * bool(self.plan.external),
        ]
        return f"<Run {self.path}: {', '.join(facts)}>"

    @classmethod
    def open(cls, path: str | os.PathLike[str], model: Code | None = None) -> Self:
        """Open a run, finished or not. The cache is not needed.

        Parameters
        ----------
        path : path-like
            The folder that ``cxrtrain run`` printed.
        model : str or callable, optional
            For a run of the user's own model, that code again. Only what loads the weights needs it.

        Returns
        -------
        Run
            The run in that folder.

        Raises
        ------
        InputError
            If the folder holds no run, or one of another format, or ``model`` is not what it was trained with.
        """
        path = Path(path)
        if not (path / PLAN).is_file():
            inside = ", ".join(sorted(str(plan.parent.parent) for plan in path.glob(f"*/{PLAN}")))
            hint = f"These are: {inside}." if inside else "Give the folder that `cxrtrain run` printed."
            raise InputError(f"{path} is not a run's folder. {hint}")
        fields = read_json_gz(path / PLAN)
        require_format(fields["format"], path)
        run = cls(path, Plan.from_json(fields), code=model)
        if model is not None:
            require_same_code(run.plan.config.name, model)
        if run.finished(FINAL):  # It may have been asked for after the plan was written.
            run = replace(run, plan=replace(run.plan, config=replace(run.plan.config, final=True)))
        for test in read_added(path):
            if all(run.has_scored(member, test) for member in run.trained()):
                run = replace(run, plan=test.extend(run.plan), added=(*run.added, test))
            else:
                again = command("cxrtrain test", {"dataset": test.name}, [path])
                note = f"The test on {test.name} is not shown, as a model was trained after it. Repeat it: {again}"
                run = replace(run, plan=replace(run.plan, notes=(*run.plan.notes, note)))
        return run

    def members(self, fold: int | None = None) -> list[Member]:
        """List the members, trained or not.

        Parameters
        ----------
        fold : int, optional
            Only this fold of each repeat, from 0.

        Returns
        -------
        list of Member
            Each one's ``(repeat, fold)``.

        Raises
        ------
        InputError
            If there is no such fold.
        """
        if fold is not None:
            require_whole("--fold", fold, 0, self.plan.roles.shape[1] - 1)
        return [member for member in self.plan.members if fold in (None, member.fold)]

    def trained(self) -> list[Member]:
        """List what has been trained.

        Returns
        -------
        list of Member
            The finished members, then the final model if it is finished.
        """
        return list(filter(self.finished, [*self.plan.members, FINAL]))

    def folder(self, member: Member) -> Path:
        """Say where a member's checkpoints, weights and scores are.

        Parameters
        ----------
        member : tuple of int
            The repeat and the fold, from 0.

        Returns
        -------
        Path
            A folder inside the run's.
        """
        repeat, fold = member
        return self.path / ("run-final" if member == FINAL else f"run-{repeat}/fold-{fold}")

    def finished(self, member: Member) -> bool:
        """Tell whether a member is done.

        Parameters
        ----------
        member : tuple of int
            The repeat and the fold, from 0.

        Returns
        -------
        bool
            True once it is trained and scored.
        """
        return (self.folder(member) / SCORES).exists()

    def waiting(self) -> list[int]:
        """List the folds that are still to train.

        Returns
        -------
        list of int
            Those that are unfinished in any repeat.
        """
        return sorted({member.fold for member in self.plan.members if not self.finished(member)})

    def require_finished(self, fold: int | None = None) -> None:
        """Check that every fold is trained.

        Parameters
        ----------
        fold : int, optional
            Only this fold of each repeat, from 0.

        Raises
        ------
        InputError
            If one is not. The message has the command that finishes the run.
        """
        if waiting := [each for each in self.waiting() if fold in (None, each)]:
            raise self._unfinished(f"fold {', '.join(map(str, waiting))}")

    def shipped(self, fold: int | None = None) -> list[Member]:
        """List the models whose mean is a prediction.

        Parameters
        ----------
        fold : int, optional
            Only this fold of each repeat, from 0.

        Returns
        -------
        list of Member
            The final model alone, if there is one and no fold is named. Otherwise the `members`.

        Raises
        ------
        InputError
            If they are not all trained.
        """
        members = self.members(fold)
        self.require_finished(fold)
        if fold is None and self.finished(FINAL):
            return [FINAL]
        if fold is None and self.plan.config.final:
            raise self._unfinished(self.plan.name(FINAL))
        return members

    def _unfinished(self, what: str) -> InputError:
        options = {"config": self.path / CONFIG, "cache": self.plan.cache, "out": self.path}
        again = (
            "the same `cxrtrain score` command"
            if self.plan.config.model == IMPORTED
            else command("cxrtrain run", options)
        )
        return InputError(f"{self.path} is unfinished: {what} is still to train.\nFinish it with: {again}")

    def finish(self, member: Member, training: Mapping[str, Any], scores: Mapping[str, Any]) -> None:
        """Record a member's results, which marks it as finished.

        Parameters
        ----------
        member : tuple of int
            The repeat and the fold, from 0.
        training, scores : mapping
            What the methods of these names will return.
        """
        write_json(self.folder(member) / TRAINING, training)
        for earlier in self.folder(member).glob(
            ADDED_SCORES.format(key="*")
        ):  # Of weights that are replaced.
            earlier.unlink(missing_ok=True)
        _write_scores(self.folder(member) / SCORES, scores)
        self.forget_metrics()

    def has_scored(self, member: Member, test: AddedTest) -> bool:
        """Tell whether a member's answers on an added test set are recorded.

        Parameters
        ----------
        member : tuple of int
            The repeat and the fold, from 0.
        test : AddedTest
            The set.

        Returns
        -------
        bool
        """
        return self._added_scores(member, test).exists()

    def add_scores(self, member: Member, test: AddedTest, scores: Mapping[str, Any]) -> None:
        """Record a member's answers on an added test set.

        Parameters
        ----------
        member : tuple of int
            The repeat and the fold, from 0.
        test : AddedTest
            The set.
        scores : mapping
            What the method of this name will return for its images.
        """
        _write_scores(self._added_scores(member, test), scores)

    def _added_scores(self, member: Member, test: AddedTest) -> Path:
        return self.folder(member) / ADDED_SCORES.format(key=test.key)

    def forget_metrics(self) -> None:
        """Delete ``metrics.json``, which new scores have outdated. Whoever needs it next writes it again."""
        (self.path / METRICS).unlink(missing_ok=True)

    def training(self, member: Member) -> dict[str, Any]:
        """Read how a finished member was trained.

        Parameters
        ----------
        member : tuple of int
            The repeat and the fold, from 0.

        Returns
        -------
        dict
            Its ``model``, ``device``, ``versions``, ``seconds`` and ``history``.
        """
        return json.loads((self.folder(member) / TRAINING).read_bytes())

    def scores(self, member: Member) -> dict[str, NDArray[Any]]:
        """Read a finished member's answers on its test part, then on every external image.

        Parameters
        ----------
        member : tuple of int
            The repeat and the fold, from 0.

        Returns
        -------
        dict of str to ndarray
            The ``scores`` (images, classes), and the class that each shortcut guesses under its name, or -1.
            Under ``outside`` are the scores from outside the lungs.

        Raises
        ------
        InputError
            If the file is damaged.
        """
        parts = [_read_scores(self.folder(member) / SCORES, "run")]
        parts += [_read_scores(self._added_scores(member, test), "test") for test in self.added]
        shapes = {name: values.shape[1:] for part in parts for name, values in part.items()}
        return {
            name: np.concatenate(
                [part.get(name, np.full((len(part["scores"]), *shape), UNKNOWN)) for part in parts]
            )
            for name, shape in shapes.items()
        }


def reopened(run: Run | str | os.PathLike[str], model: Code | None = None) -> Run:
    """Open a run as it is now, with the user's code that is given here or that it was first opened with."""
    if not isinstance(run, Run):
        return Run.open(run, model)
    return Run.open(run.path, model) if model is not None else replace(Run.open(run.path), code=run.code)


def _write_scores(path: Path, scores: Mapping[str, Any]) -> None:
    with atomic_write(path) as partial, partial.open("wb") as file:
        np.savez(file, **scores)


def _read_scores(path: Path, maker: str) -> dict[str, NDArray[Any]]:
    try:
        with path.open("rb") as file:
            return dict(np.load(file))
    except (zipfile.BadZipFile, ValueError, EOFError) as error:
        raise InputError(f"{path} is damaged. Delete it, and run `cxrtrain {maker}` again.") from error
