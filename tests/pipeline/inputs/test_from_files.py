"""One file gets one answer, and it is the one that a build gives."""

import dataclasses
import os
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cxrprep.cache import open_dataset
from cxrprep.manifests.errors import CacheError, InputError
from cxrprep.pipeline.build.execution import build
from cxrprep.pipeline.build.job import Job
from cxrprep.pipeline.extract import Extractor
from cxrprep.pipeline.inputs.from_files import features_from_files
from cxrprep.pipeline.readers.options import ReadSettings
from tests.dicom_files import write_dicom
from tests.pipeline.readers.pictures import levels, noise, saved

CXR = Extractor.of("cxr", {"size": 16}).recipe()


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "images"
    for label in ("normal", "covid19"):
        (root / label).mkdir(parents=True)
    for number, name in enumerate(["normal/a.png", "normal/b.png", "covid19/a.png", "covid19/c.png"]):
        (root / name).write_bytes(saved(levels(8) // (number + 1), "PNG"))
    write_dicom(root / "covid19/d.dcm", noise(12, (3, 20, 24)))
    return root


def answers(paths, recipes=(CXR,), notes=None, **options):
    found = features_from_files(recipes, paths, note=([] if notes is None else notes).append, **options)
    return {(each.path.absolute(), each.frame): each.error or each.arrays for each in found}


def built(root, features=("cxr",), **settings):
    cache = root.parent / "cache"
    settings = {"size": 16} | settings
    build(Job(source="folder", root=root, cache=cache, features=features, settings=settings, workers=1))
    return open_dataset(cache, "folder")


def cached(root, data, feature="cxr"):
    rows = zip(data.column("path"), data.column("frame"), data[feature][:], strict=True)
    return {(root / path, int(frame) if frame else None): row for path, frame, row in rows}


def test_named_found_and_built_files_have_the_same_overrides(root, monkeypatch):
    (root / "overrides.csv").write_text(
        "id,frame,invert,rotate,window\nnormal/a.png,,yes,,\nC.png,,,90,\nd.dcm,1,,,900/800\ncovid19/d.dcm#2,,yes,,\n"
    )
    expected = cached(root, built(root))
    monkeypatch.chdir(root / "covid19")

    for paths in ([root], [root / "normal", "."], [*root.glob("normal/*"), "a.png", "c.png", "d.dcm"]):
        found = answers(paths)
        assert found.keys() == expected.keys()
        for key, row in expected.items():
            assert_array_equal(found[key]["cxr"], row)


def test_a_line_for_another_file_of_the_same_name_is_not_applied(root):
    plain, notes = answers([root]), []
    (root / "b.png").write_bytes(saved(levels(8), "PNG"))
    (root / "overrides.csv").write_text("path,invert\nb.png,yes\na.png,yes\ngone.png,yes\n")

    for paths in ([root / "normal"], [root / "normal/a.png", root / "normal/b.png"]):
        for key, arrays in answers(paths, notes=notes).items():
            assert_array_equal(arrays["cxr"], plain[key]["cxr"])
    assert all("Line 3" in note for note in notes)
    assert len(notes) == 2


def test_a_trained_image_keeps_its_overrides_wherever_it_goes(root, tmp_path):
    (root / "overrides.csv").write_text(
        "path,invert,rotate,window\nnormal/b.png,yes,270,\ncovid19/c.png,,,30/40\n"
    )
    data, notes = built(root), []
    images, expected = data.manifest.assign(digest=data.identities), cached(root, data)
    copies = {"normal/b.png": tmp_path / "renamed.png", "covid19/c.png": tmp_path / "c.png"}
    for name, copy in copies.items():
        shutil.copy(root / name, copy)

    found = answers(copies.values(), notes=notes, images=images)

    for name, copy in copies.items():
        assert_array_equal(found[copy, None]["cxr"], expected[root / name, None])
    assert notes == ["Read 2 images with the same overrides as in training."]

    (tmp_path / "overrides.csv").write_text("path,invert\nrenamed.png,no\n")
    (arrays,) = answers([tmp_path / "renamed.png"], images=images).values()
    assert_allclose(arrays["cxr"], 255 - expected[root / "normal/b.png", None], atol=1)


def test_what_a_folder_leaves_out_is_said(root):
    (root / "overrides.csv").write_text("path,exclude\nnormal/b.png,yes\n")
    write_dicom(root / "normal/report.dcm", levels(12), Modality="SR")
    notes = []

    in_folder = answers([root], notes=notes)
    named = answers([root / "normal/report.dcm", root / "normal/b.png"])

    assert not in_folder.keys() & named.keys()
    assert any("Left out 2 files" in note for note in notes)
    refusal, arrays = named.values()
    assert ("not an image" in refusal, arrays["cxr"].shape) == (True, (16, 16))


def test_each_feature_is_read_by_its_own_recipe(root):
    shutil.rmtree(root / "normal")
    write_dicom(root / "covid19/e.dcm", levels(12), WindowCenter=1500, WindowWidth=2000)
    built(root, ("mf",))
    data = built(root, voi="range")

    found = answers([root], [data["cxr"].recipe, data["mf"].recipe])

    for feature in ("cxr", "mf"):
        for key, row in cached(root, data, feature).items():
            assert_allclose(found[key][feature], row, atol=int(feature == "mf"))


def test_a_frame_that_fails_under_one_recipe_leaves_the_next_in_step(tmp_path):
    pixels = np.stack([levels(12)[::-1] // 8 + 3000, levels(12)])
    write_dicom(tmp_path / "a.dcm", pixels, WindowCenter=500, WindowWidth=1000)
    recipes = [
        Extractor.of("pzm", {"order": 2, "voi": "window:1"}).recipe(),
        Extractor.of("cxr", {"size": 16, "voi": "range"}).recipe(),
    ]
    (tmp_path / "b.png").write_bytes(saved(levels(12), "PNG"))

    first, second, alone = answers([tmp_path], recipes).values()

    assert "same value" in first
    assert_array_equal(second["cxr"], alone["cxr"])


def test_random_variants_are_those_of_the_build(root):
    data = built(root, ("variants",), order=2, augment=1)

    found = answers([root], [data["variants"].recipe])

    for key, row in cached(root, data, "variants").items():
        assert_allclose(found[key]["variants"], row, atol=1e-5)


def test_no_key_is_made(root, tmp_path, monkeypatch):
    monkeypatch.delenv("CXRPREP_KEY", raising=False)
    for name in ("HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    write_dicom(root / "e.dcm", levels(12), PatientID="7")

    assert len(answers([root, root / "e.dcm"])) == 8
    assert not (tmp_path / "home").exists()


def test_the_first_reader_s_recipe_is_read_with_the_corrections_and_a_note(tmp_path):
    pixels, notes = levels(12), []
    pixels[:2, :2] = 65535
    (tmp_path / "a.png").write_bytes(saved(pixels, "PNG"))
    first = dataclasses.replace(CXR, revisions={**CXR.revisions, "reading": 1})

    (old,) = answers([tmp_path], [first], notes).values()
    (new,) = answers([tmp_path], [CXR], notes).values()

    assert first.key != CXR.key
    assert_array_equal(old["cxr"], new["cxr"])
    assert new["cxr"][-1].min() > 230
    assert ["display shutters" in note for note in notes] == [True]


@pytest.mark.parametrize(
    "revisions", [{"reading": ReadSettings.revision + 1}, {"feature": 0}, {"feature": 99, "reading": 1}]
)
def test_another_algorithm_or_a_later_reader_is_refused(revisions):
    with pytest.raises(CacheError, match="computes cxr differently"):
        Extractor.from_recipe(dataclasses.replace(CXR, revisions=CXR.revisions | revisions))


def test_a_path_that_is_not_utf8_is_named(root):
    path = (root / "normal/a.png").rename(root / os.fsdecode(b"M\xfcller.png"))

    with pytest.raises(InputError, match=r"ller\.png is not UTF-8"):
        answers([path])
