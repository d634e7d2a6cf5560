"""One spelling for each class, view and part of a split, however a table or a folder writes it."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable

from cxrprep.manifests.names import words

CLASSES = ("normal", "pneumonia", "covid19")
PARTS = ("train", "validation", "test")

# "Negative" and "non-COVID" are not normal, and a table may tell viral from bacterial pneumonia, so those stay.
_LABELS = {
    **dict.fromkeys(("normal", "normals", "healthy", "regular", "nofinding", "nofindings"), "normal"),
    **dict.fromkeys(("pneumonia", "pneumonias", "noncovidpneumonia", "noncovid19pneumonia"), "pneumonia"),
    **dict.fromkeys(("covid", "covid19", "covid2019", "sarscov2", "2019ncov"), "covid19"),
    **dict.fromkeys(("covidpositive", "covid19positive", "covidpneumonia", "covid19pneumonia"), "covid19"),
    "pneumoniaviralcovid19": "covid19",
}
_VIEWS = {
    **dict.fromkeys(("ap", "apsupine", "aperect", "apsemierect", "apportable", "anteroposterior"), "ap"),
    **dict.fromkeys(("pa", "paerect", "posteroanterior"), "pa"),
    **dict.fromkeys(("l", "ll", "rl", "lat", "lateral", "leftlateral", "rightlateral"), "lateral"),
}
_PARTS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout", "heldout"), "test"),
}
_PART_NAME = re.compile(rf"({'|'.join(_PARTS)})(?:set|data|dataset|images?|imgs?|split)?")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?")
_MOST_NUMBERS = 10
_NO_VALUE = frozenset(("na", "n/a", "nan", "null", "?", "-", "#n/a", "#ref!", "#value!", "#name?", "#div/0!"))
_CONTROL = re.compile(r"(normal|negative|neg|control|false|0)$|no[nt]?([\W_]|covid|$)")


def normalise_key(text: str) -> str:
    """Drop letter case, spaces and punctuation, so that ``Patient ID`` and ``patient_id`` are equal."""
    return re.sub(r"[\W_]+", "", _fold_case(text))


def _fold_case(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def tidy_cell(text: str) -> str:
    """Return the text in lower case with single spaces, or nothing if it is a mark for a missing value."""
    text = " ".join(_fold_case(text).split())
    return "" if text in _NO_VALUE else text


def read_number(text: str) -> float:
    """Return the number in a cell, which may have a decimal comma; NaN if it holds none."""
    text = tidy_cell(text).replace("\u2212", "-")
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else math.nan


def canonical_label(text: str) -> str:
    """Return ``normal``, ``pneumonia`` or ``covid19`` where the text means that, else the text in lower case.

    Examples
    --------
    >>> [canonical_label(text) for text in ("COVID-19", "No Finding", "non-COVID", "COVID-", "1.0")]
    ['covid19', 'normal', 'non-covid', 'covid-', '1']
    """
    text = tidy_cell(text)
    if re.search(r"[-\u2212\u2013?]\)?$|^[!~]|\|", text):  # "COVID-" and "COVID?" do not mean COVID-19.
        return text
    return _LABELS.get(normalise_key(text), re.sub(r"^(-?\d+)[.,]0+$", r"\1", text))


def canonical_view(text: str) -> str:
    """Return ``ap``, ``pa`` or ``lateral`` where the text means that, else the text in lower case."""
    return _VIEWS.get(normalise_key(text), tidy_cell(text))


def canonical_part(text: str) -> str:
    """Return ``train``, ``validation`` or ``test`` where the text means that, else the text in lower case."""
    match = _PART_NAME.fullmatch(normalise_key(text))
    return _PARTS[match[1]] if match else tidy_cell(text)


def split_part(name: str) -> tuple[str, str] | None:
    """Return the one part of a split that a folder's name mentions, and the name's other words.

    Examples
    --------
    >>> split_part("round2_TestImages"), split_part("train_test_split"), split_part("latest")
    (('test', 'round 2 images'), None, None)
    """
    if (part := canonical_part(name)) in PARTS:
        return part, ""
    found = {word: canonical_part(word) for word in words(name)}
    parts = set(found.values()).intersection(PARTS)
    if parts == {"train", "validation"}:
        parts = {"train"}
    rest = " ".join(word for word, part in found.items() if part not in PARTS)
    return (parts.pop(), rest) if len(parts) == 1 else None


def false_classes(labels: Iterable[str], named: Collection[str] = ()) -> dict[str, str]:
    """Return the labels that are no class, each with the cause. Those that the user has ``named`` are classes.

    Examples
    --------
    >>> list(false_classes(["normal", "1", "0.5"]))
    ['0.5']
    """
    distinct = sorted(set(labels))
    numbers = set(filter(_NUMBER.fullmatch, distinct))

    def cause(label: str) -> str:
        if label in numbers and not label.lstrip("+-").isdecimal():
            return "is a number with a fraction, so it is a measurement"
        if label in numbers and len(numbers) > _MOST_NUMBERS:
            return f"is one of {len(numbers):,} different numbers, so it is a measurement or an id"
        return ""

    return {label: why for label in distinct if label not in named and (why := cause(label))}


def class_order(labels: Iterable[str]) -> tuple[str, ...]:
    """Return the classes, controls first and COVID-19 last, so that the last of two is the positive one.

    The empty label marks an unlabelled image and is no class.

    Examples
    --------
    >>> class_order(["covid19", "", "pneumonia", "normal"])
    ('normal', 'pneumonia', 'covid19')
    """

    def rank(label: str) -> tuple[bool, bool, bool, int, str]:
        number = int(label) if label.isdecimal() else -1
        return label != "normal", not _CONTROL.match(label), label == "covid19", number, label

    return tuple(sorted(set(labels) - {""}, key=rank))
