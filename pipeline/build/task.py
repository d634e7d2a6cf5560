"""What a worker does: read some rows' bytes, and compute whatever the cache lacks for them."""

import contextlib
import os
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import xxhash

from cxrprep.cache.records import Outcome
from cxrprep.manifests.errors import CxrError, UnreadableImageError
from cxrprep.pipeline.build import crash_markers
from cxrprep.pipeline.build.output import CacheWriter
from cxrprep.pipeline.extract import Extractor, reason_for
from cxrprep.pipeline.inputs.containers import Payload, payloads, read_file
from cxrprep.pipeline.inputs.decoding import compute_next, decode_rows
from cxrprep.pipeline.inputs.items import Item, by_path, original_digest
from cxrprep.pipeline.readers.decode import decode
from cxrprep.pipeline.readers.options import FrameRequest, ReadSettings
from cxrprep.pipeline.scan.files import stat_file

if TYPE_CHECKING:
    from cxrprep.pipeline.readers.picture import Picture

Masks = list[bytes] | UnreadableImageError
"""The files of an image's lung mask, or why one cannot be read, which matters only if it is needed."""

_REPORT_SECONDS = 0.5
_NANOSECONDS = 10**9
_COARSEST_CLOCK_SECONDS = 2
"""FAT keeps a file's times in steps of this size."""
_CRASHED = "reading it crashed the worker twice (a decoder's fault, or too little memory)"


@dataclass(frozen=True, kw_only=True)
class Task:
    """One batch of rows. It holds paths and settings only: pixels never leave the worker."""

    root: str
    cache: Path
    dataset: str
    extractors: Sequence[Extractor]
    items: Sequence[Item]
    keep_running_file: Path
    """A file that the build removes when it wants its workers to publish what they have and stop."""
    number: int

    @property
    def marker_prefix(self) -> Path:
        """What the paths of this task's crash markers begin with."""
        return self.keep_running_file.with_name(f"{self.keep_running_file.name}-{self.number}")


class _StopError(Exception):
    """The build has asked its workers to stop."""


def run_task(task: Task, report: Callable[[int], None]) -> list[str]:
    """Do one task, and return the reader's flags for each image that was computed.

    ``report`` is told of rows as they are dealt with.
    """
    if not task.keep_running_file.exists():
        return []
    output = CacheWriter(
        task.cache, task.dataset, [each.recipe() for each in task.extractors], str(task.keep_running_file)
    )
    try:
        with crash_markers.open_marker(task.marker_prefix) as mark:
            worker = _Worker(task, output, mark, report)
            with contextlib.suppress(_StopError):
                for items in by_path(task.items):
                    worker.process_file(items)
        output.publish()
    except ImportError as error:
        output.publish()
        raise CxrError(
            f"The installation on {platform.node()} is at fault, not an image ({reason_for(error)}). "
            "Mend it and run the same command again: what was finished is kept."
        ) from error
    finally:
        output.discard()
    report(worker.unreported)
    return worker.computed


def _wait_for_timestamps(items: Sequence[Item]) -> None:
    """On a file system that keeps whole seconds, a file written just now could change again unnoticed."""
    for item in items:
        for _, _, changed in filter(None, item.states):
            age = time.time() - changed / _NANOSECONDS
            if changed % _NANOSECONDS == 0 and 0 <= age < _COARSEST_CLOCK_SECONDS:
                time.sleep(_COARSEST_CLOCK_SECONDS - age)


def _lungs(item: Item, masks: Masks) -> Iterator["Picture"]:
    """Decode an image's lung masks, turned as the image is."""
    if isinstance(masks, UnreadableImageError):
        raise masks
    request = FrameRequest(rotate=item.request.rotate)
    try:
        yield from (next(decode(mask, [request], reading=ReadSettings(voi="range"))) for mask in masks)
    except UnreadableImageError as error:
        raise UnreadableImageError(f"Its lung mask cannot be used: {error}") from error


class _Worker:
    """Works through one task's files, and counts the rows that it has not reported yet."""

    def __init__(
        self, task: Task, output: CacheWriter, mark: Callable[[str], None], report: Callable[[int], None]
    ):
        self._task, self._output, self._mark, self._report = task, output, mark, report
        self._crashes = crash_markers.count_crashes(task.marker_prefix)
        self._reported_at = time.monotonic()
        self.computed: list[str] = []
        self.unreported = 0

    def process_file(self, items: Sequence[Item]) -> None:
        """Outcomes wait for the end of the file: only then is an archive known sound, and the file unchanged."""
        root = self._task.root
        _wait_for_timestamps(items)
        outcomes: dict[str, Outcome] = {}
        for payload in payloads(root, items):
            content = payload.content()
            original = original_digest(content)
            for item, identity, failure in self._process_payload(payload, content):
                self.unreported += item.stamp not in outcomes
                altered = identity and not identity.startswith(original)
                outcomes[item.stamp] = Outcome(item.attempt, identity, failure, original if altered else "")
                self._report_or_stop()
        states = {path: stat_file(root, path)[0] for path in {path for item in items for path in item.files}}
        unchanged = (item for item in items if item.states == tuple(states[path] for path in item.files))
        self._output.add_outcomes({item.stamp: outcomes[item.stamp] for item in unchanged})

    def _report_or_stop(self) -> None:
        if time.monotonic() - self._reported_at > _REPORT_SECONDS:
            self._report(self.unreported)
            self.unreported, self._reported_at = 0, time.monotonic()
            if not self._task.keep_running_file.exists():
                raise _StopError

    def _masks(self, item: Item) -> Masks:
        try:
            return [read_file(os.path.join(self._task.root, path), "its lung mask") for path in item.masks]
        except UnreadableImageError as error:
            return error

    def _process_payload(self, payload: Payload, content: bytes) -> Iterator[tuple[Item, str, str]]:
        """Yield each row with its identity and why it failed, if it did."""
        if payload.failure:
            yield from ((item, "", payload.failure) for item in payload.items)
            return
        todo = []
        for item in payload.items:
            masks, identity = self._masks(item), item.digest(content)
            if isinstance(masks, list) and masks:
                identity += xxhash.xxh3_128_hexdigest(b"".join(masks))
            if not self._output.lacking(identity):
                yield item, identity, ""
            elif self._crashes[item.stamp] >= crash_markers.MAX_CRASHES:
                yield item, identity, _CRASHED
            else:
                todo.append((item, identity, masks))
        if todo:
            yield from self._compute(payload, todo)

    def _compute(
        self, payload: Payload, todo: Sequence[tuple[Item, str, Masks]]
    ) -> Iterator[tuple[Item, str, str]]:
        extractors = self._task.extractors
        pictures = decode_rows(payload._replace(items=[item for item, _, _ in todo]), extractors[0].reading)
        for item, identity, masks in todo:
            lacking = self._output.lacking(identity)
            self._mark(item.stamp)
            arrays, facts, failure = compute_next(
                pictures, [extractors[i] for i in lacking], identity, _lungs(item, masks)
            )
            self._mark("")
            if arrays:
                sized = ({**each, "bytes": len(payload.data)} for each in facts)
                self._output.add_rows(identity, zip(lacking, arrays, sized, strict=True))
                self.computed.append(str(facts[0]["flags"]))
            yield item, identity, failure
