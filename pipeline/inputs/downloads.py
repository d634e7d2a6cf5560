"""What ``cxrprep download`` leaves in a root until the whole dataset is there, and what a scan makes of it."""

import shlex
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import pandas as pd

from cxrprep.cache.files import read_json_gz, write_json_gz
from cxrprep.manifests.errors import InputError
from cxrprep.pipeline.scan.files import existing_paths
from cxrprep.pipeline.scan.result import ScanResult

FOLDER = ".cxrprep-download"
"""Holds a folder for each download, with its state and the files on their way. Scans pass over hidden names."""
STATE = "state.json.gz"


@dataclass(frozen=True, kw_only=True)
class State:
    """A download that is not whole."""

    source: str
    trial: tuple[int, int] | None = None
    """How many files a finished trial has, and of how many."""


def record(folder: Path, state: State) -> None:
    """Replace a download's state."""
    write_json_gz(folder / STATE, asdict(state))


def command(words: str, source: str, root: object = None) -> str:
    """Return a command that can be pasted into a shell."""
    return f"cxrprep {words} {source}" + (f" --root {shlex.quote(str(root))}" if root else "")


def trial_notes(root: Path) -> list[str]:
    """Return a note for each trial download in a root, and refuse one whose download is unfinished."""
    notes = []
    for path in sorted((root / FOLDER).glob(f"*/{STATE}")):
        state = State(**read_json_gz(path))
        finish = command("download", state.source, root)
        if state.trial is None:
            raise InputError(
                f"The download in {root} is unfinished. Finish it with: {finish}\n"
                f"To use only the files that have arrived, which are whole, delete {path.parent}"
            )
        notes.append(
            f"This is a trial download: {state.trial[0]:,} of {state.trial[1]:,} files. For all: {finish}"
        )
    return notes


def only_fetched(found: ScanResult, root: Path, notes: list[str]) -> ScanResult:
    """Leave out the images that a trial's tables list but that it did not fetch."""
    if not notes or not len(found.rows):
        return found
    rows = pd.DataFrame(found.rows)
    here = rows["path"].isin(existing_paths(root, rows["path"]))
    absent = [(path, "not in the trial download") for path in rows["path"][~here]]
    kept = rows[here].reset_index(drop=True)
    return replace(found, rows=kept, left_out=found.left_out + absent, notes=found.notes + notes)
