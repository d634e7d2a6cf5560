from tests.pipeline.sources.trees import column, put, scan

TABLE = (
    "patient_id,image_id,sex,projection\n024e7871,09258248,f,pa\n024e7871,341e2287,f,ap\n1e5,0000abcd,m,ap\n"
)


def test_ids_stay_text_and_a_missing_image_keeps_its_row(tmp_path):
    put(put(tmp_path, {"data.csv": TABLE}), ["png/09258248.png", "png/341e2287.png"])

    assert column(scan("ir", tmp_path), "patient_id") == {
        "png/09258248.png": "024e7871",
        "png/341e2287.png": "024e7871",
        "png/0000abcd.png": "1e5",
    }


def test_the_raw_nifti_release_is_preferred_and_never_mixed_with_the_equalised_one(tmp_path):
    files = ["png/09258248.png", "png/0000abcd.png", "nii/09258248.nii.gz", "nii/341e2287.nii.gz"]

    found = scan("ir", put(put(tmp_path, files), {"data.csv": TABLE}))

    assert found.manifest["path"].tolist() == [
        "nii/09258248.nii.gz",
        "nii/341e2287.nii.gz",
        "nii/0000abcd.nii.gz",
    ]
    assert found.left_out["path"].tolist() == files[:2]


def test_the_real_repository(shared):
    manifest = scan("ir", shared / "data/ir").manifest

    assert (len(manifest), manifest["patient_id"].nunique()) == (243, 71)
    assert manifest["view"].value_counts().to_dict() == {"ap": 194, "pa": 49}
