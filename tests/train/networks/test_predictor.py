import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import ndimage

from cxrprep.pipeline.phantoms import phantom
from cxrprep.train.learner import Examples
from cxrprep.train.networks.gradcam import grad_cam
from tests.train.networks.tiny import TinyLearner, fold, quiet

SIDE, COUNT = 48, 80
LESIONED = np.arange(61, COUNT, 2)


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """A model trained on phantoms of which every second has a nodule somewhere in a lung."""
    rng, labels = np.random.default_rng(0), np.arange(COUNT) % 2
    chests = [phantom(rng, "normal", SIDE, masks=True) for _ in range(9)]
    pictures, centres = [], []
    for index, label in enumerate(labels):
        image, lungs, _ = chests[index % 9]
        centres.append(rng.choice(np.argwhere(ndimage.binary_erosion(lungs, iterations=3))))
        distance = np.hypot(*(np.indices(image.shape) - centres[-1][:, None, None]))
        pictures.append(np.where(label * (distance < 4), 1, 0.7 * image))
    cxr = (255 * np.stack(pictures)).astype(np.uint8)
    edges = (128 - ndimage.gaussian_laplace(3.0 * cxr, 1.5, axes=(1, 2))).clip(0, 255).astype(np.uint8)
    inputs = {"cxr": cxr, "mf": edges[:, None].repeat(3, axis=1)}
    data = Examples(inputs=inputs, labels=labels, groups=np.arange(COUNT), classes=("clear", "nodule"))
    learner = TinyLearner(epochs=12, optimizer="adam", learning_rate=0.03, keep="last")
    folder = tmp_path_factory.mktemp("planted")
    learner.fit(data, fold(folder, train=range(60), validation=[]), quiet)
    return lambda: learner.load(folder), inputs, np.array(centres)[LESIONED]


def hits(heat, centres):
    peaks = np.stack(np.unravel_index(heat.reshape(len(heat), -1).argmax(axis=1), heat.shape[1:]), axis=1)
    return (np.hypot(*(peaks - centres).T) <= 6).mean()


def test_grad_cam_finds_a_planted_lesion(planted):
    load, inputs, centres = planted

    heat = load().explain(inputs, LESIONED, target=1)

    assert list(heat) == ["cxr", "mf", "sum"]
    assert heat["sum"].shape == (len(LESIONED), SIDE, SIDE)
    assert_allclose(heat["sum"].max(axis=(1, 2)), 1)
    assert hits(heat["sum"], centres) >= 0.9


def test_grad_cam_changes_when_the_weights_are_randomised(planted):
    load, inputs, _ = planted
    predictor = load()
    trained = predictor.explain(inputs, LESIONED, target=1)["sum"]
    torch.manual_seed(0)
    for layer in predictor.module.modules():
        if hasattr(layer, "reset_parameters"):
            layer.reset_parameters()

    scrambled = predictor.explain(inputs, LESIONED, target=1)["sum"]

    assert np.corrcoef(trained.flat, scrambled.flat)[0, 1] < 0.8
    assert np.abs(trained - scrambled).mean() > 0.1


def test_grad_cam_explains_the_predicted_class_by_default(planted):
    load, inputs, _ = planted
    predictor, rows = load(), np.arange(60, COUNT)
    predicted = predictor(inputs, rows).argmax(axis=1)
    assert set(predicted) == {0, 1}
    assert_allclose(predictor.explain(inputs, rows)["sum"], predictor.explain(inputs, rows, predicted)["sum"])


def test_grad_cam_under_a_linear_head_is_the_class_activation_map():
    torch.manual_seed(0)
    model, images = TinyLearner().build(3, 32).eval(), torch.randn(2, 1, 3, 32, 32)
    with torch.no_grad():
        model.head.classifiers[0].weight[2].abs_()[0] *= -1
        model.head.classifiers[1].weight[2] = -1  # The second branch only ever speaks against the class.
        cam = torch.einsum("k,kij->ij", model.head.classifiers[0].weight[2], model.last_maps(*images)[0][0])

    first, second, both = grad_cam(model, list(images), (8, 8), torch.tensor([2]))[:, 0]

    torch.testing.assert_close(first, cam.relu() / cam.max())
    assert not second.any()
    torch.testing.assert_close(both, first)


def test_the_module_for_export_gives_the_predictors_probabilities(planted):
    load, inputs, _ = planted
    predictor = load()
    with torch.no_grad():
        direct = predictor.module(*(torch.from_numpy(rows[[7, 2]]) for rows in inputs.values()))
    assert_allclose(direct, predictor(inputs, np.array([7, 2])), atol=1e-6)
