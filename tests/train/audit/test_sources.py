import pandas as pd
import pytest

from cxrprep.manifests.errors import InputError
from cxrprep.train.audit.sources import describe_sources, source_columns, sources_of, varying_sources


def test_cramers_v_of_two_sources_and_two_classes_is_the_phi_coefficient():
    sources, labels = list("aaaabbbb"), list("xxxxxyyy")

    found = describe_sources(sources, labels)

    assert found["cramers_v"] == pytest.approx((4 * 3 - 0 * 1) / (4 * 4 * 5 * 3) ** 0.5)
    assert found["one_class"] == {"a": "x"}
    assert describe_sources(sources[4:], labels[4:])["cramers_v"] is None
    assert describe_sources(sources, ["x"] * 8)["cramers_v"] == 0


def test_only_columns_that_name_a_source_and_tell_images_apart_are_used():
    table = pd.DataFrame(
        {
            "label": list("xyxyxyxy"),
            "Hospital Name": list("aaaabbbb"),
            "origin": list("ppppqqqq"),
            "scanner_model": list("mmnnmmnn"),
            "manufacturer": ["Acme", "ACME"] * 4,
            "station": list("12345678"),
            "source": "table",
        }
    )

    assert list(varying_sources(table, range(8))) == ["Hospital Name", "scanner_model"]
    assert varying_sources(table[["label", "manufacturer", "station", "source"]], range(8)).empty


def test_the_manifests_own_source_still_counts_when_another_column_is_asked_for():
    manifest = pd.DataFrame({"source": list("aabb"), "ward": list("xyxy")})

    kept = source_columns(manifest, "ward", range(4))

    assert varying_sources(kept, range(4), "ward").to_dict("list") == {
        "ward": list("xyxy"),
        "original_source": list("aabb"),
    }


def test_each_of_the_users_own_datasets_is_a_source():
    manifest = pd.DataFrame({"source": ["folder", "folder", "rsna"], "dataset": ["ill", "well", "covidx"]})

    assert sources_of(manifest).tolist() == ["ill", "well", "rsna"]
    assert sources_of(manifest, "DATASET").tolist() == ["ill", "well", "covidx"]
    with pytest.raises(InputError, match="--keep-column site"):
        sources_of(manifest, "site")
