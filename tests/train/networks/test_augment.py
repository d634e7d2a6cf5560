import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.testing import assert_close

from cxrprep.train.networks.augment import Augmentation
from cxrprep.train.networks.loop import epoch_batches, kept_epoch
from cxrprep.train.networks.losses import balanced_loss, sigmoid_loss, validation_auc, warmup_cosine
from cxrprep.train.networks.network import Network


def augment(image, count=400, **ranges):
    augmentation = Augmentation(**ranges)
    draws = torch.from_numpy(augmentation.draw(np.random.default_rng(0), count))
    return augmentation.apply(image.expand(count, 1, -1, -1), draws)[:, 0]


def spot_positions(**ranges):
    """Return where a spot 15 pixels right of the centre of a 50-pixel image lands, as x + iy."""
    image, axis = torch.zeros(50, 50), torch.arange(50) - 24.5
    image[23:27, 38:42] = 1
    moved = augment(image, **ranges)
    return ((moved * (axis + 1j * axis[:, None])).sum(dim=(1, 2)) / moved.sum(dim=(1, 2))).numpy()


def test_each_change_of_geometry_spans_its_range():
    angles, shifts = np.angle(spot_positions(rotation=14), deg=True), spot_positions(shift=0.08) - 15
    zoomed = spot_positions(zoom=0.2).real

    assert_allclose([angles.min(), angles.max()], [-14, 14], atol=0.4)
    assert_allclose([[s.min(), s.max()] for s in (shifts.real, shifts.imag)], [[-4, 4]] * 2, atol=0.1)
    assert_allclose([zoomed.min(), zoomed.max()], [12, 18], atol=0.2)
    assert (spot_positions(flip=True).real < 0).mean() == pytest.approx(0.5, abs=0.07)


def test_lighting_scales_the_mean_and_the_spread():
    lit = augment(torch.tensor([[0.4, 0.6], [0.4, 0.6]]), lighting=0.1)
    brightness = lit.mean(dim=(1, 2)) / 0.5
    contrast = (lit[:, 0, 1] - lit[:, 0, 0]) / 0.2 / brightness
    assert_allclose([[x.min(), x.max()] for x in (brightness, contrast)], [[0.9, 1.1]] * 2, atol=0.005)


def test_what_comes_into_view_is_the_fill():
    assert_close(augment(torch.full((8, 8), 0.5), rotation=45, fill=0.5), torch.full((400, 8, 8), 0.5))
    assert augment(torch.full((8, 8), 0.5), rotation=45).min() == 0


def test_both_inputs_get_the_same_draw():
    augmentation = Augmentation(flip=True, rotation=14, shift=0.08, lighting=0.1)
    network = Network(torch.nn.Identity(), 2, 32, augmentation)
    cxr = torch.randint(256, (6, 48, 48), dtype=torch.uint8)
    cached = [cxr, cxr[:, None].repeat(1, 3, 1, 1)]

    first, second = network.prepare(cached, torch.from_numpy(augmentation.draw(np.random.default_rng(0), 6)))

    assert_close(first, second)
    assert not torch.allclose(first, network.prepare(cached)[0], atol=0.1)


def test_an_epoch_shows_every_row_in_batches_of_one_size():
    batches = epoch_batches(np.random.default_rng(0), np.arange(100, 170), 32)
    assert batches.shape == (3, 32)
    assert set(batches.flat) == set(range(100, 170))
    assert all(len(set(batch)) == 32 for batch in batches)


def test_the_schedule_is_the_papers():
    epochs = np.array([0, 1, 4, 19.5, 35])
    assert_allclose(warmup_cosine(epochs / 35, 4 / 35), [0, 0.25, 1, 0.5, 0], atol=1e-12)
    assert_allclose(warmup_cosine(np.array([0, 0.5]), 0), [1, 0.5])


def test_the_losses_at_even_odds():
    targets = torch.tensor([[1.0, 0, 1], [0, 0, 1], [0, 0, 0], [0, 0, 0]])
    assert sigmoid_loss(torch.zeros(4, 3), targets) == pytest.approx(3 * np.log(2))
    # One positive weighs 3 beside 3 negatives; no positive adds nothing; two weigh 1 each.
    assert balanced_loss(torch.zeros(4, 3), targets) == pytest.approx((6 / 4 + 0 + 4 / 4) * np.log(2))


def test_the_choice_of_epoch_copes_with_ties_and_absent_classes():
    targets = torch.tensor([[1.0, 0, 0], [0, 1, 0]])
    assert validation_auc(targets, targets) == {"validation_auc": 1}
    assert validation_auc(targets[:1], targets[:1]) == {}
    assert kept_epoch([{"validation_auc": auc} for auc in (0.5, 0.9, 0.9, 0.7)]) == 1
    assert kept_epoch([{}, {}, {}]) == 2


def test_training_images_that_are_shrunk_are_nearly_as_sharp_as_test_images():
    augmentation = Augmentation(rotation=2, shift=0.01)
    network = Network(torch.nn.Identity(), 1, 32, augmentation)
    noise = [
        torch.randint(256, (50, 224, 224), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    ]
    draws = torch.from_numpy(augmentation.draw(np.random.default_rng(0), 50))

    training, test = (network.prepare(noise, d)[0][..., 4:-4, 4:-4].std() for d in (draws, None))

    assert training / test > 0.9


def test_crop_only_enlarges_and_aspect_keeps_the_area():
    cropped, stretched = spot_positions(crop=0.2).real, spot_positions(aspect=0.44).real
    square = torch.zeros(50, 50)
    square[15:35, 15:35] = 1

    assert_allclose([cropped.min(), cropped.max()], [15, 15 / 0.8], atol=0.15)
    assert_allclose([stretched.min(), stretched.max()], [15 / 1.2, 15 * 1.2], atol=0.15)
    assert_allclose(augment(square, aspect=0.44).sum(dim=(1, 2)), 400, rtol=0.02)


def retouch(image, **ranges):
    augmentation = Augmentation(**ranges)
    draws = torch.from_numpy(augmentation.draw(np.random.default_rng(0), 200))
    return augmentation.retouch(image.expand(200, 1, -1, -1), draws)[:, 0]


def test_tone_noise_and_sharpness_span_their_ranges():
    flat = torch.full((96, 96), 0.5)
    exponents = -retouch(flat, gamma=1)[:, 0, 0].log2()
    deviations = retouch(flat, noise=0.05).std(dim=(1, 2))
    gains = retouch(flat + 0.1 * (-1) ** torch.arange(96), sharpness=1)[..., 24:72].std(dim=(1, 2)) / 0.1

    assert_allclose([exponents.min(), exponents.max()], [0.5, 2], rtol=0.05)
    assert_allclose([deviations.min(), deviations.max()], [0, 0.05], atol=0.002)
    assert_allclose([gains.min(), gains.max()], [0.55, 1.8], rtol=0.12)
    assert_close(retouch(flat, sharpness=1), flat.expand(200, -1, -1))


def test_an_image_moves_to_either_side_of_its_variant_in_training_alone():
    augmentation = Augmentation(variant_range=3)
    network = Network(torch.nn.Identity(), 1, 8, augmentation)
    image, variant = (torch.full((400, 8, 8), grey, dtype=torch.uint8) for grey in (100, 110))
    draws = torch.from_numpy(augmentation.draw(np.random.default_rng(0), 400))

    (training,), (test,) = (network.prepare([image, variant], each) for each in (draws, None))

    assert_allclose(
        [255 * training.min(), 255 * training.mean(), 255 * training.max()], [70, 100, 130], atol=2
    )
    assert_close(test, network.prepare([image])[0])
