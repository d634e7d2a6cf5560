"""From the labels that an adapter found to classes and findings, as the user's label map has them."""

from collections import defaultdict
from collections.abc import Collection, Mapping

import pandas as pd

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.findings import State, as_columns, finding_states
from cxrprep.manifests.labels import canonical_label, false_classes
from cxrprep.manifests.readings import SEPARATOR, either, named_states
from cxrprep.manifests.tables import map_text
from cxrprep.manifests.vocabulary import canonical_finding, finding_column
from cxrprep.pipeline.scan.options import ScanOptions


def with_final_labels(manifest: pd.DataFrame, options: ScanOptions, notes: list[str]) -> pd.DataFrame:
    """Return the manifest with the label map applied, and with findings in place of labels if any joins several."""
    pairs = {canonical_label(found): canonical_label(meant) for found, meant in options.label_map}
    present = set(manifest["label"].unique())
    joined = {label for label in present if SEPARATOR in label}
    are_findings = bool(joined - pairs.keys())
    classes = {found: pairs[found] for found in pairs.keys() & (joined if are_findings else present)}
    if classes:
        manifest = manifest.assign(label=map_text(manifest["label"], lambda label: classes.get(label, label)))
    if are_findings:
        manifest = _labels_as_findings(manifest)
    if others := {found: meant for found, meant in pairs.items() if found not in classes}:
        manifest = _renamed_findings(manifest, others, () if are_findings else present)
    return manifest.assign(label=_checked_labels(manifest, set(pairs.values()), options, notes))


def _with_states(manifest: pd.DataFrame, old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([manifest.drop(columns=list(map(finding_column, old.columns))), as_columns(new)], axis=1)


def _labels_as_findings(manifest: pd.DataFrame) -> pd.DataFrame:
    """Move the labels into the findings' columns. Where a finding's own column states it, that holds."""
    own, named = finding_states(manifest), named_states(manifest["label"], "The column of labels")
    if taken := [name for name in named.columns if name not in own and finding_column(name) in manifest]:
        raise InputError(f"The column {taken[0]} is kept, and the labels name such a finding. Rename it.")
    first, second = own.align(named, axis=1, fill_value=State.UNSTATED)
    states = first.mask(first == State.UNSTATED, second).astype("int8")
    return _with_states(manifest.assign(label=""), own, states)


def _renamed_findings(
    manifest: pd.DataFrame, pairs: Mapping[str, str], labels: Collection[str]
) -> pd.DataFrame:
    states = finding_states(manifest)
    if absent := sorted(found for found in pairs if canonical_finding(found) not in states):
        known = ", ".join([*sorted(filter(None, labels)), *states.columns])
        raise InputError(f"--label-map names {absent[0]!r}, but the labels are: {known:.300}.")
    names = {canonical_finding(found): canonical_finding(meant) for found, meant in pairs.items()}
    kinds = defaultdict(list)
    for name in states.columns:
        kinds[names.get(name, name)].append(name)
    kinds.pop("", None)
    return _with_states(manifest, states, either(states, kinds))


def _checked_labels(
    manifest: pd.DataFrame, named: Collection[str], options: ScanOptions, notes: list[str]
) -> pd.Series:
    """Return the labels if all are classes. If not, refuse them, or drop them where none are wanted."""
    labels = manifest["label"]
    causes = false_classes(labels.unique(), named)
    if not causes:
        return labels
    first = labels.isin(causes).idxmax()
    problem = f"The label {labels[first]!r} of {manifest['path'][first]} {causes[labels[first]]}."
    if not options.unlabelled:
        raise InputError(
            f"{problem} Give such labels a class with --label-map, choose another column with --label-column, "
            "or go without labels with --unlabelled."
        )
    notes.append(f"{problem} No label was kept.")
    return pd.Series("", index=labels.index, dtype=str)
