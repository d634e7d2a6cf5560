"""The Imaging Data Commons, through the index and the copy program (s5cmd) that idc-index installs.

``IDCClient`` runs the same program, but only logs what failed, and lets an object's key choose a path outside the
folder. It also loads every collection's million rows, and configures the root logger.
"""

import contextlib
import dataclasses
import importlib.resources
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

import pandas as pd

from cxrprep.pipeline.download.remote import Advance, Arrivals, Listing, RemoteFile, Request
from cxrprep.pipeline.sources.tcia import Collection, rejections

ENDPOINT = "https://s3.amazonaws.com"
_CONNECTIONS = 16
_DESCRIPTIONS = ["StudyInstanceUID", "StudyDescription", "SeriesDescription", "BodyPartExamined"]
_COLUMNS = ["PatientID", "SeriesInstanceUID", "SeriesNumber", "Modality", *_DESCRIPTIONS]
_COLUMNS += ["series_aws_url", "series_size_MB", "instanceCount"]


@dataclasses.dataclass(frozen=True)
class Idc:
    """One collection's radiographs, a series at a time, in the layout that IDC's own download has."""

    collection: Collection
    offline: ClassVar[bool] = True
    size: ClassVar[int] = 0

    @property
    def origin(self) -> str:
        """The collection and the index's version."""
        import idc_index_data

        return f"{self.collection.name} in the Imaging Data Commons (index {idc_index_data.__version__})"

    @contextlib.contextmanager
    def open(self, request: Request) -> Iterator[Listing]:
        """List the series that the adapter could keep. The index gives each one's size to the byte."""
        import idc_index_data

        name = self.collection.name.lower().replace("-", "_")
        series = pd.read_parquet(
            idc_index_data.IDC_INDEX_PARQUET_FILEPATH,
            columns=_COLUMNS,
            filters=[("collection_id", "==", name), ("Modality", "in", ["CR", "DX"])],
        )
        files = [
            RemoteFile(
                path=f"{name}/{row['PatientID']}/{row['StudyInstanceUID']}/{row['Modality']}_{row['SeriesInstanceUID']}",
                key=row["series_aws_url"],
                size=round(row["series_size_MB"] * 1e6),
                instances=row["instanceCount"],
            )
            for row in (series if request.all_images else self._could_keep(series)).to_dict("records")
        ]
        yield Listing(sorted(files, key=lambda file: file.path), _fetch)

    def _could_keep(self, series: pd.DataFrame) -> pd.DataFrame:
        """Apply the adapter's rules as far as the index can. Series with equal numbers are left for it to judge."""
        headers = series.set_index("SeriesInstanceUID")[_DESCRIPTIONS].fillna("").assign(ViewPosition="")
        rejected = rejections(
            dataclasses.replace(self.collection, one_a_study=False), headers.to_dict("index")
        )
        series = series[~series["SeriesInstanceUID"].isin(list(rejected))]
        if not self.collection.one_a_study:
            return series
        numbers = pd.to_numeric(series["SeriesNumber"], errors="coerce").fillna(float("inf"))
        return series[numbers == numbers.groupby(series["StudyInstanceUID"]).transform("min")]


def _fetch(files: list[RemoteFile], staging: Path, advance: Advance) -> Arrivals:
    """Copy the series, and give those that fail a second turn: s5cmd does not repeat every broken transfer."""
    failed: list[RemoteFile] = []
    with contextlib.closing(_copy(files, staging)) as arrivals:
        for file, problem in arrivals:
            if problem and len(failed) < _CONNECTIONS:
                failed.append(file)
            else:
                yield file, problem
    if failed:
        yield from _copy(failed, staging)


def _copy(files: list[RemoteFile], staging: Path) -> Arrivals:
    """Run s5cmd once, and follow its report, which has a line for each object and each error."""
    waiting = {file.key.rstrip("*"): file for file in files}
    arrived: Counter[str] = Counter()
    program = importlib.resources.files("s5cmd") / "bin" / "s5cmd"
    endpoint = os.environ.get("CXRPREP_IDC_ENDPOINT") or ENDPOINT
    # Without signatures no credential is looked for. The user's own AWS settings are for other buckets.
    options = ["--no-sign-request", "--json", f"--endpoint-url={endpoint}", f"--numworkers={_CONNECTIONS}"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    last = "s5cmd ended without it"
    with tempfile.TemporaryFile("w+", dir=staging) as commands:
        for file in files:
            shutil.rmtree(staging / file.path, ignore_errors=True)
            print(
                f'cp --flatten "{file.key}" "{file.path}/"', file=commands
            )  # Only a key's last part is used.
        commands.seek(0)
        with subprocess.Popen(
            [str(program), *options, "run"],
            cwd=staging,
            env=environment | {"AWS_SDK_LOAD_CONFIG": "0"},
            stdin=commands,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            try:
                for line in process.stdout or ():
                    report = json.loads(line) if line.startswith("{") else {"error": line}
                    problem = " ".join(report.get("error", "").split())[-200:]  # The cause comes last.
                    last = problem or last
                    named = re.search(r"s3://[^/]+/[^/]+/", line)
                    if named and (key := named[0]) in waiting:
                        arrived[key] += 1
                        if problem or arrived[key] == waiting[key].instances:
                            yield waiting.pop(key), problem
            finally:
                process.kill()
    for file in waiting.values():
        yield file, "" if arrived[file.key.rstrip("*")] else last  # The check says what a series lacks.
