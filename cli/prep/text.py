"""Numbers as people read them."""

from collections.abc import Mapping, Sequence

from cxrprep.manifests.wording import counted


def size_text(size: float) -> str:
    """Return bytes such as ``1.4 GB``."""
    from rich.filesize import decimal

    return decimal(int(size))


def label_text(labels: Mapping[str, int], findings: Sequence[str] = ()) -> str:
    """Return the count of each class, and of the findings, which need no class beside them."""
    shown = {} if findings and not any(labels) else labels
    counts = [f"{label or 'unlabelled'} {count:,}" for label, count in shown.items()]
    return ", ".join(counts + [counted(len(findings), "finding")] * bool(findings))
