"""What a worker does: read some rows' bytes, and compute whatever the cache lacks for them."""

import contextlib
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import xxhash

from cxrprep.cache.records import Outcome
from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.pipeline.build import crumbs
from cxrprep.pipeline.build.containers import Payload, Pictures, payloads, read_file
from cxrprep.pipeline.build.items import Item, by_path
from cxrprep.pipeline.build.output import Output
from cxrprep.pipeline.extract import Extractor, extract, reason_for
from cxrprep.pipeline.readers.decode import decode
from cxrprep.pipeline.readers.options import Reading, Request
from cxrprep.pipeline.sources.files import look_at

if TYPE_CHECKING:
    from cxrprep.pipeline.readers.picture import Picture

Mask = bytes | UnreadableImageError | None
"""A lung mask's file, or why it cannot be read, which matters only if it is needed."""

_REPORT_SECONDS = 0.5
_SECOND = 10**9


@dataclass(frozen=True, kw_only=True)
class Task:
    """Paths and settings only: pixels go from the source files to the cache without leaving the worker."""

    root: str
    cache: Path
    dataset: str
    extractors: Sequence[Extractor]
    items: Sequence[Item]
    go: Path
    """A file that the build removes when it wants its workers to publish what they have and stop."""
    number: int

    @property
    def trail(self) -> Path:
        """Where this task's crumbs lie."""
        return self.go.with_name(f"{self.go.name}-{self.number}")


class _StopError(Exception):
    pass


def run_task(task: Task, report: Callable[[int], None]) -> list[str]:
    """Do one task, and return the reader's flags for each image that was computed.

    ``report`` is told of rows as they are dealt with.
    """
    if not task.go.exists():
        return []
    output = Output(task.cache, task.dataset, [each.recipe() for each in task.extractors], str(task.go))
    try:
        with crumbs.trail(task.trail) as note:
            worker = _Worker(task, output, note, report)
            with contextlib.suppress(_StopError):
                for items in by_path(task.items):
                    worker.do_path(items)
        output.publish()
    finally:
        output.discard()
    report(worker.unreported)
    return worker.computed


def _let_settle(items: Sequence[Item]) -> None:
    """On a file system that keeps whole seconds, a file written just now could change again unnoticed."""
    for item in items:
        for _, _, changed in filter(None, item.states):
            if changed % _SECOND == 0 and 0 <= (age := time.time() - changed / _SECOND) < 2:
                time.sleep(2 - age)


def _lungs(item: Item, mask: Mask) -> "Picture | None":
    if not isinstance(mask, bytes):
        if mask is not None:
            raise mask
        return None
    try:
        return next(decode(mask, [Request(rotate=item.request.rotate)], reading=Reading(voi="range")))
    except UnreadableImageError as error:
        raise UnreadableImageError(f"its lung mask cannot be used: {error}") from error


class _Worker:
    def __init__(
        self, task: Task, output: Output, note: Callable[[str], None], report: Callable[[int], None]
    ):
        self._task, self._output, self._note, self._report = task, output, note, report
        self._deaths: Counter[str] = crumbs.deaths(task.trail)
        self._reported_at = time.monotonic()
        self.computed: list[str] = []
        self.unreported = 0

    def do_path(self, items: Sequence[Item]) -> None:
        """Outcomes wait for the end of the file: only then is an archive known sound, and the file unchanged."""
        root = self._task.root
        _let_settle(items)
        outcomes: dict[str, Outcome] = {}
        for payload in payloads(root, items):
            for item, identity, failure in self._do_payload(payload):
                self.unreported += item.stamp not in outcomes
                outcomes[item.stamp] = Outcome(item.attempt, identity, failure)
                self._look_up()
        states = {path: look_at(root, path)[0] for path in {path for item in items for path in item.files}}
        steady = (item for item in items if item.states == tuple(states[path] for path in item.files))
        self._output.add_outcomes({item.stamp: outcomes[item.stamp] for item in steady})

    def _look_up(self) -> None:
        if time.monotonic() - self._reported_at > _REPORT_SECONDS:
            self._report(self.unreported)
            self.unreported, self._reported_at = 0, time.monotonic()
            if not self._task.go.exists():
                raise _StopError

    def _mask(self, item: Item) -> Mask:
        try:
            return read_file(os.path.join(self._task.root, item.mask), "its lung mask") if item.mask else None
        except UnreadableImageError as error:
            return error

    def _do_payload(self, payload: Payload) -> Iterator[tuple[Item, str, str]]:
        """Yield each row with its identity and why it failed, if it did."""
        if payload.failure:
            yield from ((item, "", payload.failure) for item in payload.items)
            return
        content = xxhash.xxh3_128_digest(payload.data)
        if payload.sidecar is not None:
            content += xxhash.xxh3_128_digest(payload.sidecar)
        todo = []
        for item in payload.items:
            mask = self._mask(item)
            identity = item.digest(content) + (
                xxhash.xxh3_128_hexdigest(mask) if isinstance(mask, bytes) else ""
            )
            if not self._output.lacking(identity):
                yield item, identity, ""
            elif self._deaths[item.stamp] >= crumbs.CRASHES:
                yield (
                    item,
                    identity,
                    "reading it crashed the worker twice (a decoder's fault, or too little memory)",
                )
            else:
                todo.append((item, identity, mask))
        if todo:
            yield from self._compute(payload, todo)

    def _compute(
        self, payload: Payload, todo: Sequence[tuple[Item, str, Mask]]
    ) -> Iterator[tuple[Item, str, str]]:
        extractors = self._task.extractors
        pictures = Pictures(payload._replace(items=[item for item, _, _ in todo]), extractors[0].reading)
        for item, identity, mask in todo:
            self._note(item.stamp)
            try:
                picture = pictures.next()
                lacking = self._output.lacking(identity)
                wanted = [extractors[i] for i in lacking]
                lungs = _lungs(item, mask) if any(each.hide_lungs == "masks" for each in wanted) else None
                rows = dict(
                    zip(lacking, extract(picture, wanted, int(identity[:15], 16), lungs), strict=True)
                )
            except Exception as error:  # Whatever a decoder raises, it fails this image and no other.
                rows, failure = {}, reason_for(error)
            else:
                failure = ""
            self._note("")
            if rows:
                self._output.add_rows(identity, rows, {**picture.facts, "bytes": len(payload.data)})
                self.computed.append(str(picture.facts["flags"]))
            yield item, identity, failure
