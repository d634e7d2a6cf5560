"""Trains what is missing of a preset, and sets the results beside the published ones."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cxrprep.train.presets.preset import Preset
from cxrprep.train.presets.results import Results, gather
from cxrprep.train.runs.planning import prepare
from cxrprep.train.runs.training import Watcher, default_folder
from cxrprep.train.runs.workflow import carry_out, start


def run_preset(
    preset: Preset,
    given: Mapping[str, Any],
    cache: Path,
    out: Path,
    *,
    only: Sequence[str] = (),
    device: str = "auto",
    fold: int | None = None,
    watcher: Watcher | None = None,
) -> Results | None:
    """Give each row a run folder in ``out``. Once all are finished, write the tables there and return them."""
    place, watcher = start(device, watcher)
    # Every row is planned first, so that a missing feature is found now and not hours from now.
    waiting = {name: prepare(config, cache, place) for name, config in preset.configs(given, only).items()}
    runs, count = {}, len(waiting)
    for number, name in enumerate(list(waiting), 1):
        watcher.say(f"\n{name} ({number} of {count})")
        folder = default_folder(waiting[name].plan, out, re.sub(r"\W+", "-", name.lower()).strip("-"))
        if run := carry_out(waiting.pop(name), folder, place, fold, watcher):  # Popping frees the device.
            runs[name] = run
    if not runs or any(run.waiting() for run in runs.values()):
        watcher.say("The tables come when every fold is trained.")
        return None
    results = gather(preset, given, runs)
    results.write(out)
    watcher.say(f"\nTables: {out}/tables.md, .csv and .tex")
    return results
