import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from cxrprep.cache import list_datasets, open_dataset
from cxrprep.cache.maintenance.verification import verify
from cxrprep.manifests.errors import CacheError, CxrError, InputError
from cxrprep.pipeline import multi_feature, pseudo_zernike, read_image
from cxrprep.pipeline.build import task
from cxrprep.pipeline.build.execution import build
from cxrprep.pipeline.build.plan import batches
from cxrprep.pipeline.build.preview import preview
from cxrprep.pipeline.features import FEATURES
from cxrprep.pipeline.inputs.from_files import features_from_files
from cxrprep.pipeline.inputs.items import Item
from cxrprep.pipeline.resize import resize
from cxrprep.pipeline.scan.options import ScanOptions
from tests.dicom_files import write_dicom
from tests.folders import SETTINGS, expected, flip_bit, pixels, shards, write_folder, write_image


def opened(job):
    return open_dataset(job.cache, job.name)


def row_of(data, number):
    return int(np.flatnonzero(data.manifest["path"].str.contains(f"{number:05}"))[0])


def test_rows_are_the_images_in_manifest_order_and_a_second_build_computes_nothing(job):
    assert (build(job).computed, build(job).computed) == (12, 0)

    data = opened(job)
    assert_array_equal(data["cxr"], expected(data), strict=True)
    assert_allclose(data["pzm"], pseudo_zernike(expected(data) / 255, order=3), atol=1e-5)


def test_every_feature_is_cached_as_prediction_computes_it(tmp_path, job):
    pixels_12 = np.random.default_rng(0).integers(0, 4096, (90, 70), np.uint16)
    path = write_dicom(tmp_path / "one" / "a.dcm", pixels_12, PhotometricInterpretation="MONOCHROME1")
    build(replace(job, root=path.parent, features=list(FEATURES), settings=SETTINGS | {"augment": 1}))
    data = opened(job)

    (raw,) = features_from_files([data[name].recipe for name in ("cxr", "mf", "pzm")], [path])

    assert {recipe.feature for recipe in data.recipes()} == set(FEATURES)
    for name, row in raw.arrays.items():
        assert_allclose(data[name][0], row, atol=1e-5 if name == "pzm" else 1)
    by_hand = resize(multi_feature(resize(read_image(path), (512, 512))), (16, 16))
    assert_allclose(data["mf"][0], 255 * by_hand, atol=1)


def test_prediction_reads_a_folder_in_order_and_a_bad_file_fails_alone(job):
    build(job)
    data = opened(job)
    (job.root / "bad.png").write_bytes(b"")

    found = list(features_from_files([data["cxr"].recipe], [job.root, job.root / "absent.png"]))

    assert [(each.path.name, each.error) for each in found if each.error] == [
        ("bad.png", "the file is empty"),
        ("absent.png", "the file is missing"),
    ]
    assert_array_equal([each.arrays["cxr"] for each in found if not each.error], data["cxr"])


def test_only_added_and_changed_files_are_computed(job):
    build(job)
    write_folder(job.root, 3, start=12)
    (job.root / "normal" / "00000.bmp").unlink()
    changed = job.root / "covid19" / "00001.bmp"
    before = changed.stat()
    write_image(changed, 99)
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))  # The same size and time, as cp -p leaves.

    summary = build(job)

    data = opened(job)
    assert (summary.computed, summary.removed, len(data)) == (4, 1, 14)
    assert_array_equal(data["cxr"][row_of(data, 1)], pixels(99))


def test_copying_the_data_or_the_cache_or_relabelling_computes_nothing(job, tmp_path):
    build(job)
    root = shutil.copytree(job.root, tmp_path / "copy", copy_function=shutil.copy)
    (root / "normal").rename(root / "pneumonia")
    cache = shutil.copytree(job.cache, tmp_path / "cache copy", copy_function=shutil.copy)
    moved = replace(job, root=root, cache=cache)

    summary = build(moved)

    assert (summary.computed, summary.labels) == (0, {"covid19": 6, "pneumonia": 6})
    assert_array_equal(opened(moved)["cxr"], expected(opened(moved)))


def test_a_setting_recomputes_its_own_feature_only(job):
    build(job)
    before = shards(job.cache)

    build(replace(job, settings=SETTINGS | {"order": 5}))
    assert (shards(job.cache), opened(job)["pzm"].shape) == (before, (12, 36))

    assert build(replace(job, settings=SETTINGS | {"crop": 0})).computed == 0
    assert opened(job)["pzm"].shape == (12, 16)


def test_an_override_recomputes_its_own_image_only(job):
    build(job)
    (job.root / "overrides.csv").write_text("path,invert,rotate\nnormal/00002.bmp,1,90\n")

    assert build(job).computed == 1
    assert_array_equal(opened(job)["cxr"][row_of(opened(job), 2)], np.rot90(255 - pixels(2), -1))


def test_a_changed_sidecar_recomputes_its_image(job, tmp_path):
    image = tmp_path / "bimcv/sub-S00001/ses-E00001/mod-rx/sub-S00001_ses-E00001_run-1_bp-chest_vp-pa_dx.png"
    write_image(image, 1)
    job = replace(job, source="bimcv", root=tmp_path / "bimcv")
    for polarity, values in (("MONOCHROME2", pixels(1)), ("MONOCHROME1", 255 - pixels(1))):
        image.with_suffix(".json").write_text(json.dumps({"00280004": {"vr": "CS", "Value": [polarity]}}))

        assert build(job).computed == 1
        assert_array_equal(opened(job)["cxr"][0], values)


def test_an_unreadable_file_fails_alone_until_it_is_mended(job):
    bad = job.root / "normal" / "00004.bmp"
    bad.write_bytes(b"")

    for computed in (11, 0):
        summary = build(job)
        assert summary.computed == computed
        assert [(each["path"], each["reason"]) for each in summary.failed] == [
            ("normal/00004.bmp", "the file is empty")
        ]
    data = opened(job)
    assert (len(data), data.failed["path"].tolist()) == (11, ["normal/00004.bmp"])
    assert_array_equal(data["cxr"], expected(data))

    write_image(bad, 4)
    assert (build(job).computed, len(opened(job))) == (1, 12)


def test_the_readers_doubts_are_counted_and_kept_with_the_row(job, tmp_path):
    write_dicom(tmp_path / "odd" / "a.dcm", pixels(0), PresentationLUTShape="INVERSE")

    summary = build(replace(job, root=tmp_path / "odd"))

    row = opened(job)["cxr"].provenance(0)
    assert (summary.flagged, row["inverted"], row["path"]) == ({row["flags"]: 1}, True, "a.dcm")


def test_a_black_frame_fails_alone(job, tmp_path):
    frames = np.stack([pixels(0), np.zeros_like(pixels(0)), pixels(2)])
    write_dicom(tmp_path / "cine" / "a.dcm", frames, NumberOfFrames=3)

    assert len(build(replace(job, root=tmp_path / "cine")).failed) == 1
    assert_array_equal(opened(job)["cxr"], frames[[0, 2]])


def test_parts_finish_a_build_in_any_order_and_number(job):
    assert build(replace(job, part=(2, 3))).computed == 4
    with pytest.raises(CacheError, match=r"holds 4 of 12 images.\nFinish it with: cxrprep build .*my images"):
        opened(job)["cxr"].require_complete()

    assert [build(replace(job, part=part)).computed for part in ((2, 3), (1, 2), (0, 2))] == [0, 4, 4]
    assert_array_equal(opened(job)["cxr"], expected(opened(job)))


@pytest.mark.parametrize("victim", [0, 11])  # One that has been read already, and one that has not.
def test_a_file_that_changes_during_the_build_is_read_again(job, monkeypatch, victim):
    path = sorted(job.root.glob("*/*"))[victim]
    real, calls = task.payloads, []

    def payloads(root, items):
        calls.append(items)
        if len(calls) == 5:
            write_image(path, 77)
        return real(root, items)

    monkeypatch.setattr(task, "payloads", payloads)

    assert build(job).cached == 12
    assert_array_equal(opened(job)["cxr"][victim], pixels(77))


def test_a_file_that_never_stops_changing_is_named(job, monkeypatch):
    real = task.payloads
    path = job.root / "normal" / "00000.bmp"

    def payloads(root, items):
        path.write_bytes(path.read_bytes() + b"\0")
        return real(root, items)

    monkeypatch.setattr(task, "payloads", payloads)

    with pytest.raises(CxrError, match=r"00000.bmp keeps changing"):
        build(job)


def test_verify_names_silent_damage_and_the_next_build_mends_only_that(job):
    build(job)
    flip_bit(shards(job.cache)[0], 260 * 3 + 9, silently=True)

    (fault,) = verify(job.cache).faults

    assert (fault.id, fault.fault) == (opened(job).manifest["id"][3], "damaged")
    assert build(job).computed == 1
    assert not verify(job.cache).faults


@pytest.mark.parametrize("halves", [False, True])
def test_hidden_lungs_are_black_before_any_feature_is_computed(job, tmp_path, halves):
    lungs = np.zeros((16, 16), np.uint8)
    lungs[4:9, 2:7] = 1
    left = np.arange(16) < 4
    for folder, mask in (
        {"leftMask": lungs * left, "rightMask": lungs * ~left} if halves else {"": lungs}
    ).items():
        (tmp_path / "masks" / folder).mkdir(parents=True)
        for path in job.root.glob("*/*"):
            Image.fromarray(mask).save(tmp_path / "masks" / folder / f"{path.stem}.png")
    build(job)
    with_masks = replace(job, scan=ScanOptions(masks=tmp_path / "masks"))
    before = shards(job.cache)
    build(with_masks)
    assert shards(job.cache) == before
    assert_array_equal(opened(job)["lungs"][0][3::7, 3::7] >= 128, lungs > 0)
    box = np.pad(np.ones((14, 14), bool), 1)

    for how, hidden in (("masks", lungs > 0), ("box", box)):
        build(replace(with_masks, settings=SETTINGS | {"hide_lungs": how}))
        data = opened(job).with_hidden_lungs(how)
        images = np.where(hidden, 0, expected(data))
        assert_array_equal(data["cxr"], images)
        assert_allclose(data["pzm"], pseudo_zernike(images / 255, order=3), atol=1e-5)


def test_a_trial_has_every_class_and_never_replaces_the_whole_dataset(job):
    assert build(replace(job, limit=4)).labels == {"covid19": 2, "normal": 2}
    assert opened(job).trial
    assert build(job).computed == 8

    build(replace(job, limit=2))

    assert (list_datasets(job.cache), len(opened(job))) == (["own", "own-trial"], 12)


def test_a_dry_run_lists_all_missing_files_and_writes_nothing(job):
    table = job.root / "list.csv"
    table.write_text("path,label\nnormal/00000.bmp,normal\ngone.png,normal\nlost.png,covid19\n")

    found = preview(replace(job, source="table", scan=ScanOptions(manifest=table)))

    assert (found.images, found.to_read, sorted(found.missing)) == (3, 1, ["gone.png", "lost.png"])
    assert (found.bytes, found.seconds > 0, job.cache.exists()) == (256 + 16 * 4 + 112**2, True, False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "../up"}, "cannot name a dataset"),
        ({"name": "evaluation"}, "one of the papers' cohorts"),
        ({"features": ["hog"]}, "no feature called 'hog'"),
        ({"settings": {"sise": 3}}, "no setting is called sise"),
        ({"settings": {"hide_lungs": "masks"}}, "needs lung masks"),
        ({"part": (2, 2)}, "count from 0"),
    ],
)
def test_a_bad_job_is_refused_before_anything_is_written(job, change, message):
    with pytest.raises(InputError, match=message):
        build(replace(job, **change))
    assert not job.cache.exists()


@settings(derandomize=True, deadline=None)
@given(paths=st.lists(st.integers(0, 60), max_size=200), workers=st.integers(1, 9))
def test_batches_hold_each_row_once_and_never_divide_a_file(paths, workers):
    todo = [Item(str(path), "", "", "", str(row), "", "", "") for row, path in enumerate(paths)]

    found = list(batches(todo, workers))

    assert sorted(item for batch in found for item in batch) == sorted(todo)
    assert sum(len({item.path for item in batch}) for batch in found) == len(set(paths))


@pytest.mark.parametrize(
    ("archives", "workers", "sizes"),
    [(1, 1, [60]), (1, 4, [15] * 4), (2, 2, [60, 60]), (3, 2, [60, 60, 30, 30]), (1, 100, [4] * 15)],
)
def test_archives_are_divided_only_to_keep_workers_busy(archives, workers, sizes):
    todo = [Item(f"{row % archives}.tar.gz", str(row), *[""] * 6) for row in range(60 * archives)]

    found = list(batches(todo, workers))

    assert list(map(len, found)) == sizes
    assert sorted(item for batch in found for item in batch) == sorted(todo)


def test_the_real_image_repository_builds_whole(shared, job):
    job = replace(job, source="ir", root=shared / "data" / "ir", features=["cxr"], settings={})

    assert (build(job).cached, build(job).computed) == (243, 0)
    data = opened(job)
    image = np.asarray(Image.open(job.root / data.manifest["path"][100]))
    assert abs(data["cxr"][100].mean() - image.mean()) < 0.1


def test_adding_images_rewrites_earlier_outcomes_only_when_their_files_are_many(job):
    build(job)
    (first,) = job.cache.glob("datasets/own/outcomes/*")
    kept = []
    for start in range(12, 22):
        write_folder(job.root, 1, start=start)
        assert build(job).computed == 1
        kept.append(first.exists())

    assert kept == [True] * 7 + [False] * 3
    assert_array_equal(opened(job)["cxr"], expected(opened(job)))
