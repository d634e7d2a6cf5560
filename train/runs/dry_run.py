"""Writes the folds that a run would have, for another program to train on. Needs neither a model nor torch."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrprep.cache import ownership
from cxrprep.cache.layout import cache_path
from cxrprep.cache.outputs import RUN
from cxrprep.manifests.arguments import PathLike
from cxrprep.manifests.columns import DATASET, FRAME, MEMBER
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.tables import write_csv
from cxrprep.train.audit.patients import patients_of
from cxrprep.train.runs.choice import choose_dataset, open_for_run
from cxrprep.train.runs.claiming import ROLE_NAMES, short_name
from cxrprep.train.runs.config import Config
from cxrprep.train.runs.exclusions import left_out_notes
from cxrprep.train.runs.images import folded_images, select
from cxrprep.train.runs.notes import data_notes
from cxrprep.train.runs.options import resolve_config
from cxrprep.train.runs.plan import TEST
from cxrprep.train.runs.splitting import assign_roles, protocol_groups
from cxrprep.train.runs.targets import target_columns

FOLDS = "folds.csv"


def write_folds(
    config: Config | PathLike | None = None,
    cache: PathLike | None = None,
    out: PathLike | None = None,
    *,
    say: Callable[[str], None] = lambda message: None,
    **options: Any,
) -> Path:
    """Write ``folds.csv`` and train nothing, as ``cxrtrain run --dry-run`` does.

    The test parts are those of any run with the same data and options, whatever its model.

    Parameters
    ----------
    config : Config or path-like, optional
        The data and the splits, or a TOML file of them. The model is not looked at.
    cache : path-like, optional
        The cache, or a pack. By default ``$CXRPREP_CACHE``, else ``cxr-cache``.
    out : path-like, optional
        The folder, which a run may later use. The default is ``runs/DATASET-folds-HASH``.
    say : callable
        Is told what was left out, and what else is known of the data.
    **options
        Those of ``cxrtrain run``, as `train` takes them.

    Returns
    -------
    Path
        The table. It has a line for each image and repeat, with the ``fold`` that tests it and its part in each.

    Raises
    ------
    InputError
        If the data cannot fill the folds, or ``out`` holds something else.

    Examples
    --------
    >>> write_folds(dataset="demo", folds=2, out="runs/folds").name
    'folds.csv'
    """
    config, cache = resolve_config(config, options), cache_path(cache)
    if config.permute_labels:
        raise InputError("A dry run lists the true labels, so it cannot take --permute-labels.")
    if out:
        ownership.require_free(Path(out), RUN)
    config = config if config.datasets else replace(config, datasets=(choose_dataset(cache)[0],))
    whole = open_for_run(cache, config, *config.datasets)
    config, selection = select(config, whole)
    patients, copies = patients_of(whole)
    folded = folded_images(config, whole, selection, patients)
    groups = protocol_groups(config.protocol, folded.table, patients.groups[folded.rows])
    roles, notes = assign_roles(
        config, folded, groups, validation=False, pretrained=np.zeros(len(groups), bool)
    )
    notes += [
        f"The data's own test part, {name}, is not listed. To pool it, give --pool-test."
        for name in selection.test_parts
    ]
    notes = [*selection.notes, *data_notes(config, [whole], folded.data, patients, copies), *notes]
    for note in notes + left_out_notes(whole.name, folded.left_out):
        say(note)

    table = _folds_table(config, folded.table, roles)
    key = f"{int(pd.util.hash_pandas_object(table).sum()) % 16**8:08x}"
    folder = Path(out or Path("runs", f"{short_name(config)}-folds-{key}"))
    ownership.claim(folder, RUN)
    with ownership.writing(folder, RUN, FOLDS) as partial:
        write_csv(table, partial)
    return folder / FOLDS


def _folds_table(config: Config, images: pd.DataFrame, roles: NDArray[np.uint8]) -> pd.DataFrame:
    """Return a line for each time that an image is tested, or in a repeat that never tests it, one with no fold."""
    names = ("id", DATASET, "path", MEMBER, FRAME, "label", *target_columns(config), "patient_id", "group")
    images, tables = images[[name for name in names if name in images]], []
    for repeat, parts in enumerate(roles):
        tested = parts.T == TEST
        rows, folds = np.nonzero(np.column_stack([tested, ~tested.any(axis=1)]))
        tables.append(
            images.take(rows).assign(
                **{f"fold{fold}": ROLE_NAMES[role[rows]] for fold, role in enumerate(parts)},
                run=repeat,
                fold=np.where(folds < len(parts), folds.astype(str), ""),
            )
        )
    return pd.concat(tables, ignore_index=True)
