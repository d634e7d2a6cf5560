"""From an adapter's name and a root to a dataset's manifest."""

import functools
import os
import pkgutil
import textwrap
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from cxrprep.cache import layout
from cxrprep.manifests import user_code
from cxrprep.manifests.arguments import PathLike
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.settings import suggest
from cxrprep.manifests.user_code import Code
from cxrprep.manifests.wording import counted
from cxrprep.pipeline.inputs import downloads
from cxrprep.pipeline.inputs.keywords import refuse_others, take_scan_options
from cxrprep.pipeline.scan.manifest import Scan, finish_scan
from cxrprep.pipeline.scan.options import USER_OPTIONS, ScanOptions
from cxrprep.pipeline.sources import ALIASES, SOURCES, Adapter, described, user


def scan(
    source: Code,
    root: PathLike | None = None,
    *,
    cache: PathLike | None = None,
    progress: Callable[[int, int], None] | None = None,
    **options: Any,
) -> Scan:
    """List a dataset's images without building anything, as ``cxrprep scan`` does.

    Parameters
    ----------
    source : str or callable
        A public dataset, ``folder``, ``table``, or your own function, itself or as ``FILE.py:NAME``.
    root : str or path, optional
        Where the images are. By default ``$CXRPREP_DATA/<source>``, else ``data/<source>``; for a table, its folder.
    cache : str or path, optional
        If it exists, headers and archives that were read are remembered there.
    progress : callable, optional
        Told how many files have been opened, and of how many.
    **options
        The command's other options, such as ``manifest="list.csv"`` or ``label_map={"0": "normal"}``.

    Returns
    -------
    Scan
        Its ``manifest`` and ``left_out`` are tables, and its ``notes`` say what was chosen.

    Raises
    ------
    InputError
        If the root holds no such dataset, or an option or table cannot be used.

    Examples
    --------
    >>> len(scan("folder", "data/demo").manifest)
    180
    """
    chosen = take_scan_options(options)
    refuse_others(options, USER_OPTIONS)
    memo = layout.memo_folder(layout.cache_path(cache), "scans")
    return scan_source(source, Path(root) if root else None, replace(chosen, memo=memo, progress=progress))


def default_name(source: Code) -> str:
    """Return the name of a dataset that is given none."""
    if not isinstance(source, str) or user_code.is_reference(source):
        return user.dataset_name(source)
    return ALIASES.get(source.lower(), source.lower())


def scan_source(source: Code, root: Path | None = None, options: ScanOptions | None = None) -> Scan:
    """Find a dataset's images.

    Parameters
    ----------
    source : str or callable
        The adapter, as ``--source`` names it, or the user's function.
    root : Path, optional
        Where the images are. By default ``$CXRPREP_DATA/<source>``, else ``data/<source>``; for a table, its folder.
    options : ScanOptions, optional
        Tables, masks, overrides and whatever else decides which images there are.

    Returns
    -------
    Scan
        The manifest, what was left out and why, and notes for the user.

    Raises
    ------
    InputError
        If the root holds no such dataset, or a table cannot be used.
    """
    options = options or ScanOptions()
    name = default_name(source)
    if not isinstance(source, str) or user_code.is_reference(source):
        function = user_code.load(source) if isinstance(source, str) else source
        adapter = Adapter(tree=f"the images that {user_code.name_of(source)} lists")
        find, kind = functools.partial(user.scan, function), "table"
    elif name in SOURCES:
        adapter, kind = SOURCES[name], name
        find = (
            pkgutil.resolve_name(adapter.function)
            if adapter.function
            else functools.partial(described.scan, name)
        )
    else:
        raise InputError(
            f"There is no source {source!r}. {suggest(name, SOURCES)} Name your own as FILE.py:NAME."
        )
    fetch = downloads.command("download", name, root)
    root = find_root(name, root, options.manifest)
    if not root.is_dir() and not adapter.makes_root:
        problem = f"{root} is not a folder." if root.exists() else f"There is no folder {root}."
        raise _wrong_root(adapter, problem, fetch)
    trials = downloads.trial_notes(root)
    found = downloads.only_fetched(find(root, options), root, trials)
    if not len(found.rows):
        problem = f"No {name} images were found in {root}."
        if left_out := found.left_out:
            problem += f" Left out {counted(len(left_out), 'path')}, such as {': '.join(left_out[0])}."
        raise _wrong_root(adapter, problem, fetch)
    return finish_scan(kind, root, found, options)


def find_root(name: str, given: PathLike | None = None, manifest: Path | None = None) -> Path:
    """Return the absolute path of a source's folder, which need not exist."""
    return Path(os.path.abspath(Path(given or _default_root(name, manifest)).expanduser()))


def _default_root(name: str, manifest: Path | None) -> Path:
    if name == "table":
        return manifest.parent if manifest else Path()
    data = Path(os.environ.get("CXRPREP_DATA") or "data")
    folders = [data / name, *(data / alias for alias, meant in ALIASES.items() if meant == name)]
    return next((folder for folder in folders if folder.is_dir()), folders[0])


def _wrong_root(adapter: Adapter, problem: str, fetch: str) -> InputError:
    lines = [problem, "Give --root the folder that holds:", textwrap.indent(adapter.tree, "    ")]
    if adapter.download:
        lines += [f"Download it from {adapter.download}", f"Start with: {fetch}"]
    return InputError("\n".join(lines))
