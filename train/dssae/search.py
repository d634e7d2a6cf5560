"""Choosing a fold's settings on its own training images."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from cxrprep.train.dssae.settings import DssaeSettings
from cxrprep.train.learner import History, Step


def search(
    settings: DssaeSettings, judge: Callable[[DssaeSettings], float], progress: Callable[[Step], None]
) -> tuple[dict[str, Any], History]:
    """Try each alternative in turn, keeping those that lower the loss, and return the values arrived at.

    One setting changes at a time, so the cost is the sum of the lists' lengths and not their product.
    """
    alternatives = settings.alternatives()
    trials = [{name: value} for name, values in alternatives.items() for value in values]
    trials = [{}, *(trial for trial in trials if replace(settings, **trial) != settings)]
    best, lowest = settings, float("inf")
    history: History = []
    for step, trial in enumerate(trials, start=1):
        candidate = replace(best, **trial)
        loss = judge(candidate)
        if loss < lowest:
            best, lowest = candidate, loss
        tried = " ".join(f"{name}={getattr(candidate, name)}" for name in alternatives)
        history.append({"stage": "search", "step": step, "loss": loss, "settings": tried})
        progress(Step(stage="search", done=step, total=len(trials), loss=lowest))
    return {name: getattr(best, name) for name in alternatives}, history
