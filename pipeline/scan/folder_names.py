"""What the names of a user's folders mean: a class, a part of a split, or nothing."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from cxrprep.manifests.labels import CLASSES, canonical_label, split_part
from cxrprep.manifests.names import words
from cxrprep.manifests.vocabulary import is_known_class

_CONTAINERS = (
    "image images img imgs data dataset datasets database set file files dicom dicoms dcm png pngs jpg jpgs jpeg "
    "jpegs tif tiff nifti raw archive download unlabelled unlabeled batch shard fold part split splits round eval "
    "evaluation"
)
_SUBJECT_WORDS = frozenset(("chest", "cxr", "cxrs", "xray", "xrays", "radiograph", "radiographs"))
"""These name a class only beside others, such as `ct` or `hand`."""
_CONTAINER_WORDS = _SUBJECT_WORDS.union(_CONTAINERS.split())
_IDENTIFIER = re.compile(
    r"(patient|pat|pt|pa|p|subject|subj|sub|case|study|st|s|series|se|ses|session|visit|id)[ _-]?[a-z]?\d+"
    r"|\d+(\.\d+){3,}|(19|20)\d\d[ _.-]?[01]\d[ _.-]?[0-3]\d",
    re.IGNORECASE,
)
_BESIDE_A_CLASS = frozenset(("ct", "us", "case", "cases", "patient", "patients", "scan", "scans", "class"))
_RELEASE = re.compile(r"(stage |v )?\d+( images)?")
_GRADES = frozenset(
    ("class", "label", "category", "grade", "stage", "score", "type", "level", "group", "age")
)
_SITES = frozenset(("site", "hospital", "centre", "center", "clinic", "institution", "scanner"))
_MOST_NUMBERED_CLASSES = 10
_NO_CLASS = "/"
"""Stands for a folder that is named after a patient, a study or its date, or that a scanner named."""

Names = tuple[str, ...]


class FolderMeaning(NamedTuple):
    """The class and the part of a split that a folder stands for. Either may be empty."""

    label: str
    part: str


def interpret_folders(folders: Collection[str], discs: Collection[str] = ()) -> dict[str, FolderMeaning]:
    """Return the class and the part of a split of each folder that holds images.

    Folders are written as ``a/b``, and the root as an empty string. Inside one of the ``discs``, only a known
    class is a class.

    Examples
    --------
    >>> interpret_folders(["v2/TrainData/Normal/images", "v2/ValData/COVID"])["v2/ValData/COVID"]
    FolderMeaning(label='covid19', part='validation')
    """
    paths = {folder: tuple(folder.split("/")) if folder else () for folder in folders}
    distinct = {name for names in paths.values() for name in names}
    parts = _parts(distinct)
    labels = {name: _label(parts[name][1] if name in parts else name) for name in distinct}
    labels |= _numbered_series(distinct - parts.keys())
    datasets = {name for name in distinct if name not in parts and _names_a_dataset(name)}

    def candidates(names: Names) -> Names:
        outside = next((n for n in range(len(names)) if "/".join(names[:n]) in discs), len(names))
        top = max((depth + 1 for depth, name in enumerate(names) if name in datasets), default=0)
        chain = (
            label if is_known_class(label) or top <= depth < outside else "" if depth < top else _NO_CLASS
            for depth, label in enumerate(labels[name] for name in names)
        )
        return tuple(filter(None, chain))

    def part(names: Names) -> str:
        found = [(depth, parts[name][0]) for depth, name in enumerate(names) if name in parts]
        # A folder that holds everything, such as `test_run/`, yields to the parts inside it.
        return next((part for depth, part in found if depth >= shared), found[-1][1] if found else "")

    shared = _shared_depth(paths.values())
    chains = {folder: candidates(names) for folder, names in paths.items()}
    wrappers = {labels[name] for names in paths.values() for name in _above_parts(names[: shared + 1], parts)}
    classes = _classes(set(chains.values()), wrappers)
    return {folder: FolderMeaning(classes[chains[folder]], part(names)) for folder, names in paths.items()}


def is_container(name: str) -> bool:
    """Whether a folder's name, like ``images_001`` or ``CXR_png``, says only that it holds files."""
    found = [word for word in _words(name) if not word.isdecimal()]
    return bool(found) and _CONTAINER_WORDS.issuperset(found)


def _numbered_series(names: Iterable[str]) -> dict[str, str]:
    """Return what folders like ``LIDC-IDRI-0001`` and ``LIDC-IDRI-0002`` stand for: no class, or one that they name.

    They differ only in their numbers, and are too many, or their numbers too long, to be classes.
    """
    series = defaultdict(list)
    for name in names:
        if (stem := re.sub(r"\d+", "#", name)) != name and not is_known_class(canonical_label(name)):
            series[stem].append(name)
    found: dict[str, str] = {}
    for stem, members in series.items():
        own = words(stem)
        long = len(members) > 1 and all(re.search(r"\d{3}", name) for name in members)
        if (
            own
            and _GRADES.isdisjoint(own)
            and not is_container(stem)
            and (long or len(members) > _MOST_NUMBERED_CLASSES)
        ):
            found |= {
                name: _class_in(canonical_label(re.sub(r"[\W_]*\d+$", "", name))) or _NO_CLASS
                for name in members
            }
    return found


def _names_a_dataset(name: str) -> bool:
    """Whether a name is like ``MontgomerySet``, so that neither it nor a folder above it is an unknown class."""
    return not is_container(name) and not {"set", "dataset", "database"}.isdisjoint(words(name))


def _words(name: str) -> list[str]:
    return re.sub(r"\bx ray", "xray", " ".join(words(name))).split()


def _label(name: str) -> str:
    """Return the class that a folder would stand for. A known class may have words like ``images`` beside it."""
    name_words = _words(name)
    if is_container(name) and _SUBJECT_WORDS.isdisjoint(name_words):
        return ""
    if _IDENTIFIER.fullmatch(name):
        return _NO_CLASS
    label = canonical_label(name)
    if is_known_class(label) or _CONTAINER_WORDS.isdisjoint(name_words) or re.search(r"[-?][ _)]", name):
        return label  # The sign in `COVID- images` is part of the name.
    bare = canonical_label(" ".join(word for word in name_words if word not in _CONTAINER_WORDS))
    return bare if is_known_class(bare) else label


def _class_in(label: str) -> str:
    """Return the known class that a label such as ``covid19``, ``0_normal`` or ``ct_noncovid`` speaks of, if any."""
    if is_known_class(label):
        return label
    named = [word for word in _words(re.sub(r"^\d+[ _.-]+", "", label)) if word not in _BESIDE_A_CLASS]
    return bare if is_known_class(bare := canonical_label(" ".join(named))) else ""


def _parts(names: Iterable[str]) -> dict[str, tuple[str, str]]:
    """Return the part that each name like ``test_images`` or ``train_covid`` stands for, and the rest of it."""
    split = {name: pieces for name in names if (pieces := split_part(name))}
    plain = {
        name
        for name, (_, rest) in split.items()
        if not rest or is_container(rest) or _RELEASE.fullmatch(rest)
    }
    parts_by_rest = defaultdict(set)
    for part, rest in split.values():
        parts_by_rest[rest].add(part)
    varied = {rest for name, (_, rest) in split.items() if name not in plain and len(parts_by_rest[rest]) > 1}
    every = {part for part, _ in split.values()}
    found = {name: (split[name][0], "") for name in plain}
    for name, (part, rest) in split.items():
        # `test_positive` is a class, unless there is a `train_positive`.
        if name in plain or not (every - {part}) or (rest in ("positive", "negative") and rest not in varied):
            continue
        is_class = is_known_class(canonical_label(rest)) or (rest in varied and len(varied) > 1)
        found[name] = part, rest if is_class else ""
    return found


def _shared_depth(paths: Iterable[Names]) -> int:
    """Return how many folders lie above all the images that are in any."""
    levels = list(zip(*filter(None, paths), strict=False))
    return next((depth for depth, names in enumerate(levels) if len(set(names)) > 1), len(levels))


def _above_parts(names: Names, parts: Collection[str]) -> Names:
    """Return the folders above the first that names a part of a split."""
    return next((names[:depth] for depth, name in enumerate(names) if name in parts), ())


def _classes(chains: set[Names], wrappers: Collection[str], *, lowered: bool = False) -> dict[Names, str]:
    """Choose each chain's class: its first name, unless the classes prove to lie lower."""
    tails: dict[str, set[Names]] = defaultdict(set)
    for chain in chains - {()}:
        tails[chain[0]].add(chain[1:])
    above = _above_classes(tails, lowered=lowered)
    above |= {name for name in tails if name in wrappers and not is_known_class(name)}
    are_sites = all(not _SITES.isdisjoint(words(name)) and () not in below for name, below in tails.items())
    if are_sites or all(map(is_container, tails)):
        above = set(tails)
    lower = {chain[1:] for chain in chains if chain and chain[0] in above}
    found = _classes(lower, wrappers, lowered=True) if lower else {}
    return {
        chain: found[chain[1:]] if chain and chain[0] in above else "".join(chain[:1]).replace(_NO_CLASS, "")
        for chain in chains
    }


def _above_classes(tails: dict[str, set[Names]], *, lowered: bool) -> set[str]:
    """Return which of these sibling folders only hold classes, given the chains of names below each."""
    known = {name for name in tails if is_known_class(name)}
    below = {name: {_class_in(n) for n in set().union(*tails[name])} - {""} for name in tails}
    children = {name: {tail[0] for tail in tails[name] if tail} - {_NO_CLASS} for name in tails}
    if len(tails) == 1:
        ((name, inside),) = below.items()
        if len(inside) > 1 or (name not in known and (inside or len(children[name]) > 1)):
            return {name}

    # Kinds of pneumonia below `pneumonia` leave it one class.
    below |= {name: below[name].intersection(CLASSES) for name in known}
    holders = {name for name in tails if len(below[name]) > (name in CLASSES)}
    lower = set().union(*(below[name] for name in holders))
    if len(lower) > 1:
        return holders if known - holders else set(tails)
    # `mild/covid` beside `severe/covid` are two classes, but beside `covid` they are more of it.
    more_of_it = lower <= known or (lowered and len(holders) == 1)
    above = holders - known if more_of_it else holders & {_NO_CLASS}
    above |= set(filter(is_container, holders))
    # A download that was unpacked into itself repeats its classes one level down.
    return above | {name for name in tails.keys() - known if len(children[name] & tails.keys()) > 1}
