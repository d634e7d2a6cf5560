"""What a build is asked to do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from cxrprep.cache.commands import SHORT_FORMS, Options
from cxrprep.cache.layout import cache_path
from cxrprep.cache.recipes import Setting
from cxrprep.manifests.arguments import as_list, pairs
from cxrprep.manifests.cores import usable_cores
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.settings import field_names, require_whole
from cxrprep.manifests.user_code import Code, absolute
from cxrprep.pipeline.features import listed_features
from cxrprep.pipeline.inputs.keywords import OPTION_NAMES, refuse_others, take_scan_options
from cxrprep.pipeline.scan.options import USER_OPTIONS, ScanOptions

DEFAULT_FEATURES = ("cxr", "mf", "pzm")
_WORKERS_A_JOB = 8
_LARGEST_COUNT = 10**9
_QUEUE_OPTIONS = {
    "queue": "system",
    "jobs": "jobs",
    "job_memory": "memory",
    "job_time": "walltime",
    "job_option": "directives",
}
"""The field of `Queue` that each option sets."""


@dataclass(frozen=True, kw_only=True)
class Queue:
    """Workers to be started as batch jobs, through dask-jobqueue.

    Attributes
    ----------
    system : {"slurm", "pbs"}
        The batch system.
    jobs : int
        How many jobs to submit.
    memory : str
        Of each job, such as ``16GB``. By default 2 GB for each of its workers.
    walltime : str
        The time limit of each job.
    directives : sequence of str
        Further lines for the job's header.

    Examples
    --------
    >>> queue = Queue(system="slurm", jobs=16, directives=["--partition=short"])
    >>> Job(source="bimcv", queue=queue).processes()
    8
    """

    system: str
    jobs: int = 4
    memory: str = ""
    walltime: str = "01:00:00"
    directives: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Job:
    """The arguments of ``cxrprep build``.

    Attributes
    ----------
    source : str or callable
        A public dataset's name; ``folder`` or ``table``; or your own function, itself or as ``FILE.py:NAME``.
    root : Path, optional
        Where the images are. By default ``$CXRPREP_DATA/<source>``, else ``data/<source>``.
    cache : Path
        The cache's folder.
    name : str, optional
        The dataset's name in the cache. By default the adapter's.
    scan : ScanOptions
        Tables, masks, overrides and whatever else decides which images there are.
    limit : int, optional
        Build a trial of this many images.
    features : sequence of str or callable
        What to compute: our features by name, and your own functions, themselves or as ``FILE.py:NAME``.
    settings : mapping
        The features' and the reader's settings, such as ``{"pzm.order": 25}`` or, for short, ``{"order": 25}``.
    sketch : bool
        Also cache what the search for copies needs.
    part : (int, int)
        Do share ``i`` of ``n``, counting from 0.
    workers : int, optional
        Processes here, or in each batch job. By default one for each core, or 8 in a batch job.
    isolate : bool
        Give even a single worker its own process, so that a decoder which crashes costs one image.
    scheduler : str, optional
        The address of a running Dask scheduler, whose workers are then used.
    queue : Queue, optional
        Start the workers as batch jobs.

    Raises
    ------
    InputError
        If a number is out of range, no feature is named, or both a scheduler and a queue are given.

    Examples
    --------
    >>> Job(source="folder", root=Path("images"), features=["cxr"], settings={"size": 512}).feature_names()
    ['cxr', 'lungs', 'sketch']
    """

    source: Code
    root: Path | None = None
    cache: Path = Path("cxr-cache")
    name: str | None = None
    scan: ScanOptions = field(default_factory=ScanOptions)
    limit: int | None = None

    features: Sequence[Code] = DEFAULT_FEATURES
    settings: Mapping[str, Setting] = field(default_factory=dict)
    sketch: bool = True

    part: tuple[int, int] = (0, 1)
    workers: int | None = None
    isolate: bool = False
    scheduler: str | None = None
    queue: Queue | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "root", Path(self.root) if self.root else None)
        object.__setattr__(self, "cache", Path(self.cache))
        object.__setattr__(self, "features", listed_features(self.features))
        index, count = self.part
        require_whole("The number of shares in --part", count, 1, _LARGEST_COUNT)
        require_whole(f"Shares count from 0, so the I of --part I/{count}", index, 0, count - 1)
        for name in ("limit", "workers"):
            if (value := getattr(self, name)) is not None:
                require_whole(f"--{name}", value, 1, _LARGEST_COUNT)
        if not self.features:
            raise InputError("Name at least one feature to build.")
        if self.scheduler and self.queue:
            raise InputError("Give a running scheduler or a batch queue, not both.")

    @classmethod
    def from_options(cls, source: Code, **options: Any) -> Self:
        """Make a job of the command's options.

        Parameters
        ----------
        source : str or callable
            As the attribute.
        **options
            By their names, with underscores. Values may be written as they are typed, and None is the default.

        Returns
        -------
        Job
        """
        given = {name: value for name, value in options.items() if value is not None}
        fields: dict[str, Any] = {"cache": cache_path(given.pop("cache", None))}
        if "scan" not in given:
            fields["scan"] = take_scan_options(given)
        settings = dict(given.pop("settings", {}))
        settings |= {name: given.pop(name) for name in SHORT_FORMS if name in given}
        fields["settings"] = settings | dict(
            pairs(given.pop("set", ()), "FEATURE.NAME=VALUE, such as pzm.order=25")
        )
        if not isinstance(given.get("queue"), Queue):
            queue = {field: given.pop(name) for name, field in _QUEUE_OPTIONS.items() if name in given}
            if "system" in queue:
                queue["directives"] = tuple(as_list(queue.get("directives", ())))
                fields["queue"] = Queue(**queue)
        if isinstance(part := given.get("part"), str):
            index, _, count = part.partition("/")
            if not (index.isdecimal() and count.isdecimal()):
                raise InputError(f"Write I/N for --part, such as 0/8; got {part!r}.")
            given["part"] = int(index), int(count)
        fields |= {name: given.pop(name) for name in field_names(cls) if name in given}
        refuse_others(given, [*field_names(cls), *USER_OPTIONS, *SHORT_FORMS, "set", *_QUEUE_OPTIONS])
        return cls(source=source, **fields)

    def processes(self) -> int:
        """Count the workers.

        Returns
        -------
        int
            The processes here, or in each batch job.
        """
        return self.workers or (_WORKERS_A_JOB if self.queue else usable_cores())

    def feature_names(self) -> list[Code]:
        """List the features to build.

        Returns
        -------
        list of str or callable
            Those asked for, and those that come with them.
        """
        variants = (
            ["variants"]
            if str(self.settings.get("variants.augment", self.settings.get("augment", 0))) != "0"
            else []
        )
        moments = ["pzm"] if variants or "variants" in self.features else []
        sketch = ["sketch"] if self.sketch else []
        return list(dict.fromkeys([*self.features, *moments, *variants, "lungs", *sketch]))

    def listing_options(self, root: Path, name: str) -> Options:
        """Give the options that list this dataset again, from any folder.

        Parameters
        ----------
        root : Path
            The root that was scanned.
        name : str
            The dataset's name in the cache.

        Returns
        -------
        mapping
            Those that differ from the defaults, as the cache stores them.
        """
        values: dict[str, object] = {"source": absolute(self.source), "root": root}
        defaults = ScanOptions()
        for option in USER_OPTIONS:
            if (value := getattr(self.scan, option)) != getattr(defaults, option):
                values[OPTION_NAMES.get(option, option)] = value
        if name != self.source:
            values["name"] = name
        if self.limit:
            values["limit"] = self.limit
        return {option: _as_typed(value) for option, value in values.items()}

    def feature_options(self) -> Options:
        """Give the options that compute the same features again.

        Returns
        -------
        mapping
            Those that differ from the defaults, as the cache stores them.
        """
        features = (
            {}
            if tuple(self.features) == DEFAULT_FEATURES
            else {"features": ",".join(map(absolute, self.features))}
        )
        return {**features, **self.settings, **({} if self.sketch else {"sketch": False})}


def _as_typed(value: object) -> str | bool | list[str]:
    """Return a value as a command line gives it: a switch, a word, or a word for each item or pair."""
    if isinstance(value, tuple | list):
        return ["=".join(item) if isinstance(item, tuple | list) else str(item) for item in value]
    return value if isinstance(value, bool) else str(value.absolute() if isinstance(value, Path) else value)
