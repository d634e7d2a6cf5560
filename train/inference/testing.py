"""Scores a finished run on another dataset, as if that had been one of its test datasets."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from cxrprep.cache import Dataset, Recipe, ownership
from cxrprep.cache.outputs import RUN
from cxrprep.manifests.arguments import PathLike, one_or_many
from cxrprep.manifests.errors import CxrError, InputError
from cxrprep.manifests.wording import counted, one_of
from cxrprep.train.audit.patients import patients_of
from cxrprep.train.inference.ensemble import Ensemble
from cxrprep.train.inference.gathering import gather
from cxrprep.train.inference.loading import LoadedRun
from cxrprep.train.learner import Learner
from cxrprep.train.runs.added import AddedTest, read_added
from cxrprep.train.runs.choice import open_for_run, require_complete
from cxrprep.train.runs.exclusions import hash_file, left_out_notes, totals
from cxrprep.train.runs.external import Seen, external_test_set
from cxrprep.train.runs.folder import Run, reopened
from cxrprep.train.runs.guesses import Guesser
from cxrprep.train.runs.notes import build_notes
from cxrprep.train.runs.own_models import Code
from cxrprep.train.runs.plan import FINAL, HELD_OUT, Plan
from cxrprep.train.runs.targets import target_columns
from cxrprep.train.runs.training import checked_scores
from cxrprep.train.runs.training_data import TrainingData, find_training_data

Say = Callable[[str], None]


def add_test(
    run: Run | PathLike,
    datasets: str | Sequence[str],
    *,
    model: Code | None = None,
    cache: PathLike | None = None,
    training_cache: PathLike | None = None,
    without_training_data: bool = False,
    device: str = "auto",
    say: Say = lambda message: None,
) -> LoadedRun:
    """Score a finished run on other data, as ``cxrtrain test`` does, and write its results again.

    Images of the patients that it was trained on, their copies, and what its starting weights were pre-trained on
    are left out. A dataset that was added before is replaced if it has changed.

    Parameters
    ----------
    run : Run or path-like
        The run, or its folder.
    datasets : str or sequence of str
        Each is an external test set of its own.
    model : str or callable, optional
        For a run of your own model, that function or class again, or its ``file.py:name``.
    cache : path-like, optional
        The cache or pack that holds them. The default is the one that the run was trained from.
    training_cache : path-like, optional
        Where the training data is, if it is neither in ``cache`` nor where it was.
    without_training_data : bool
        Go on even if training images or files of starting weights are gone. Only what the run recorded can then
        be compared, and the results say so.
    device : {"auto", "cpu", "cuda"}
        Where the members run.
    say : callable
        Is told what was left out, and how far scoring has come.

    Returns
    -------
    LoadedRun
        The run, with the new sets in ``plan.external``.

    Raises
    ------
    InputError
        If the run is unfinished, its training data is gone, or no image is left to test on.
    CacheError
        If a dataset lacks a feature that the model reads.

    Examples
    --------
    >>> add_test("runs/demo", "demo")
    Traceback (most recent call last):
    cxrprep.manifests.errors.InputError: Nothing is left to test on. Left out ... their patients were trained on...
    """
    opened = reopened(run, model)
    opened.require_finished()
    learner = Ensemble(opened, device, fold=0).learner
    place = Path(cache or opened.plan.cache)
    caches = [Path(each) for each in (training_cache, place, opened.plan.cache) if each]
    sets = [
        _TestSet(
            opened, learner, open_for_run(place, opened.plan.config, name), caches, without_training_data
        )
        for name in dict.fromkeys(one_or_many(datasets))
    ]
    for each in sets:
        each.score(say)
    return gather(opened.path, sets[0].training.data.cache if sets else None, device, opened.code)


def finish_added_tests(run: Run, learner: Learner, cache: Path, say: Say) -> None:
    """Score the added sets with the members that were trained after them. A set that cannot be had must wait."""
    for test in read_added(run.path):
        if test.name in run.plan.added:
            continue
        caches = [cache, Path(test.cache)]
        for place in caches:
            try:
                data = open_for_run(place, run.plan.config, test.name)
                _TestSet(run, learner, data, caches, test.without_training_data).score(say)
                break
            except CxrError as error:
                problem = error
        else:
            say(f"{test.name} could not be scored again: {problem}")


class _TestSet:
    """The fair images of one dataset. Making it checks everything, and writes nothing."""

    def __init__(
        self, run: Run, learner: Learner, data: Dataset, caches: list[Path], unchecked: bool
    ) -> None:
        self._run, self._learner, plan, name = run, learner, run.plan, data.name
        trained = [plan.recipes[feature] for feature in learner.features]
        self._recipes = {recipe.feature: _built_alike(data, recipe) for recipe in trained}
        require_complete(data, self._recipes)
        self.training = find_training_data(plan, caches, data.take([]))
        weights = [path for path in learner.starting_files() if hash_file(path) in plan.weight_hashes]
        notes = _unknown(self.training, plan, weights, name, caches, allowed=unchecked)
        seen = Seen(
            data=self.training.data,
            patients=patients_of(self.training.data)[0],
            trained=self.training.trained,
            weights=weights,
            classes=plan.classes,
            config=plan.config,
            recorded=self.training.recorded,
        )
        images, patient_notes = external_test_set(seen, name, data)
        self._data = images.data
        notes += [*build_notes([seen.data, data]), *patient_notes, *left_out_notes(name, images.left_out)]
        if list(self._recipes.values()) != trained:
            notes.append(
                f"{name} was built with a later reader than the training images were, so some kinds of file are "
                "read differently. Build and train again if the training images were of those kinds."
            )
        self._test = AddedTest(
            name=name,
            images=images.table.reset_index(drop=True).fillna("").astype(str),
            left_out=totals(images.left_out),
            notes=tuple(notes),
            cache=str(data.cache),
            feature_keys=tuple(recipe.key for recipe in self._recipes.values()),
            without_training_data=unchecked,
        )
        self._planned = name in plan.external and name not in plan.added
        if self._planned and _contents(plan, name) != _contents(self._alone(), name):
            raise InputError(
                f"{run.path} was trained with a test set called {name}, whose images or labels were others. "
                "Build the new data with another --name."
            )
        tables = [run.path / folder / f"{name}.csv" for folder in ("external", "ensemble")]
        ownership.require_replaceable(run.path, RUN, tables)

    def score(self, say: Say) -> None:
        """Score it with each member that has not yet, and then add it to the run."""
        run, test, data = self._run, self._test, self._data
        say(f"Testing on {test.name}: {counted(len(data), 'image')}")
        if self._planned:
            return
        for note in test.notes:
            say(note)
        to_do = [member for member in run.trained() if not run.has_scored(member, test)]
        inputs = {feature: data.array(feature, recipe.key) for feature, recipe in self._recipes.items()}
        folded = self.training.folded
        guess = Guesser(self._alone(), (folded, data)) if to_do and folded is not None else None
        for member in to_do:
            say(f"  {run.plan.name(member).capitalize()}")
            folder, classes = run.folder(member), len(run.plan.classes)
            scores = checked_scores(self._learner.load(folder), inputs, np.arange(len(data)), classes, folder)
            guesses = guess(member) if guess and member != FINAL else {}
            run.add_scores(
                member,
                test,
                {"scores": scores} | {name: each[-len(data) :] for name, each in guesses.items()},
            )
        test.write(run.path)
        run.forget_metrics()

    def _alone(self) -> Plan:
        """Return the run's plan with this as its only test set."""
        plan = self._run.plan
        folded = plan.images[: plan.roles.shape[2]]
        return self._test.extend(
            replace(plan, images=folded, left_out={HELD_OUT: plan.left_out[HELD_OUT]}, added=())
        )


def _contents(plan: Plan, name: str) -> list[list[str]]:
    columns = ["digest", "label", *target_columns(plan.config)]
    return plan.images.loc[plan.images["test_dataset"] == name, columns].to_numpy().tolist()


def _built_alike(data: Dataset, trained: Recipe) -> Recipe:
    """Return the version that the run was trained on, or else one that differs only in a later reader."""
    versions = data.recipes(trained.feature)
    later = [each for each in versions if each.differs_only_in_reader(trained)]
    return later[0] if later and all(each.key != trained.key for each in versions) else trained


def _unknown(
    training: TrainingData, plan: Plan, weights: list[Path], name: str, caches: list[Path], *, allowed: bool
) -> list[str]:
    """Return notes on what cannot be compared with the test set. Unless that is ``allowed``, it is an error."""
    notes, remedies = [], []
    if training.missing:
        notes.append(
            f"{counted(training.missing, 'image')} that the run was trained on could not be found. Their bytes and "
            f"patient ids can be compared, but whether {name} has altered copies of them, or their patients under "
            "other ids, is unknown."
        )
        places = one_of(list(dict.fromkeys(map(str, caches))))
        remedies.append(
            f"They are not in {places}. Build them again, or say where they are with --training-cache."
        )
    if set(plan.weight_hashes) - set(map(hash_file, weights)):
        notes.append(
            f"A file of starting weights has changed or is gone, so whether it was pre-trained on {name} is unknown."
        )
        remedies.append("Put that file back where the run's config.toml names it.")
    if notes and not allowed:
        retry = f"To score {name} all the same, with this said in the results, give --without-training-data."
        raise InputError("\n".join([*notes, *remedies, retry]))
    return notes
