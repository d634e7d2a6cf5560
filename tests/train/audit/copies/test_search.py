import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from cxrprep.cache import open_dataset
from cxrprep.cache.sketches.rows import SIDE, Sketches
from cxrprep.manifests.patients import patient_groups
from cxrprep.train.audit.copies import disagreeing, find_copies, has_sketches, search
from tests.caches import write_dataset
from tests.sketches import ALTERATIONS, chests, crop, jpeg, sketch_rows, sketched, turn


@pytest.fixture(scope="module")
def images():
    return chests(40)


def pairs(copies):
    return list(zip(copies["a"], copies["b"], strict=True))


def lettered(image, lines=(14, 30, 46, 190, 206, 220)):
    image = np.ascontiguousarray(image).copy()
    for y in lines:
        cv2.putText(image, "ST MARY PORTABLE AP 120kV", (2, y), cv2.FONT_HERSHEY_SIMPLEX, 0.5, 255)
    return image


def on_screen(image):
    screen = np.zeros_like(image)
    screen[60:170, 40:180] = cv2.resize(image, (140, 110), interpolation=cv2.INTER_AREA) // 2
    return lettered(cv2.rectangle(screen, (200, 55), (210, 170), 200, -1))


@pytest.mark.parametrize("name", ALTERATIONS)
def test_an_altered_copy_in_another_dataset_is_found_and_named(tmp_path, images, name):
    alter, kind = ALTERATIONS[name]
    one, other = sketched(tmp_path, "one", images[:12]), sketched(tmp_path, "other", map(alter, images[3:6]))

    copies = find_copies(one, other)

    assert pairs(copies) == [(3, 12), (4, 13), (5, 14)]
    assert set(copies["kind"]) == {kind}
    assert copies.equals(find_copies(open_dataset(tmp_path, "one", "other")))


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    chest=st.integers(5, 39),
    width=st.integers(180, 340),
    degrees=st.floats(-30, 30),
    zoom=st.floats(0.9, 1.15),
    shift=st.tuples(st.floats(-0.08, 0.08), st.floats(-0.08, 0.08)),
    border=st.sampled_from([cv2.BORDER_CONSTANT, cv2.BORDER_REPLICATE, cv2.BORDER_REFLECT]),
    fill=st.sampled_from([0, 255]),
    step=st.sampled_from([1, -1]),
)
def test_an_augmented_copy_joins_its_film_and_no_other(tmp_path_factory, images, chest, width, step, **how):
    film = cv2.resize(images[chest], (width, 224))
    augmented = [jpeg(turn(image, **how), 90)[:, ::step] for image in (film, *images[:5])]

    assert pairs(find_copies(sketched(tmp_path_factory.mktemp("c"), "data", [film, *augmented]))) == [(0, 1)]


@pytest.mark.parametrize("expand", [False, True])
def test_copies_turned_opposite_ways_are_joined_without_their_original(tmp_path, images, expand):
    films = [Image.fromarray(image) for image in images[:6]]
    turned = [film.rotate(degrees, Image.BILINEAR, expand) for film in films for degrees in (-30, 25)]

    copies = find_copies(sketched(tmp_path, "turned", turned))

    assert pairs(copies) == [(row, row + 1) for row in range(0, 12, 2)]
    assert set(copies["kind"]) == {"turned"}


def test_real_films_join_their_turned_copies_and_no_stranger_with_the_same_corners(tmp_path, shared):
    films = [
        Image.open(path).convert("L") for path in sorted((shared / "data/cxr3/pneumonia").iterdir())[::4]
    ]
    turned = (film.rotate(degrees, Image.BILINEAR) for film in films for degrees in (0, 30))

    assert pairs(find_copies(sketched(tmp_path, "real", turned))) == [
        (2 * n, 2 * n + 1) for n in range(len(films))
    ]


def test_an_earlier_revision_is_searched_by_its_thumbnails_also_when_pooled(tmp_path, images):
    rows = sketch_rows([*images[:4], turn(images[1], -20)])
    # Revision 2 had 96 slots of 18 bytes, whose codes mean nothing to this one.
    earlier = np.hstack([rows[:, : SIDE**2], np.full((5, 96 * 18), 7, np.uint8)])
    old = write_dataset(tmp_path, "old", {}, {"sketch": earlier})
    new = sketched(tmp_path, "new", [turn(images[3], 25), images[9]])
    pooled = open_dataset(tmp_path, "old", "new")

    assert pairs(find_copies(old, new)) == pairs(find_copies(pooled)) == [(1, 4), (3, 5)]
    assert pairs(find_copies(pooled.take([5, 0, 6, 3]))) == [(0, 3)]
    assert Sketches([pooled])[[4]]["thumbnail"].tobytes() == rows[4, : SIDE**2].tobytes()


def test_neither_strangers_nor_films_of_one_patient_are_copies(tmp_path):
    copies = find_copies(sketched(tmp_path, "films", chests(90, films=3)))

    assert copies.empty
    assert copies[["a", "b"]].to_numpy().dtype == np.int64


@pytest.mark.parametrize(
    "overlay",
    [lettered, on_screen, lambda image: lettered(image // 5 + 60), lambda image: turn(image // 5 + 150, 25)],
    ids=["text", "screen", "faint", "corners"],
)
def test_a_shared_overlay_joins_no_strangers(tmp_path, images, overlay):
    overlaid = [overlay(image) for image in images]

    assert pairs(find_copies(sketched(tmp_path, "text", [*overlaid, jpeg(overlaid[7], 98)]))) == [(7, 40)]


@pytest.mark.parametrize("overlay", [lettered, on_screen, lambda image: lettered(image // 5 + 60)])
def test_a_shared_overlay_joins_no_strangers_that_are_turned_at_random(tmp_path, images, overlay):
    angles = np.random.default_rng(0).uniform(-30, 30, len(images))

    assert find_copies(sketched(tmp_path, "text", map(turn, map(overlay, images), angles))).empty


def test_an_image_without_detail_matches_its_reencoded_copy_only(tmp_path, images):
    smooth = [cv2.GaussianBlur(image, (0, 0), 14) for image in images[:10]]
    blank = [np.full((64, 64), grey, np.uint8) for grey in (0, 0, 90)]

    copies = find_copies(sketched(tmp_path, "smooth", [*smooth, *blank, jpeg(smooth[2], 75)]))

    assert pairs(copies) == [(2, 13)]


def test_close_copies_do_not_hide_more_distant_ones(tmp_path, images):
    family = [images[0]] * 8 + [crop(images[0])] * 8 + [crop(images[0])[:, ::-1]] * 2
    data = sketched(tmp_path, "family", [*family, *images[1:5]])

    copies = find_copies(data)

    assert patient_groups(data.manifest, pairs(copies)).tolist() == [0] * 18 + [1, 2, 3, 4]
    assert len(copies) == 17


def test_frames_of_one_video_are_linked_to_its_copy_and_not_to_each_other(tmp_path, images):
    frames = [images[0], jpeg(images[0]), images[1], images[2]]
    video = sketched(tmp_path, "video", frames, path=["clip.mp4"] * 4)
    copy = sketched(tmp_path, "copy", map(crop, frames[2:]), path=["clip.mp4"] * 2)

    assert find_copies(video).empty
    assert pairs(find_copies(video, copy)) == [(2, 4), (3, 5)]


def test_equal_files_are_copies_even_without_sketches(tmp_path):
    data = write_dataset(tmp_path, "bare", {}, {"cxr": np.zeros((3, 4, 4), np.uint8)})

    copies = find_copies(data, data.take([2]))

    assert not has_sketches(data)
    assert copies.to_dict("records") == [{"a": 2, "b": 3, "kind": "exact", "similarity": 1.0}]


def test_the_search_is_repeated_only_for_changed_images_or_a_damaged_memo(tmp_path, images, monkeypatch):
    searches, link_copies = [], search.link_copies
    monkeypatch.setattr(search, "link_copies", lambda *given: searches.append(1) or link_copies(*given))
    rows = sketch_rows([*images[:5], crop(images[1])])
    first = find_copies(write_dataset(tmp_path, "data", {}, {"sketch": rows}))

    relabelled = write_dataset(tmp_path, "data", {"label": list("abcabc")}, {"sketch": rows})
    assert find_copies(relabelled).equals(first)
    assert len(searches) == 1
    (memo,) = (tmp_path / "memo" / "copies").iterdir()
    memo.write_bytes(b"torn")
    assert find_copies(relabelled).equals(first)
    assert pairs(find_copies(relabelled.take([5, 1]))) == [(0, 1)]
    assert len(searches) == 3


def test_a_cache_that_cannot_hold_a_memo_is_still_searched(tmp_path, images):
    data = sketched(tmp_path, "data", [*images[:3], crop(images[1])])
    (tmp_path / "memo").write_text("in the way")

    assert pairs(find_copies(data)) == [(1, 3)]


def test_only_two_different_labels_disagree():
    copies = pd.DataFrame({"a": [0, 0, 0], "b": [1, 2, 3]})

    assert pairs(disagreeing(copies, ["normal", "normal", "covid19", ""])) == [(0, 2)]
