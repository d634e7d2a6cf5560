"""One spelling for a patient's sex and age, however a table or a header writes them."""

import re
from datetime import date

from cxrprep.manifests.labels import normalise_key, tidy_cell

OLDEST = 89
"""Greater ages are so rare that they can identify a person, and are pooled (HIPAA's Safe Harbor rule)."""
POOLED_AGE = f"{OLDEST + 1}+"

_SEXES = {
    **dict.fromkeys(("f", "w", "female", "woman", "women", "girl"), "female"),
    **dict.fromkeys(("m", "male", "man", "men", "boy"), "male"),
    **dict.fromkeys(("o", "other"), "other"),
    **dict.fromkeys(("u", "unk", "unknown", "none", "missing", "notspecified", "notrecorded"), ""),
}
_AGE = re.compile(r"(\d+(?:[.,]\d+)?) ?(?:([ymwd])[a-z /.]*)?")
_IN_A_YEAR = {"y": 1.0, "m": 12.0, "w": 365.25 / 7, "d": 365.25}
_SEVERAL_UNITS = re.compile(r"^(\d+ ?y)[a-z ,]*\d+ ?[mwd][a-z]*$")
_BAND = re.compile(r"[\[(]?(\d{1,3}) ?(?:[-\u2013]|to|, ) ?(\d{1,3})[\])]?")
_OPEN_BAND = re.compile(
    r"(>=?|\u2265|over|<=?|\u2264|under)? ?(\d{1,3}) ?(\+|(?:or|and) (?:older|over|above))?"
)
_IMPOSSIBLE = 125
"""From here on a number is a code for "unknown", or a year."""
_PLACEHOLDER_BIRTH = date(1901, 1, 1)
"""Anonymisers write this date of birth, or an earlier one."""


def canonical_sex(text: str) -> str:
    """Return ``female``, ``male`` or ``other`` where the text means that, else the text in lower case.

    Examples
    --------
    >>> [canonical_sex(text) for text in ("F", "Male", "unknown", "2")]
    ['female', 'male', '', '2']
    """
    return _SEXES.get(normalise_key(text), tidy_cell(text))


def canonical_age(text: str) -> str:
    """Return an age in completed years, `POOLED_AGE` for any over `OLDEST`, or nothing if it is no age.

    A band, such as ``40-49`` or ``65+``, stays a band.

    Examples
    --------
    >>> [canonical_age(text) for text in ("058Y", "58.7", "18 months", "93", "40 to 49", "1950-02-03")]
    ['58', '58', '1', '90+', '40-49', '']
    """
    text = _SEVERAL_UNITS.sub(r"\1", tidy_cell(text))
    if match := _AGE.fullmatch(text):
        return _years(int(float(match[1].replace(",", ".")[:20]) / _IN_A_YEAR[match[2] or "y"]))
    if match := _BAND.fullmatch(text):
        first, last = map(int, match.groups())
        return _years(first) if first > OLDEST else f"{first}-{last}" * (first <= last)
    if match := _OPEN_BAND.fullmatch(text):
        sign, years = match[1] or "", int(match[2])
        if sign in ("<", "under", "<=", "\u2264"):
            return f"0-{max(years - (sign in ('<', 'under')), 0)}"
        return f"{min(years + (sign in ('>', 'over')), OLDEST + 1)}+"
    return ""


def age_on(day: str, birth: str) -> str:
    """Return the `canonical_age` on a day, from two dates as DICOM writes them; nothing if either is not real.

    Examples
    --------
    >>> age_on("20200301", "19500302"), age_on("20200301", "19000101")
    ('69', '')
    """
    try:
        now, born = (date.fromisoformat(text.replace(".", "")) for text in (day, birth))
    except ValueError:
        return ""
    if not _PLACEHOLDER_BIRTH < born < now:
        return ""
    return _years(now.year - born.year - ((now.month, now.day) < (born.month, born.day)))


def _years(years: int) -> str:
    return str(years) if years <= OLDEST else POOLED_AGE if years < _IMPOSSIBLE else ""
