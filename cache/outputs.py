"""The kinds of folder that we write, and what the files of each look like."""

import hashlib
import re
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

MARKER = "CXRPREP-"
"""Starts the name of the empty file that says whose a folder is."""

KEY = re.compile(r"[a-z]\w*-[0-9a-f]{12}")
LEASE = re.compile(r"(build|gc)@[^@/]*@\d+@[0-9a-f]+")
SHEET_PAPER = (24, 24, 24)
CHECKSUMS = "checksums.sha256"
CHECKSUMS_HEADING = b"# The files that cxrtrain report wrote here. It replaces none that has changed since.\n"

Signature = Callable[[Path], bool]
"""Says from its contents whether we wrote a file whose name anyone might have chosen."""

_HEAD_BYTES = 4096


@dataclass(frozen=True, kw_only=True)
class Kind:
    """One kind of folder."""

    name: str
    """As a message says it."""
    marker: str = ""
    """The name of the empty file that we put in it first."""
    option: str = "--out"
    """The option that chooses the folder."""
    exclusive: bool = True
    """Whether it needs a folder to itself. If not, its files may lie among the user's, with no marker."""
    files: Mapping[str, Signature | None]
    """A regular expression for each path that we write in it, with a signature unless the path is proof enough."""
    proofs: tuple[str, ...]
    """Globs. A file of ours that matches one shows that the folder is in use as this kind, whatever else it holds."""
    traces: tuple[str, ...] = ()
    """Globs that show the same only of a folder that holds nobody else's files."""


def _starts(pattern: bytes) -> Signature:
    """Return the signature of files whose first bytes match a regular expression."""

    def matches(path: Path) -> bool:
        with path.open("rb") as file:
            return re.match(pattern, file.read(_HEAD_BYTES), re.DOTALL) is not None

    return matches


def _is_sheet(path: Path) -> bool:
    from PIL import Image

    with Image.open(path) as picture:
        top = picture.crop((0, 0, picture.width, 4))
        return picture.mode == "RGB" and top.getcolors(1) == [(top.width * top.height, SHEET_PAPER)]


def _has_heat_maps(path: Path) -> bool:
    maps = path.with_suffix(".npz")
    if not zipfile.is_zipfile(maps):
        return False
    with zipfile.ZipFile(maps) as archive:
        return "sum.npy" in archive.namelist()


def _has_checksum(depth: int) -> Signature:
    """Return the signature of files that are as the list of checksums, this many folders up, has them."""

    def matches(path: Path) -> bool:
        with path.open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
        line = f"\n{checksum}  {'/'.join(path.parts[-1 - depth :])}\n"
        return line.encode() in (path.parents[depth] / CHECKSUMS).read_bytes()

    return matches


_HEX = "[0-9a-f]"
_PAGE = _starts(rb"<!DOCTYPE html>.*default-src 'none'; img-src data:; style-src 'unsafe-inline'")
_TENSORS = _starts(rb'.{8}\{"__metadata__":\{"cxrprep"')
_PACKED = _starts(rb'\{.*"cxrprep_format": \d')
_SEGMENT = r"(zarr\.json|c(\.0)+|(receipt|facts|damaged)\.json\.gz)"
_STORE = rf"(zarr\.json|{_HEX}{{16}}/{_SEGMENT})"
_RECORDS = rf"(listing|outcomes/{_HEX}{{16}}|versions/{KEY.pattern})\.json\.gz"

SEGMENT = Kind(name="a segment", files={_SEGMENT: None}, proofs=("receipt.json.gz",))
STORE = Kind(name="a feature's store", files={_STORE: None}, proofs=(f"{_HEX * 16}/receipt.json.gz",))
RECORDS = Kind(name="a dataset's records", files={_RECORDS: None}, proofs=("versions/*.json.gz",))
CACHE = Kind(
    name="a cache",
    marker=f"{MARKER}FORMAT-2",
    option="--cache",
    files={
        rf"{MARKER}FORMAT-\d+": None,
        rf"features/{KEY.pattern}/{_STORE}": None,
        rf"datasets/[^/]+/{_RECORDS}": None,
        rf"memo/\w+/([^/]+-)?{_HEX}{{16,}}\.json\.gz": None,
        rf"running/{LEASE.pattern}/.+": None,
        r"logs/cxrprep[-.][^/]+": None,
    },
    proofs=(f"{MARKER}FORMAT-*",),
    traces=("memo/scans/*.json.gz",),  # A scan is remembered before the first build has anything to store.
)
ZARR_PACK = Kind(
    name="a pack",  # It has no marker, of which Zarr readers would warn.
    files={
        r"([^/]+/){0,3}zarr\.json": _PACKED,
        r"([^/]+/){0,3}c(\.\d+)+": lambda path: _PACKED(path.with_name("zarr.json")),
    },
    proofs=("zarr.json",),
)
RUN = Kind(
    name="a run",
    marker=f"{MARKER}RUN",
    files={
        r"plan/(plan\.json\.gz|manifest\.csv|splits\.csv)": None,
        r"(run-\d+/fold-\d+|run-final)/.+": None,
        r"folds\.csv": _starts(rb"id,dataset,path,[^\n]*,group,(fold\d+,)+(run,fold\n|\w*\Z)"),
        r"tests/[^/]+\.test\.json\.gz": None,
        r"ensemble/[^/]+\.csv": _starts(rb"id,[^\n]*,predicted,p_"),
        r"config\.toml": _starts(rb"# Repeat this run"),
        r"(by-fold/\d+/)?(predictions|external/[^/]+)\.csv": _starts(rb"id,[^\n]*,predicted,p_"),
        r"(by-fold/\d+/)?metrics\.json": None,
        r"(by-fold/\d+/)?asked\.json": _starts(rb'\{\s*"target": .*"recalibrate": '),
        r"report\.html": _PAGE,
    },
    proofs=("plan/plan.json.gz",),
)
PRESET = Kind(
    name="a preset's results",
    marker=f"{MARKER}PRESET",
    files={
        r"tables\.csv": _starts(rb"table,data,row,measure,|\n\Z"),
        r"tables\.(md|tex)": lambda path: b"beside guesses made without a model" in path.read_bytes(),
        r"figures/[\w-]+\.pdf": lambda path: b"/Creator (cxrprep)" in path.read_bytes(),
        r"figures/[\w-]+\.png": _starts(rb"\x89PNG.*Software\x00cxrprep"),
    },
    proofs=("tables.md",),
    traces=(f"*-{_HEX * 8}/plan/plan.json.gz",),
)
PAPER = Kind(
    name="a paper's figures and tables",
    marker=f"{MARKER}PAPER",
    option="--paper",
    files={
        re.escape(CHECKSUMS): _starts(re.escape(CHECKSUMS_HEADING)),
        r"paper\.tex|methods\.(tex|txt)": _has_checksum(0),
        r"figures/[a-z0-9-]+\.(pdf|png)|tables/[a-z0-9-]+\.(csv|tex)": _has_checksum(1),
    },
    proofs=(CHECKSUMS,),
)
EXPORT = Kind(
    name="an export",
    marker=f"{MARKER}EXPORT",
    files={
        r"model\.json": _starts(rb'\{\s*"format": \d+,\s*"notice": "Research software'),
        r"model\.onnx": _starts(rb"\x08.\x12.cxrprep"),
        r"model\.onnx\.data": lambda path: path.with_suffix("").is_file(),
        r"(run-\d+-fold-\d+|final)\.safetensors": _TENSORS,
    },
    proofs=("model.json",),
)
EXPLANATIONS = Kind(
    name="Grad-CAM pictures",
    marker=f"{MARKER}EXPLANATIONS",
    exclusive=False,
    files={r"\d{3,}-[\w-]*\.(png|npz)": _has_heat_maps},
    proofs=("[0-9][0-9][0-9]-*.npz",),
)
SHEETS = Kind(
    name="contact sheets",
    marker=f"{MARKER}SHEETS",
    exclusive=False,
    files={r"[^/]+-(sheet|variants|moments|basis)-\d{3,}\.png": _is_sheet},
    proofs=("*-sheet-*.png", "*-variants-*.png", "*-moments-*.png", "*-basis-*.png"),
)
AUDIT = Kind(
    name="an audit",
    marker=f"{MARKER}AUDIT",
    exclusive=False,
    files={r"audit\.html": _PAGE, rf"overrides-[^/]+-{_HEX}{{6}}\.csv": None},
    proofs=("audit.html",),
)
PRETRAINED = Kind(
    name="pre-trained weights",
    marker=f"{MARKER}PRETRAINED",
    exclusive=False,
    files={r"\w+(-checkpoint)?\.safetensors": _TENSORS, r"\w+-checkpoint\.trying-[\w-]+": None},
    proofs=("cxr*.safetensors", "mf*.safetensors"),
)
DEMO = Kind(
    name="the demo's phantoms",
    marker=f"{MARKER}DEMO",
    option="--root",
    files={r"SYNTHETIC\.txt": _starts(rb"Synthetic chest phantoms, made by cxrprep")},
    proofs=("SYNTHETIC.txt",),
)

KINDS = (
    CACHE,
    ZARR_PACK,
    STORE,
    RECORDS,
    RUN,
    PRESET,
    PAPER,
    EXPORT,
    EXPLANATIONS,
    SHEETS,
    AUDIT,
    PRETRAINED,
    DEMO,
)
