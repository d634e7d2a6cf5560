"""What a scan found, in sentences, so that a wrong class or a stray modality shows before a long build."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from cxrprep.manifests.checks import text_column
from cxrprep.manifests.findings import State, finding_states
from cxrprep.manifests.labels import class_order
from cxrprep.manifests.wording import counted
from cxrprep.pipeline.scan.files import existing_paths, is_document

_MOST_CLASSES = 30
_RADIOGRAPHS = ("CR", "DX", "RG", "DR", "XR", "X-RAY", "XRAY")
_UNSTATED = ("", "OT", "SC")


def describe_scan(
    manifest: pd.DataFrame, left_out: pd.DataFrame, root: Path, modalities: Mapping[str, str]
) -> list[str]:
    """Return sentences on what was left out, the classes and findings, missing files and mixed modalities."""
    states = finding_states(manifest)
    return (
        _left_out(left_out)
        + _classes(manifest)
        + _findings(states)
        + _unlabelled(manifest["path"][(manifest["label"] == "") & ~states.any(axis=1)])
        + _missing(manifest, root)
        + _modalities(manifest, modalities)
    )


def _classes(manifest: pd.DataFrame) -> list[str]:
    """Return a line for each class, with its count and one path."""
    counts = manifest["label"].value_counts()
    examples = manifest.drop_duplicates("label").set_index("label")["path"]
    classes = class_order(counts.index)
    lines = [
        f"Class {name}: {counted(counts[name], 'image')}, such as {examples[name]}."
        for name in classes[:_MOST_CLASSES]
    ]
    if len(classes) > _MOST_CLASSES:
        lines.append(
            f"There are {len(classes):,} classes in all. If folders are not classes, give --unlabelled."
        )
    return lines


def _findings(states: pd.DataFrame) -> list[str]:
    """Return a line for each finding, with the count of each state."""
    lines, order = [], (State.PRESENT, State.ABSENT, State.UNCERTAIN, State.UNSTATED)
    for name in states.columns[:_MOST_CLASSES]:
        counts = states[name].value_counts()
        said = ", ".join(f"{counts[state]:,} {state.name.lower()}" for state in order if state in counts)
        lines.append(f"Finding {name}: {said}.")
    if len(states.columns) > _MOST_CLASSES:
        lines.append(f"There are {len(states.columns):,} findings in all.")
    return lines


def _unlabelled(paths: pd.Series) -> list[str]:
    return [f"Unlabelled: {counted(len(paths), 'image')}, such as {paths.iloc[0]}."] if len(paths) else []


def _missing(manifest: pd.DataFrame, root: Path) -> list[str]:
    """Count the listed files that are not there."""
    paths = manifest["path"].unique().tolist()
    there = existing_paths(root, paths)
    missing = [path for path in paths if path not in there]
    if not missing:
        return []
    return [f"Missing: {counted(len(missing), 'file')}, such as {missing[0]}. A build fails such rows."]


def _modalities(manifest: pd.DataFrame, stated: Mapping[str, str]) -> list[str]:
    """Count the images of each modality if there are several, given what each path's header states."""
    given = text_column(manifest, "modality").tolist()
    if not stated and not any(given):
        return []
    paths = manifest["path"].tolist()
    names = [(stated.get(path) or cell).upper() for path, cell in zip(paths, given, strict=True)]
    kinds = ["X-ray" if name in _RADIOGRAPHS else name for name in names]
    counts = Counter(kind for kind in kinds if kind not in _UNSTATED).most_common()
    if len(counts) < 2:
        return []
    listing = ", ".join(f"{count:,} {kind}" for kind, count in counts)
    return [f"The modalities are mixed: {listing}, such as {paths[kinds.index(counts[-1][0])]}."]


def _left_out(left_out: pd.DataFrame) -> list[str]:
    """Return a line for each reason, with its count and one path. That documents are no images goes unsaid."""
    left_out = left_out.loc[[not is_document(path) for path in left_out["path"].tolist()]]
    counts = left_out["reason"].value_counts(sort=False)
    examples = left_out.drop_duplicates("reason").set_index("reason")["path"]
    return [
        f"Left out {counted(count, 'path')}, such as {examples[str(why)]}: {why}."
        for why, count in counts.items()
    ]
