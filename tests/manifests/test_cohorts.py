import pandas as pd
import pytest

from cxrprep.manifests.cohorts import COHORTS, draw
from cxrprep.pipeline.sources import SOURCES, covidx


def images(source, label, count, collection="", each=3):
    return pd.DataFrame(
        {
            "id": [f"{collection}{source}-{label}-{n}" for n in range(count)],
            "source": source,
            "patient_id": [str(n // each) for n in range(count)],
            "label": label,
            "collection": collection,
        }
    )


@pytest.fixture(scope="module")
def everything():
    listed = [
        ("rsna", "normal", 9000),
        ("nih", "pneumonia", 6200),
        ("cohen", "covid19", 500),
        ("cohen", "pneumonia", 30),
    ]
    copies = [(source, "covid19", 200) for source in ("bimcv", "ricord", "sbu", "ir")]
    built = {"bimcv": 3000, "ar": 250, "ricord": 1200, "ir": 243, "sbu": 6548}
    frames = [images(*part, "covidx") for part in listed + copies]
    return pd.concat(
        [*frames, *(images(source, "covid19", n) for source, n in built.items())], ignore_index=True
    )


def drawn(name, manifest):
    return manifest.iloc[draw(name, manifest).rows]


def test_the_published_counts_add_up_to_the_papers_totals():
    assert [sum(quota.published for quota in cohort.quotas) for cohort in COHORTS.values()] == [7701, 17971]
    assert {source for cohort in COHORTS.values() for source in cohort.sources} <= set(SOURCES)


def test_found_stands_beside_published(everything):
    assert drawn("evaluation", everything)["label"].value_counts().tolist() == [2567] * 3
    counts = draw("test-2", everything).counts
    assert counts["found"].tolist() == [6284, 3478, 249, 977, 243, 6548]
    assert counts["published"].tolist()[-1] == 6740


def test_no_evaluation_patient_is_in_test_2(everything):
    evaluation, test = (
        {*(rows := drawn(name, everything))["source"] + rows["patient_id"]} for name in COHORTS
    )

    assert not evaluation & test


def test_copies_count_once(everything):
    for name in COHORTS:
        assert (
            not drawn(name, everything)
            .query("collection != '' and source in ['bimcv', 'ricord', 'sbu', 'ir']")
            .size
        )
    alone = everything[everything["collection"] == "covidx"]
    assert draw("test-2", alone).counts["found"].tolist()[2:] == [0, 200, 200, 200]


def test_a_draw_depends_on_neither_order_nor_other_sources_nor_a_second_build(everything):
    covidx_only = everything[everything["collection"] == "covidx"]
    whole = drawn("evaluation", everything)

    assert sorted(drawn("evaluation", pd.concat([everything[::-1], everything]))["id"]) == sorted(whole["id"])
    assert {*drawn("evaluation", covidx_only).query("source != 'bimcv'")["id"]} == {
        *whole.query("source != 'bimcv'")["id"]
    }


def test_the_real_version_9a(shared):
    lists = sorted((shared / "data/covidx/labels").glob("*COVIDx9A*"))
    manifest = pd.DataFrame([row for path in lists for row in covidx.read_list(path)])

    assert draw("evaluation", manifest).counts["found"].tolist() == [2567, 2567, 400, 200]
    assert draw("test-2", manifest).counts["found"].tolist() == [8185 - 2567, 5655 - 2567, 0, 977, 0, 6740]
