"""One spelling for each class, view and part of a split, however a table or a folder writes it."""

import re
import unicodedata
from collections.abc import Iterable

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
    **dict.fromkeys(("train", "training", "trainset", "trainingset"), "train"),
    **dict.fromkeys(
        ("val", "valid", "validate", "validation", "valset", "validationset", "dev"), "validation"
    ),
    **dict.fromkeys(("test", "testing", "testset"), "test"),
}
_NO_VALUE = frozenset(("na", "n/a", "nan", "null", "?", "-", "#n/a", "#ref!", "#value!", "#name?", "#div/0!"))
_CONTROL = re.compile(r"(normal|negative|neg|control|false|0)$|no[nt]?([\W_]|covid|$)")


def squash(text: str) -> str:
    """Drop letter case, spaces and punctuation, so that ``Patient ID`` and ``patient_id`` are equal."""
    return re.sub(r"[\W_]+", "", _fold_case(text))


def _fold_case(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _tidy(text: str) -> str:
    text = " ".join(_fold_case(text).split())
    return "" if text in _NO_VALUE else text


def canonical_label(text: str) -> str:
    """Return ``normal``, ``pneumonia`` or ``covid19`` where the text means that, else the text in lower case.

    Examples
    --------
    >>> [canonical_label(text) for text in ("COVID-19", "No Finding", "non-COVID", "COVID-", "1.0")]
    ['covid19', 'normal', 'non-covid', 'covid-', '1']
    """
    text = _tidy(text)
    if re.search(r"[-\u2212\u2013?]\)?$|^[!~]", text):  # "COVID-" and "COVID?" do not mean COVID-19.
        return text
    return _LABELS.get(squash(text), re.sub(r"^(-?\d+)[.,]0+$", r"\1", text))


def canonical_view(text: str) -> str:
    """Return ``ap``, ``pa`` or ``lateral`` where the text means that, else the text in lower case."""
    return _VIEWS.get(squash(text), _tidy(text))


def canonical_part(text: str) -> str:
    """Return ``train``, ``validation`` or ``test`` where the text means that, else the text in lower case."""
    return _PARTS.get(squash(text), _tidy(text))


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
