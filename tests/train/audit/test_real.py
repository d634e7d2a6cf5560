"""The copy search and the audit on real radiographs, CT slices and ultrasound."""

import numpy as np
import pytest

from cxrprep.cache import open_dataset
from cxrprep.cache.sketches.rows import Sketches
from cxrprep.pipeline.build.execution import build
from cxrprep.pipeline.build.job import Job
from cxrprep.pipeline.scan.options import ScanOptions
from cxrprep.train.audit.copies import find_copies
from cxrprep.train.audit.inspection import audit
from cxrprep.train.audit.oddities import find_oddities


@pytest.fixture(scope="module")
def cache(shared, tmp_path_factory):
    cache, data = tmp_path_factory.mktemp("real"), shared / "data"
    table = ScanOptions(manifest=data / "cxr3" / "labels.csv", keep_columns=("origin", "ir_image_id"))
    for name, source in {"cxr3": "table", "ir": "ir", "ct2": "folder", "pocus": "pocus"}.items():
        scan = table if source == "table" else ScanOptions()
        build(
            Job(
                source=source,
                root=data / name,
                cache=cache,
                name=name,
                scan=scan,
                features=("sketch",),
                workers=1,
            )
        )
    return cache


def test_the_known_copies_are_found_and_no_others(cache):
    data = open_dataset(cache, "cxr3", "ir")
    copies = find_copies(data)
    a, b = (data.manifest.take(copies[end]).reset_index() for end in "ab")

    across = a["ir_image_id"] == b["id"]

    assert across.sum() == 79
    assert (
        list(zip(a["patient_id"][~across], b["patient_id"][~across], strict=True))
        == [("cohen-178", "cohen-97")] * 4
    )


def test_the_origin_gives_away_covid19(cache):
    results = audit(cache, ["cxr3"]).results

    assert results["shortcuts"]["given_away_by_source"] == {"covid19": 1.0}
    assert results["shortcuts"]["source_columns"]["origin"] == pytest.approx(2 / 3, abs=0.01)
    assert results["findings"][0]["text"].startswith("The source gives away COVID-19")
    assert [
        (each["id"], each["rotate"]) for each in results["oddities"] if each["rotate"] or each["invert"]
    ] == [
        ("normal/00003490_011.jpg", 180)  # It is upside down in the public data.
    ]


def test_slices_and_frames_do_not_collapse_into_a_few_groups(cache):
    slices = audit(cache, ["ct2"]).results

    assert slices["groups"] > 600
    assert not any(link["labels_disagree"] for link in slices["copies"])
    assert find_copies(open_dataset(cache, "pocus")).empty


@pytest.mark.parametrize("name", ["cxr3", "ir", "ct2", "pocus"])
def test_planted_faults_are_found_with_few_false_alarms(cache, name):
    sketches = Sketches([open_dataset(cache, name)])
    images = sketches[np.arange(len(sketches))]["thumbnail"]
    planted = {
        row: [(True, 0), (False, 1), (False, 2), (False, 3)][row // 9 % 4] for row in range(0, len(images), 9)
    }
    for row, (invert, turns) in planted.items():
        images[row] = np.rot90(255 - images[row] if invert else images[row], turns)

    found = {each.position: (each.invert, each.rotate // 90) for each in find_oddities([images])}

    alarms = [fix for row, fix in found.items() if row not in planted]
    assert len(found.items() & planted.items()) >= 0.9 * len(planted)
    assert len(alarms) <= 0.05 * len(images)
    assert sum(map(any, alarms)) <= 0.01 * len(images)
