"""From real files, through a build, to who is joined with whom. All the people are made up."""

import gzip
import random

import numpy as np
import pandas as pd
import pytest

from cxrprep.cache import open_dataset
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.patients import find_patients, missing_id_notes
from cxrprep.pipeline.build import Job, build
from cxrprep.pipeline.scan.options import ScanOptions
from cxrprep.train.audit.patients import patients_of
from tests.dicom_files import write_dicom
from tests.pipeline.sources.trees import scan


def films(root, rows):
    """Write a DICOM file and a line of ``t.csv`` for each row. Capitalised names are header keywords."""
    lines = []
    for number, row in enumerate(rows):
        seed = row.get("pixels", [number, *root.name.encode()])
        tags = {"PatientID": "", "PatientName": "", "StudyInstanceUID": ""}
        tags |= {name: value for name, value in row.items() if name[0].isupper()}
        pixels = np.random.default_rng(seed).integers(4096, size=(8, 8), dtype=np.uint16)
        path = write_dicom(root / row.get("path", f"{number}.dcm"), pixels, SOPInstanceUID="1.2.3", **tags)
        lines.append(
            {"path": path.name} | {name: row[name] for name in row if name[0].islower() and name != "pixels"}
        )
    pd.DataFrame(lines).to_csv(root / "t.csv", index=False)
    return root


def scanned(root, rows, **options):
    return scan("table", films(root, rows), manifest=root / "t.csv", **options)


def built(root, rows, **options):
    options = ScanOptions(manifest=films(root, rows) / "t.csv", **options)
    where = {"cache": root.parent / "cache", "name": root.name}
    build(
        Job(
            source="table",
            scan=options,
            features=["cxr"],
            settings={"size": 32},
            sketch=False,
            workers=1,
            **where,
        )
    )
    return open_dataset(*where.values())


def groups(found):
    return find_patients(found.manifest).groups.tolist()


def test_a_given_id_meets_a_headers_without_the_key_and_the_headers_is_not_stored(tmp_path, monkeypatch):
    headers = built(tmp_path / "a", [{"PatientID": "MRN 1"}, {"PatientID": "MRN 2"}])
    table = built(tmp_path / "b", [{"patient_id": "mrn\u00a01"}, {"patient_id": "mrn 3"}])
    monkeypatch.setenv("CXRPREP_KEY", "another")

    assert patients_of(headers, table)[0].groups.tolist() == [0, 1, 0, 2]
    stored = b"".join(gzip.decompress(path.read_bytes()) for path in (tmp_path / "cache").rglob("*.gz"))
    assert b"mrn 2" not in stored.lower()


def test_given_ids_need_no_key_and_meet_headers_wherever_the_key_is(tmp_path, monkeypatch):
    headers = built(tmp_path / "a", [{"PatientID": "R1"}])
    monkeypatch.setenv("CXRPREP_KEY", "another")
    other_key = built(tmp_path / "b", [{"patient_id": "R1"}])
    monkeypatch.delenv("CXRPREP_KEY")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "a/t.csv"))  # No folder can be made in a file.
    no_key = built(tmp_path / "c", [{"patient_id": "r1"}])

    assert patients_of(other_key, no_key)[0].groups.tolist() == [0, 0]
    with pytest.raises(InputError, match="cannot be compared"):
        patients_of(headers, no_key)
    with pytest.raises(InputError, match="CXRPREP_KEY"):
        scanned(tmp_path / "d", [{"PatientID": "R1"}])
    monkeypatch.setenv("CXRPREP_KEY", "tests")
    assert patients_of(headers, other_key, no_key)[0].groups.tolist() == [0, 0, 0]


def test_headers_join_given_ids_with_a_word_unless_the_table_alone_is_trusted(tmp_path):
    rows = [{"patient_id": f"P{n}", "PatientID": f"R{max(n, 1)}"} for n in range(4)]

    found = find_patients(scanned(tmp_path, rows).manifest)

    assert found.groups.tolist() == [0, 0, 1, 2]
    assert "2 images" in found.joins[0]
    assert "--given-ids-only" in found.joins[0]
    assert groups(scanned(tmp_path, rows, given_ids_only=True)) == [0, 1, 2, 3]


def test_the_pattern_and_the_table_both_count(tmp_path):
    rows = [("p1_a.dcm", "A"), ("p2_a.dcm", "A"), ("p2_b.dcm", ""), ("p3_a.dcm", "B")]
    rows = [{"path": path, "patient_id": patient} for path, patient in rows]

    assert groups(scanned(tmp_path, rows, patient_pattern=r"p\d")) == [0, 0, 0, 1]


@pytest.mark.parametrize("tags", [{"PatientID": "4711"}, {"StudyInstanceUID": "1.2"}])
def test_a_header_value_that_most_patients_share_is_nobody(tmp_path, tags):
    found = scanned(tmp_path, [{"patient_id": patient, **tags} for patient in ("A", "B", "C", "", "")])

    assert groups(found) == [0, 1, 2, 3, 4]
    assert "most of the dataset's patients share" in " ".join(found.notes)


def test_a_study_keeps_its_images_together_and_is_no_patient(tmp_path):
    found = scanned(
        tmp_path, [{"PatientID": "0000", "StudyInstanceUID": uid} for uid in ("1.1", "1.1", "1.2")]
    )

    assert groups(found) == [0, 0, 1]
    placeholder, missing = missing_id_notes(found.manifest)
    assert placeholder.startswith("3 images have a placeholder")
    assert missing.startswith("No image has a patient id")


def test_a_name_joins_only_images_that_have_no_id(tmp_path):
    people = [("1", "Twin^Al"), ("2", "Twin^Al"), ("", "Twin^Al"), ("3", "Only^Bo"), ("", "ONLY^BO^^")]
    people += [("", "Lone^Cy"), ("", "Lone^Cy"), ("4", "Other^Di"), ("5", "Else^Ed")]

    found = find_patients(
        scanned(tmp_path, [{"PatientID": i, "PatientName": name} for i, name in people]).manifest
    )

    assert found.groups.tolist() == [0, 1, 2, 3, 3, 4, 4, 5, 6]
    assert np.flatnonzero(found.ambiguous).tolist() == [2]


@pytest.mark.parametrize("heading", ["patient", "patient_id"])
def test_each_cell_is_judged_by_itself(tmp_path, heading):
    cells = ["P001", "not recorded", "Ann Testcase", "Testcase, Ann", "not recorded"]

    found = scanned(tmp_path, [{heading: cell} for cell in cells])

    assert found.manifest["patient_id"][0] == "P001"
    assert "testcase" not in found.manifest.to_csv().lower()
    assert groups(found) == [0, 1, 2, 2, 3]


@pytest.mark.parametrize(
    ("sources", "people"),
    [((None, None), 1), (("North", None), 1), (("St A", "st\u00a0a"), 1), (("North", "South"), 2)],
)
@pytest.mark.parametrize("column", ["patient_id", "PatientID"])
def test_equal_ids_are_one_person_unless_both_name_different_sources(tmp_path, sources, people, column):
    one = built(tmp_path / "a", [{"patient_id": "1"}], source_name=sources[0])
    other = built(tmp_path / "b", [{column: "1"}], source_name=sources[1])

    found = patients_of(one, other)[0]

    assert len(set(found.groups)) == people
    assert any("--source-name" in note for note in found.joins) == (people == 1)


def test_equal_bytes_are_joined_whatever_their_overrides(tmp_path):
    one = built(tmp_path / "a", [{"pixels": 1, "rotate": "90"}, {"pixels": 2, "invert": "yes"}])
    other = built(tmp_path / "b", [{"pixels": 2}, {"pixels": 1, "rotate": "180"}, {"pixels": 3}])

    assert patients_of(one, other)[0].groups.tolist() == [0, 1, 1, 0, 2]


@pytest.mark.parametrize("seed", range(12))
def test_made_up_people_are_found_again_from_any_chain_of_evidence(tmp_path, seed):
    """Each image shares one random kind of evidence with its person's image before it, and strangers share none."""
    rng = random.Random(seed)
    spell = [str, str.lower, lambda text: text.replace(" ", "\u00a0"), lambda text: text.replace(" ", "  ")]
    images = []
    for person in range(10):
        own = [{"person": person}]
        for link in range(rng.randrange(4)):
            before, new = own[-1], {"person": person}
            kind = rng.choice(["id", "id", "study", "bytes"])
            if kind == "study":
                new["StudyInstanceUID"] = before.setdefault("StudyInstanceUID", f"1.{person}.{link}")
            elif kind == "bytes":
                before.setdefault("pixels", 10 * person + link)
                new = {name: before[name] for name in before if name != "patient_id"}
                new["rotate"] = rng.choice(["", "90"])
            else:
                known = before.get("patient_id") or before.get("PatientID")
                known = " ".join(known.split()) if known else f"ID {person}-{link}"
                before.setdefault("patient_id", known)
                column = rng.choice(["patient_id", "PatientID"])
                new[column] = rng.choice(spell if column == "patient_id" else spell[:2])(known)
            own.append(new)
        images += own
    for image in images:  # Copies of one file must have one header.
        twins = [each for each in images if each.get("pixels", -1) == image.get("pixels", -2)]
        image |= {name: value for twin in twins for name, value in twin.items() if name[0].isupper()}
    for image in images:
        image["PatientName"] = (
            ["Same^Name", "Anonymous^^"][image["person"] % 2] if "PatientID" in image else ""
        )
        image.setdefault("PatientID", ["", "ANONYMOUS", "000"][image["person"] % 3])
        image.setdefault("patient_id", rng.choice(["", "unknown", "n/a"]))
    rng.shuffle(images)
    sides = [images[::2], images[1::2]]

    found = patients_of(*(built(tmp_path / name, side) for name, side in zip("ab", sides, strict=True)))[0]

    people = [image["person"] for side in sides for image in side]
    assert found.groups.tolist() == pd.factorize(np.array(people))[0].tolist()


@pytest.mark.parametrize("missing", ["#REF!", "#VALUE!", "#DIV/0!", "-1", "-999.0", "withheld"])
def test_a_mark_for_a_missing_id_joins_no_strangers_and_a_typographic_dash_parts_nobody(missing):
    manifest = pd.DataFrame({"patient_id": [missing, missing, "P-1", "P\u20131", "P\u20111"]})

    assert pd.factorize(find_patients(manifest).groups)[0].tolist() == [0, 1, 2, 2, 2]
