"""From a source's name and root to a checked manifest."""

import os
import pkgutil
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cxrprep.manifests.checks import as_manifest
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.labels import canonical_label
from cxrprep.manifests.tables import map_text
from cxrprep.pipeline.sources import ALIASES, SOURCES
from cxrprep.pipeline.sources.masks import with_masks
from cxrprep.pipeline.sources.options import ScanOptions
from cxrprep.pipeline.sources.overrides import OVERRIDES, apply_overrides


@dataclass(frozen=True, kw_only=True)
class Scan:
    """A listed file that is missing or unreadable is in the manifest, so that a build fails it and says so."""

    source: str
    root: Path
    manifest: pd.DataFrame
    left_out: pd.DataFrame
    """The ``path`` and ``reason`` of all that was passed over on purpose."""
    notes: tuple[str, ...] = ()


def scan_source(source: str, root: Path | None = None, options: ScanOptions | None = None) -> Scan:
    """Find a source's images. The root defaults to ``$CXRPREP_DATA/<source>``, else ``data/<source>``.

    A table's root defaults to the folder that the table is in.
    """
    options = options or ScanOptions()
    name = ALIASES.get(source.lower(), source.lower())
    if name not in SOURCES:
        raise InputError(f"There is no source called {source!r}. Choose from: {', '.join(SOURCES)}.")
    root = Path(os.path.abspath(Path(root or _default_root(name, options)).expanduser()))
    if not root.is_dir() and not SOURCES[name].makes_root:
        raise _wrong_root(
            name, f"{root} is not a folder." if root.exists() else f"There is no folder {root}."
        )
    found = pkgutil.resolve_name(SOURCES[name].scanner)(root, options)
    left_out, notes = list(found.left_out), list(found.notes)
    if not len(found.rows):
        example = (
            f" {len(left_out):,} paths were left out, such as {': '.join(left_out[0])}." if left_out else ""
        )
        raise _wrong_root(name, f"No {name} images were found in {root}.{example}")

    manifest = as_manifest(pd.DataFrame(found.rows), name)
    if options.label_map:
        manifest["label"] = _relabel(manifest["label"], options.label_map)
    if options.masks:
        manifest = with_masks(manifest, root, options.masks, notes)
    if (overrides := options.overrides or root / OVERRIDES).is_file() or options.overrides:
        manifest = apply_overrides(manifest, overrides, found.without_sidecar, left_out)
        notes.append(f"Applied the overrides in {overrides}.")
    if options.masks or overrides.is_file():
        manifest = as_manifest(manifest, name)
    passed_over = pd.DataFrame(left_out, columns=["path", "reason"], dtype=str)
    return Scan(source=name, root=root, manifest=manifest, left_out=passed_over, notes=tuple(notes))


def _default_root(name: str, options: ScanOptions) -> Path:
    if name == "table":
        return options.manifest.parent if options.manifest else Path()
    data = Path(os.environ.get("CXRPREP_DATA") or "data")
    folders = [data / name, *(data / alias for alias, meant in ALIASES.items() if meant == name)]
    return next((folder for folder in folders if folder.is_dir()), folders[0])


def _wrong_root(name: str, problem: str) -> InputError:
    source = SOURCES[name]
    lines = [problem, "Give --root the folder that holds:", textwrap.indent(source.tree, "    ")]
    return InputError(
        "\n".join([*lines, f"Download it from {source.download}"] if source.download else lines)
    )


def _relabel(labels: pd.Series, pairs: tuple[tuple[str, str], ...]) -> pd.Series:
    meanings = {canonical_label(found): canonical_label(meant) for found, meant in pairs}
    present = set(labels.unique())
    if absent := sorted(meanings.keys() - present):
        raise InputError(
            f"--label-map names {absent[0]!r}, but the labels are: {', '.join(sorted(present)):.300}."
        )
    return map_text(labels, lambda label: meanings.get(label, label))
