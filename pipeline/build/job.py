"""What a build is asked to do."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cxrprep.cache.commands import build_options, flags
from cxrprep.cache.recipes import Setting
from cxrprep.manifests.errors import InputError
from cxrprep.pipeline.sources.options import ScanOptions

DEFAULT_FEATURES = ("cxr", "mf", "pzm")
_WORKERS_A_JOB = 8


@dataclass(frozen=True, kw_only=True)
class Queue:
    """Workers to be started as batch jobs, through dask-jobqueue."""

    system: str
    """``slurm`` or ``pbs``."""
    jobs: int = 4
    memory: str = ""
    """Of each job. By default 2 GB for each of its workers."""
    walltime: str = "01:00:00"
    directives: Sequence[str] = ()
    """Further lines for the job's header, such as ``--partition=short``."""


@dataclass(frozen=True, kw_only=True)
class Job:
    """The arguments of ``cxrprep build``."""

    source: str
    root: Path | None = None
    cache: Path = Path("cxr-cache")
    name: str | None = None
    scan: ScanOptions = field(default_factory=ScanOptions)
    limit: int | None = None

    features: Sequence[str] = DEFAULT_FEATURES
    settings: Mapping[str, Setting] = field(default_factory=dict)
    sketch: bool = True

    part: tuple[int, int] = (0, 1)
    workers: int | None = None
    """Processes here, or in each batch job. By default one for each core, or 8 in a batch job."""
    isolate: bool = False
    """Give even a single worker its own process, so that a decoder which crashes costs one image."""
    scheduler: str | None = None
    queue: Queue | None = None

    def __post_init__(self) -> None:
        index, count = self.part
        if not 0 <= index < count:
            raise InputError(f"parts count from 0, so part {index}/{count} does not exist.")
        if not self.features:
            raise InputError("name at least one feature to build.")
        if self.scheduler and self.queue:
            raise InputError("give a running scheduler or a batch queue, not both.")
        for name in ("limit", "workers"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise InputError(f"{name} must be 1 or more, got {value}.")

    def processes(self) -> int:
        """Return the number of workers here, or in each batch job."""
        import joblib  # Its count heeds the limits of a container or a batch job.

        return self.workers or (_WORKERS_A_JOB if self.queue else int(joblib.cpu_count()))

    def feature_names(self) -> list[str]:
        """Return the features asked for, and those that come with them."""
        variants = ["variants"] if self.settings.get("augment") else []
        moments = ["pzm"] if variants or "variants" in self.features else []
        return list(
            dict.fromkeys([*self.features, *moments, *variants, *(["sketch"] if self.sketch else [])])
        )

    def command(self, root: Path, name: str) -> str:
        """Return the command that lists this dataset again, from any folder."""
        values: dict[str, object] = {"source": self.source, "root": root}
        defaults = ScanOptions()
        for option in dataclasses.fields(self.scan):
            value = getattr(self.scan, option.name)
            if option.name not in ("memo", "workers") and value != getattr(defaults, option.name):
                values[option.name] = value.absolute() if isinstance(value, Path) else value
        values["label_map"] = ["=".join(pair) for pair in self.scan.label_map]
        values["keep_column"] = values.pop("keep_columns", ())
        if name != self.source:
            values["name"] = name
        if self.limit:
            values["limit"] = self.limit
        return f"cxrprep build {flags(values)}"

    def feature_options(self) -> str:
        """Return the rest of that command."""
        settings = {**self.settings} if self.sketch else {**self.settings, "sketch": False}
        if tuple(self.features) == DEFAULT_FEATURES:
            return flags(settings)
        return build_options(self.features, settings)
