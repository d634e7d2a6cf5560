import numpy as np
import pytest
from PIL import Image

from cxrprep.pipeline.scan import masks
from cxrprep.pipeline.scan.flat import is_flat
from tests.pipeline.sources.trees import column, film, png, put, scan

LUNGS = np.zeros((64, 64), np.uint8)
LUNGS[9:50, 7:27] = LUNGS[9:50, 37:57] = 255


def draw(root, image, mask, pixels=LUNGS, count=5):
    pairs = {image.format(n): mask.format(n) for n in range(count)}
    put(root, {path: film(n) for n, path in enumerate(pairs)})
    put(root, dict.fromkeys(pairs.values(), b""))
    for path in pairs.values():
        Image.fromarray(pixels).save(root / path)
    return pairs


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("normal/{}.png", "normal/AdultMasks/{}.png"),
        ("normal/{}.png", "normal/{}_mask.png"),
        ("normal/{}.png", "normal/mask_{}.png"),
        ("normal/{}.png", "normal/{}-lunge.png"),
        ("CXR_png/CHNCXR_{}_0.png", "mask/CHNCXR_{}_0_mask.png"),
        ("image/cxrimage_{}.png", "mask/cxrmask_{}.jpeg"),
        ("img/{}.png", "gt/{}.jpg"),
        ("Bilder/{}.png", "Umrisse/{}.png"),
        ("case{}/image.png", "case{}/mask.png"),
        ("train/a{}_png.rf.0f.jpg", "train/a{}_png.rf.0f_mask.png"),
        (
            "Lung Segmentation Data/Val/Normal/images/{}.png",
            "Lung Segmentation Data/Val/Normal/lung masks/{}.png",
        ),
        ("segmentation/images/{}.png", "segmentation/labels/{}.png"),
    ],
)
def test_masks_are_no_images_and_pair_with_theirs(tmp_path, image, mask):
    pairs = draw(tmp_path, image, mask)

    assert column(scan("folder", tmp_path), "mask") == pairs


def test_a_mask_of_ones_is_a_mask(tmp_path):
    pairs = draw(tmp_path, "a/{}.png", "b/{}.png", LUNGS // 255)

    assert column(scan("folder", tmp_path), "mask") == pairs


def test_only_a_mask_of_lungs_is_paired(tmp_path):
    pairs = draw(tmp_path, "covid/images/{}.png", "covid/lung masks/{}.png")
    draw(tmp_path, "covid/images/{}.png", "covid/infection masks/{}.png", 0 * LUNGS)

    assert column(scan("folder", tmp_path), "mask") == pairs


def test_the_left_and_right_masks_are_paired_together(tmp_path):
    for side in ("left", "right"):
        pairs = draw(tmp_path, "CXR_png/{}.png", f"ManualMask/{side}Mask/{{}}.png")

    found = scan("folder", tmp_path)

    assert found.manifest["path"].tolist() == list(pairs)
    assert column(found, "mask") == {
        image: f"{right.replace('right', 'left')} | {right}" for image, right in pairs.items()
    }


def test_films_with_suspect_names_stay(tmp_path):
    names = [
        "Masks and Labels/a.png",
        "lungs/a.png",
        "lungs/b.png",
        "covid/oxygen_mask.png",
        "covid/c_lung.png",
    ]
    names.append("Lung Segmentation/test/d.png")
    put(tmp_path, {**{name: film(n) for n, name in enumerate(names)}, "lungs/c.png": png(LUNGS)})

    assert set(scan("folder", tmp_path).manifest["path"]) == set(names)


def test_only_a_few_suspects_are_decoded(tmp_path, monkeypatch):
    decoded = []
    monkeypatch.setattr(masks, "is_flat", lambda path: decoded.append(path) or is_flat(path))
    draw(tmp_path, "normal/{}.png", "normal/{}_seg.png", count=40)

    assert len(scan("folder", tmp_path).manifest) == 40
    assert len(decoded) == 3


def test_real_masks_are_flat_and_real_images_are_not(shared):
    def sample(pattern, step):
        return sorted((shared / "data").glob(pattern))[::step]

    assert {is_flat(path) for path in sample("lungs/masks/*", 40)} == {True}
    assert {is_flat(path) for path in [*sample("cxr3/*/*", 30), *sample("ct2/*/*", 30)]} == {False}
