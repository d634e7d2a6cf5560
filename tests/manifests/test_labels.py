import pytest

from cxrprep.manifests.labels import canonical_label, class_order


@pytest.mark.parametrize(
    ("label", "spellings"),
    [
        (
            "covid19",
            ["COVID-19", "Covid 19", "covid_19", "COVID", "COVID+", "SARS-CoV-2", "Pneumonia/Viral/COVID-19"],
        ),
        ("normal", [" NORMAL ", "No Finding", "Healthy", "regular"]),
        ("pneumonia", ["PNEUMONIA", "non-COVID pneumonia"]),
        ("1", ["1", "1.0", "1,00"]),
        ("", ["", "N/A", "NaN", "-"]),
    ],
)
def test_spellings_of_one_class(label, spellings):
    assert {canonical_label(spelling) for spelling in spellings} == {label}


@pytest.mark.parametrize(
    "text", ["negative", "non-covid", "covid-", "covid (-)", "covid?", "viral pneumonia", "-1"]
)
def test_what_does_not_mean_a_class_is_kept(text):
    assert canonical_label(text.upper()) == text


@pytest.mark.parametrize(
    "classes",
    [
        ("normal", "pneumonia", "covid19"),
        ("non-covid", "covid19"),
        ("negative", "positive"),
        ("normal", "effusion", "nodule"),
        ("0", "2", "10"),
    ],
)
def test_controls_come_first(classes):
    assert class_order([*reversed(classes), ""]) == classes
