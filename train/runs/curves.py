"""A fold's training curves as TensorBoard event files, written while it trains, if that package is installed."""

import importlib.util
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from cxrprep.train.learner import History, OnStep, Step

EVENTS = "events.out.tfevents.*"
_FLUSH_SECONDS = 10


class Curves:
    """Records each `Step` as ``STAGE/NAME``, and passes it on to ``progress``."""

    def __init__(self, folder: Path, progress: OnStep, *, writes: bool = True) -> None:
        self._folder, self._progress = folder, progress
        self._writes = writes and importlib.util.find_spec("tensorboard") is not None
        self._writer: Any = None
        self._live: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._writer:
            self._writer.close()

    def __call__(self, step: Step) -> None:
        """Record a step's measures, or else its loss."""
        values = step.measures or ({} if step.loss is None else {"loss": step.loss})
        self._live |= {f"{step.stage}/{name}" for name in values}
        self.add(step.stage, step.done, values)
        self._progress(step)

    def add_history(self, history: History) -> None:
        """Record the curves of a finished training that no step has told of."""
        for point in history:
            stage, step = str(point["stage"]), int(point["step"])
            new = {
                name: x for name, x in point.items() if name != "step" and f"{stage}/{name}" not in self._live
            }
            self.add(stage, step, {name: x for name, x in new.items() if not isinstance(x, str)})

    def add(self, stage: str, step: int, values: Mapping[str, float]) -> None:
        """Record some numbers."""
        for name, value in values.items() if self._writes else ():
            if self._writer is None:
                from torch.utils.tensorboard import SummaryWriter

                self._writer = SummaryWriter(str(self._folder), flush_secs=_FLUSH_SECONDS)
            self._writer.add_scalar(f"{stage}/{name}", value, step)
