"""``cxrprep build`` as a function."""

import dataclasses
from typing import Any, Literal, overload

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.user_code import Code
from cxrprep.pipeline.build import execution
from cxrprep.pipeline.build.execution import Summary
from cxrprep.pipeline.build.job import Job
from cxrprep.pipeline.build.preview import Preview, preview
from cxrprep.pipeline.build.workers import ProgressCallback


@overload
def build(
    job: Job | Code | None = ...,
    progress: ProgressCallback = ...,
    *,
    dry_run: Literal[False] = ...,
    **options: Any,
) -> Summary: ...
@overload
def build(
    job: Job | Code | None = ..., progress: ProgressCallback = ..., *, dry_run: Literal[True], **options: Any
) -> Preview: ...
def build(
    job: Job | Code | None = None,
    progress: ProgressCallback = lambda done, total: None,
    *,
    dry_run: bool = False,
    scan_progress: ProgressCallback | None = None,
    **options: Any,
) -> Summary | Preview:
    """Bring one dataset's cache up to date with its files, computing only what is missing.

    Parameters
    ----------
    job : str, callable or Job
        The source, which may also be given as ``source=``; or a whole `Job` in place of all options.
    progress : callable, optional
        Told how many images have been dealt with, and of how many. It may be called from another thread.
    dry_run : bool
        Write nothing, and return what was found and what it would cost.
    scan_progress : callable, optional
        Told how many files the scan has opened, and of how many.
    **options
        Those of ``cxrprep build``, such as ``root="images"``, ``features=["cxr", edges]``, ``size=512`` or
        ``set={"pzm.order": 25}``.

    Returns
    -------
    Summary
        What was done. An image that cannot be read fails alone, and is listed there.

    Raises
    ------
    InputError
        If the dataset is not found, or a table or setting cannot be used.
    CacheError
        If the cache cannot be written. What was finished is kept.

    Examples
    --------
    The demo is in this cache already, so there is nothing to compute:

    >>> summary = build("demo", cache="cxr-cache", workers=1)
    >>> summary.cached, summary.computed
    (180, 0)
    """
    if isinstance(job, Job):
        if options:
            raise InputError(f"Give a Job or options, not both; got a Job and {', '.join(options)}.")
    elif (job is None) == ("source" not in options):
        raise InputError('Name one source, as in build("demo") or build(source="folder", root="images").')
    else:
        job = Job.from_options(options.pop("source", job), **options)
    if scan_progress:
        job = dataclasses.replace(job, scan=dataclasses.replace(job.scan, progress=scan_progress))
    return preview(job) if dry_run else execution.build(job, progress)
