"""When two spellings are one patient id, and which values are nobody's."""

import re
import unicodedata
from collections.abc import Iterable

_PLAIN = re.compile(r"[A-Za-z0-9_-]*")
_SEPARATORS = re.compile(r"[\s,^]+")
_DIGIT = re.compile(r"\d")
_PLACEHOLDER = re.compile(
    "(?:anon(?:ym(?:ous|e|i[sz]ed|isiert)?)?|deid(?:entified)?|removed|redacted|blinded|unknown|unk|missing|dummy"
    "|not|no|none|null|nan|na|empty|blank|recorded|available|applicable|known|given|provided|specified|unspecified"
    "|patient|subject|first|last|name|id|(?:john|jane)doe|doe(?:john|jane)|xx|xxx"
    "|withheld|undefined|unnamed|tbd)*"
)
_NO_VALUE = re.compile(r"#(REF!|VALUE!|NAME\?|NUM!|DIV/0!|SPILL!)|-(1|9+)(\.0)?", re.IGNORECASE)
"""A spreadsheet's errors, and the numbers that statistics programs write for a missing value."""
_DASHES = re.compile("[\u2010-\u2015\u2212]")
_LONGEST_PLACEHOLDER = 40  # Which also bounds the pattern's backtracking.


def normalise_id(text: str) -> str:
    """Return the form in which patient ids, people's names and sources' names are compared.

    Unicode forms, invisible characters, kinds of dash, letter case and spacing do not count, nor does the ``.0``
    that a spreadsheet gives a number. The words of a name may come in any order.

    Examples
    --------
    >>> [normalise_id(text) for text in (" AB\u00a012", "17.0", "Testcase^Ann^^", "Ann Testcase")]
    ['ab 12', '17', 'ann testcase', 'ann testcase']
    """
    if _PLAIN.fullmatch(text):
        return text.lower()
    if not text.isascii():
        folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
        text = "".join(character for character in folded if unicodedata.category(character) != "Cf")
        text = _DASHES.sub("-", text)
    words = _SEPARATORS.sub(" ", text.lower()).split()
    return " ".join(words).removesuffix(".0") if _DIGIT.search(text) else " ".join(sorted(words))


def is_placeholder(text: str) -> bool:
    """Return whether a value stands for a missing id, as ``Anonymous^^^``, ``XX`` and ``not recorded`` do.

    ``Anonymous 12`` is somebody.
    """
    if _NO_VALUE.fullmatch(text):
        return True
    if _DIGIT.search(text):
        return False
    letters = re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())
    if len(letters) == 2 and letters == text.casefold() != "xx":  # Initials, such as NA.
        return False
    return len(letters) <= _LONGEST_PLACEHOLDER and _PLACEHOLDER.fullmatch(letters) is not None


def count_patients(sources: Iterable[str], patient_ids: Iterable[str]) -> int:
    """Return the number of different patient ids, each within its source."""
    spelled = set(zip(sources, patient_ids, strict=True))
    patients = {(source, normalise_id(text)) for source, text in spelled if not is_placeholder(text)}
    return len(patients)
