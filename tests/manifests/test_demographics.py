import pytest
from hypothesis import given
from hypothesis import strategies as st

from cxrprep.manifests.demographics import age_on, canonical_age, canonical_sex

AGES = {
    "58": ["58", "058Y", "58.0", "58,9", "58 years", "58 y/o", "58y 3m", "700M"],
    "0": ["0", "003D", "051W", "11 months"],
    "2": ["024M", "731 days", "105W"],
    "89": ["089Y", "89.9"],
    "90+": ["90", "104", "095Y", ">89", "90+", ">= 95", "90 or older", "90-99", "1100M"],
    "40-49": ["40-49", "40 to 49", "[40, 49]"],
    "0-17": ["<18", "<=17"],
    "": ["", "N/A", "unknown", "-1", "999", "1950", "1950-02-03", "03/02/1950", "born 1931"],
}


@pytest.mark.parametrize(("age", "spellings"), AGES.items())
def test_an_age_has_one_spelling(age, spellings):
    assert {text: canonical_age(text) for text in spellings} == dict.fromkeys(spellings, age)


@given(st.text("0123456789ymwd +-<>=.,", max_size=8))
def test_spelling_twice_changes_nothing(text):
    assert canonical_age(canonical_age(text)) == canonical_age(text)
    assert canonical_sex(canonical_sex(text)) == canonical_sex(text)


@pytest.mark.parametrize(
    ("birth", "age"),
    [("19600301", "60"), ("19600302", "59"), ("1960.03.01", "60"), ("19250101", "90+")]
    + [(birth, "") for birth in ("", "19000101", "00010101", "20200301", "20210101", "19601340")],
)
def test_an_age_from_dates_counts_birthdays_and_ignores_placeholders(birth, age):
    assert age_on("20200301", birth) == age
