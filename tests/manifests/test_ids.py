import pytest

from cxrprep.manifests.ids import count_patients, is_placeholder, normalise_id


@pytest.mark.parametrize(
    "spellings",
    [
        ["AB 12", "ab\u00a012", " Ab  12 ", "\uff21\uff22\u300012", "A\u200bB 12", "\ufeffAB\t12"],
        ["M\u00fcller-7", "MU\u0308LLER-7"],
        ["17", "17.0"],
        ["Testcase^Ann^^", "Ann Testcase", "TESTCASE, ANN"],
        ["Stra\u00dfe 1", "STRASSE 1"],
    ],
)
def test_spellings_of_one_id(spellings):
    assert len(set(map(normalise_id, spellings))) == 1
    assert count_patients(["ward"] * len(spellings), spellings) == 1


def test_different_ids_stay_different():
    ids = ["7", "007", "70", "1 11", "11 1", "111", "A-1", "A1", "1.5", "15"]
    assert len(set(map(normalise_id, ids))) == len(ids)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "^^",
        "Anonymous^^^^",
        "Anonymized^Patient",
        "DE-IDENTIFIED",
        "n/a",
        "XX^XX",
        "not recorded",
        "Doe^John",
    ],
)
def test_placeholders(text):
    assert is_placeholder(text)


@pytest.mark.parametrize(
    "text", ["0", "NA", "Anonymous 12", "ANON0001", "Patient A", "Nona^Ann", "x" * 5000 + "y"]
)
def test_somebody(text):
    assert not is_placeholder(text)
