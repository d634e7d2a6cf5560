"""What a build would do, and what it would cost, without writing anything."""

import dataclasses
import itertools
import math
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cxrprep.manifests.ids import count_patients
from cxrprep.manifests.vocabulary import findings_among
from cxrprep.pipeline.build.job import Job
from cxrprep.pipeline.build.plan import BuildPlan, batches, make_plan
from cxrprep.pipeline.inputs.containers import payloads
from cxrprep.pipeline.inputs.from_files import extract_payload
from cxrprep.pipeline.inputs.items import Item, by_path

_SAMPLES = 8
_SAMPLE_SECONDS = 3.0
_FRAMES_TIMED = 3


@dataclass(frozen=True, kw_only=True)
class Preview:
    """The result of ``--dry-run``."""

    dataset: str
    root: str
    images: int
    patients: int
    labels: Mapping[str, int]
    findings: Sequence[str]
    left_out: Mapping[str, Sequence[str]]
    """The paths that each reason keeps out."""
    notes: Sequence[str]
    missing: Sequence[str]
    """Files that the manifest names and the disk lacks."""
    to_read: int
    """Images that are new, changed or moved. Those that have only moved will not be computed again."""
    workers: int
    seconds: float | None
    """Estimated from a few of those images; None if none of them could be read."""
    bytes: int
    free_bytes: int


def preview(job: Job) -> Preview:
    """Scan the source, compare it with the cache, and time a few images in memory."""
    plan = make_plan(job, remember=False)
    unfinished = plan.unfinished()
    present = [plan.items[row] for row in unfinished if plan.items[row].states[0]]
    left_out: dict[str, list[str]] = {reason: [] for reason in plan.reasons()}
    for path, reason in plan.left_out:
        left_out[reason].append(path)
    missing = (
        path for item in plan.items for path, state in zip(item.files, item.states, strict=True) if not state
    )
    size = 0
    for store in plan.stores:
        cached = store.entries()
        identities = (outcome.identity for row, outcome in unfinished.items() if plan.items[row].states[0])
        size += store.recipe.row_bytes * sum(
            entry not in cached for entry in store.recipe.entries(identities)
        )
    workers = job.processes() * (job.queue.jobs if job.queue else 1)
    each = _seconds_an_image(plan, present) if present else 0.0
    tasks = len(list(batches(present, workers)))
    cache = job.cache.absolute()
    return Preview(
        dataset=plan.records.name,
        root=str(plan.root),
        images=len(plan.items),
        patients=count_patients(plan.columns["source"], plan.columns["patient_id"]),
        labels=plan.labels(),
        findings=findings_among(plan.columns),
        left_out=left_out,
        notes=plan.notes,
        missing=list(dict.fromkeys(missing)),
        to_read=len(present),
        workers=workers,
        seconds=None if each is None else each * len(present) / min(workers, max(1, tasks)),
        bytes=size,
        free_bytes=shutil.disk_usage(next(path for path in (cache, *cache.parents) if path.exists())).free,
    )


def _seconds_an_image(plan: BuildPlan, items: Sequence[Item]) -> float | None:
    """Time files from all through the dataset. Each is run twice, so that compiling and planning do not count."""
    extractors = [dataclasses.replace(extractor, hide_lungs="none") for extractor in plan.extractors]
    files = by_path(items)
    times: list[float] = []
    for rows in files[:: math.ceil(len(files) / _SAMPLES)]:
        started = time.perf_counter()
        payload = next(payloads(str(plan.root), rows))
        reading = time.perf_counter() - started
        if next(extract_payload(plan.root, payload, extractors)).error is None:
            started = time.perf_counter()
            count = len(
                list(itertools.islice(extract_payload(plan.root, payload, extractors), _FRAMES_TIMED))
            )
            times.append((time.perf_counter() - started) / count + reading / len(payload.items))
        if sum(times) > _SAMPLE_SECONDS:
            break
    return sum(times) / len(times) if times else None
