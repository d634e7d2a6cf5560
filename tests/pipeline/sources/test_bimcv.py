import tarfile
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from cxrprep.manifests.errors import InputError
from cxrprep.pipeline.sources import bimcv
from tests.pipeline.sources.trees import archive, column, png, put, reasons, scan, sidecar


def name(subject, ending="run-1_bp-chest_vp-ap_dx"):
    return f"sub-S0{subject:04}/ses-E0{subject:04}/mod-rx/sub-S0{subject:04}_ses-E0{subject:04}_{ending}"


def pairs(*names, top="", **tags):
    noise = np.random.default_rng(0).integers(4096, size=(len(names), 48, 48), dtype=np.uint16)
    files = {}
    for stem, pixels in zip(names, noise, strict=True):
        files |= {f"{top}{stem}.json": sidecar(**tags), f"{top}{stem}.png": png(pixels)}
    return files


@pytest.mark.parametrize("top", ["", "covid19_posi/", "iteration 3/covid19_posi/"])
def test_frontal_radiographs_are_taken_from_any_layout(tmp_path, top):
    kept = [name(1), name(2, "acq-1_run-1_bp-chest_vp-pa_cr"), name(123456)]
    views = ("acq-2_run-1_bp-chest_vp-pa_dx", "run-1_bp-chest_vp-ll_dx", "run-1_bp-chest_cr")
    put(tmp_path, pairs(*kept, *(name(3, view) for view in views), top=top))
    put(tmp_path, pairs(name(4), top=top, description="LATERAL IZQ."))
    put(
        tmp_path,
        {f"{top}{name(5, 'run-1_bp-chest_ct')}.nii.gz": b"", f"{top}participants.tsv": "participant"},
    )

    found = scan("bimcv", tmp_path)

    assert column(found, "sidecar") == {f"{top}{stem}.png": f"{top}{stem}.json" for stem in kept}
    assert found.manifest["patient_id"].tolist() == ["sub-S00001", "sub-S00002", "sub-S0123456"]
    assert set(found.manifest["label"]) == {"covid19"}
    assert len(found.left_out) == 5
    assert len(scan("bimcv", tmp_path, all_images=True).manifest) == 7


@pytest.mark.parametrize(
    ("root", "top", "table"),
    [
        ("data", "covid19_neg/", "participants.tsv"),
        ("covid19_neg", "", "participants.tsv"),
        ("BIMCV-COVID19-", "", "participants.tsv"),
        ("data", "", "derivatives/labels/Labels_covid_NEG_JAN21.tsv"),
        ("data", "", "derivatives/labels/labels_SARS-cov-2_nega.tsv"),
    ],
)
def test_the_negative_set_is_neither_covid_nor_normal(tmp_path, root, top, table):
    put(tmp_path / root, pairs(name(1), top=top) | {table: ""})

    assert scan("bimcv", tmp_path / root).manifest["label"].tolist() == ["negative"]


def test_archives_give_the_same_images_and_are_read_once(tmp_path, monkeypatch):
    packed, memo = (
        put(
            tmp_path / "packed",
            {"covid19_posi_metadata.tar.gz": "", "covid19_posi_subjects_partac.tar.gz-tvf.txt": ""},
        ),
        tmp_path / "memo",
    )
    first, second = pairs(name(1), name(2), top="./covid19_posi/"), pairs(name(3), top="covid19_neg/")
    archive(packed / "covid19_posi_subjects_partab.tar.gz", first)
    archive(packed / "covid19_neg_subjects_partaa.tar.gz", second)
    opened, real = [], tarfile.open
    monkeypatch.setattr(tarfile, "open", lambda **source: opened.append(source) or real(**source))

    found, again = scan("bimcv", packed, memo=memo), scan("bimcv", packed, memo=memo)

    facts = ["id", "patient_id", "label", "view"]
    assert found.manifest[facts].equals(
        scan("bimcv", put(tmp_path / "plain", first | second)).manifest[facts]
    )
    assert {*found.manifest["member"], *found.manifest["sidecar"]} == {
        n.removeprefix("./") for n in first | second
    }
    assert again.manifest.equals(found.manifest)
    assert len(opened) == 2
    assert "lacks 2 of its archives, such as covid19_posi_subjects_partaa" in found.notes[0]


@pytest.mark.parametrize("suffix", [".tar.gz", ".tar"])
@pytest.mark.parametrize("damage", ["empty", "half", "header", "checksum"])
def test_a_damaged_archive_leaves_a_row_that_fails(tmp_path, suffix, damage):
    archive(tmp_path / "partaa.tar.gz", pairs(name(9)))
    path = archive(tmp_path / f"partab{suffix}", pairs(name(1), name(2), name(3)))
    data = bytearray(path.read_bytes())
    if damage in ("header", "checksum"):
        data[data.find(b"sub-S00002") if suffix == ".tar" else -6 if damage == "checksum" else 6000] ^= 0xFF
    path.write_bytes(data[: {"empty": 0, "half": len(data) // 2}.get(damage)])

    found = scan("bimcv", tmp_path)

    assert found.manifest[["path", "member"]].iloc[-1].tolist() == [path.name, bimcv.REST]
    assert "sub-S00009" in set(found.manifest["patient_id"])
    assert any(f"{path.name} is damaged" in note for note in found.notes)


@pytest.mark.parametrize("packed", [False, True])
def test_a_missing_sidecar_is_named_until_an_override_gives_the_polarity(tmp_path, packed):
    files = pairs(name(1), name(2))
    del files[f"{name(2)}.json"]
    _ = archive(tmp_path / "partaa.tar.gz", files) if packed else put(tmp_path, files)

    assert scan("bimcv", tmp_path).manifest["sidecar"].tolist() == [f"{name(1)}.json", f"{name(2)}.json"]
    put(tmp_path, {"overrides.csv": f"file,invert\n{name(1)}.png,no\n{name(2)}.png,no\n"})
    assert scan("bimcv", tmp_path).manifest["sidecar"].tolist() == [f"{name(1)}.json", ""]


def test_an_archive_beside_its_unpacked_files_counts_once(tmp_path):
    archive(put(tmp_path, pairs(name(1))) / "partaa.tar.gz", pairs(name(1)))

    found = scan("bimcv", tmp_path)

    assert found.manifest["path"].tolist() == [f"{name(1)}.png"]
    assert list(reasons(found).values()) == ["a second copy"]


def test_a_wrong_root_says_what_is_expected_and_where_to_get_it(tmp_path):
    for root in (tmp_path, tmp_path / "absent"):
        with pytest.raises(InputError, match=r"(?s)sub-S\*/ses-E\*/mod-rx.*bimcv\.cipf\.es"):
            scan("bimcv", root)


def test_the_name_rule_against_a_third_partys_manual_views(shared):
    lines = (shared / "data/bimcv/bimcv_covid_manual_projection_labels.yml").read_text().splitlines()
    kept = Counter(
        view for path, view in (line.split(": ") for line in lines if line) if not bimcv.rejection(path)
    )

    assert kept == {"frontal": 49}  # Of 98 frontals and 127 laterals.


def test_the_authors_list_overrides_the_name_rule(shared, tmp_path):
    table = shared / "data/authors/evaluation_folds.csv"
    files = pd.read_csv(table).query("source == 'BIMCV'")["file"]
    put(tmp_path, dict.fromkeys([*files, f"{name(1)}.png"], b""))

    listed = scan("bimcv", tmp_path, manifest=table).manifest

    assert (len(listed), listed["patient_id"].nunique()) == (2167, 1183)
    assert sum(not bimcv.rejection(file) for file in files) == 1964
