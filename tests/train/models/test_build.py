import pytest
import torch
import torch.nn.functional as F
import torchvision

from cxrprep.manifests.errors import InputError
from cxrprep.train import build_model
from cxrprep.train.catalogue import MODELS
from cxrprep.train.models.backbones import Backbone
from cxrprep.train.models.designs import DESIGNS, IMAGENET
from cxrprep.train.models.heads import PcamHead
from cxrprep.train.models.weights import copy_weights
from cxrprep.train.networks.losses import sigmoid_loss

COUNTS = {
    "res50-cxr": 23_514_179,
    "res50-enh": 23_514_179,
    "res50-mid": 55_416_963,
    "res50-late": 47_028_358,
    "res50-pa-mid": 58_173_059,
    "res50-pa-late": 49_784_454,
    "res50-pa-vit": 58_740_870,
    "dense121-vit-cxr": 20_117_891,
    "dense121-vit-enh": 20_117_891,
    "dense121-pa-vit": 23_042_054,
}
RELEASED = {
    "cross_blocks": 4,
    "cross_heads": 8,
    "attention_scale": "linear",
    "attention_norm": True,
    "final_norm": False,
}


def count(name, **options):
    with torch.device("meta"):
        return sum(parameter.numel() for parameter in build_model(name, **options).parameters())


@pytest.mark.parametrize("name", DESIGNS)
def test_parameter_counts_are_the_sums_of_the_papers_layers(name):
    assert name in MODELS
    assert count(name) == COUNTS[name]


def test_the_released_variants_have_the_counts_of_the_authors_models():
    assert count("res50-pa-vit", **RELEASED) == 66_637_958
    assert count("dense121-pa-vit", **RELEASED) == 30_931_462


@pytest.mark.parametrize("name", DESIGNS)
def test_every_model_overfits_a_tiny_batch_with_all_its_parameters(name):
    torch.manual_seed(0)
    backbone = "densenet121" if name == "dense121-vit-cxr" else "resnet18"
    model = build_model(name, num_classes=4, backbone=backbone, input_size=32, cross_blocks=1)
    images = [torch.randn(4, 3, 32, 32) for _ in DESIGNS[name].features]
    optimizer = torch.optim.SGD(model.parameters(), lr=0.004, momentum=0.5, fused=True)

    for _ in range(40):
        logits = model(*images)
        if torch.equal(logits > 0, torch.eye(4).bool()):
            break
        optimizer.zero_grad()
        sigmoid_loss(logits, torch.eye(4)).backward()
        optimizer.step()

    assert torch.equal(logits > 0, torch.eye(4).bool())
    assert [key for key, parameter in model.named_parameters() if parameter.grad is None] == []


@pytest.mark.parametrize("name", IMAGENET)
def test_a_backbone_computes_torchvisions_features_and_knows_their_size(name):
    ours, theirs = Backbone(name).eval(), torchvision.models.get_model(name).eval()
    assert not theirs.load_state_dict(ours.torchvision_state(), strict=False).unexpected_keys
    dense = name == "densenet121"
    features = theirs.features if dense else torch.nn.Sequential(*list(theirs.children())[:-2])

    for side in (32, 61, 65):
        images = torch.randn(1, 3, side, side)
        with torch.no_grad():
            maps = ours(images)
            torch.testing.assert_close(maps, features(images).relu())
        assert maps.shape == (1, ours.channels[-1], ours.output_side(side), ours.output_side(side))


@pytest.mark.parametrize("name", ["resnet18", "densenet121"])
@pytest.mark.parametrize("depth", [2, 3])
def test_a_cut_backbone_is_the_start_of_the_whole_one(name, depth):
    whole, cut = Backbone(name).eval(), Backbone(name, depth=depth).eval()
    images = expected = torch.randn(1, 3, 45, 45)

    with torch.no_grad():
        copy_weights(cut.torchvision_state(), whole.torchvision_state(), "")
        for stage in whole.stages[:depth]:
            expected = stage(expected)
        torch.testing.assert_close(cut(images), expected)
    assert expected.shape == (1, cut.width, cut.output_side(45), cut.output_side(45))


@pytest.mark.parametrize("name", ["res50-cxr", "res50-pa-mid", "res50-pa-vit"])
def test_every_weight_of_a_cut_model_is_trained(name):
    model = build_model(name, backbone="resnet18", stages=3, input_size=32, cross_blocks=1)

    model(*torch.randn(len(model.backbones), 2, 3, 32, 32)).sum().backward()

    assert all(parameter.grad is not None for parameter in model.parameters())


def test_pcam_classifies_the_features_pooled_by_their_probability():
    head, maps = PcamHead(8, 3), 30 * torch.randn(2, 8, 4, 5)
    weight, bias = head.score.weight, head.score.bias
    chance = F.conv2d(maps, weight[..., None, None], bias).sigmoid()
    pooled = torch.einsum("blij,bkij->blk", chance / chance.sum(dim=(2, 3), keepdim=True), maps)

    torch.testing.assert_close(head([maps]), (pooled * weight).sum(dim=-1) + bias)
    torch.nn.init.constant_(bias, -500)  # Every probability is now 0 in float32.
    assert head([maps]).isfinite().all()


def test_dssae_is_built_by_name():
    assert build_model("dssae", num_classes=2)(torch.zeros(5, 400)).shape == (5, 2)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("res50", {}, "must be one of res50-cxr"),
        ("res50-cxr", {"backbone": "vgg"}, "backbone must be one of resnet18"),
        ("res50-cxr", {"input_size": 16}, "input_size must be a number from 32"),
        ("res50-pa-vit", {"cross_heads": 3}, "must divide"),
        ("dssae", {"weights": "imagenet"}, "weights of dssae"),
    ],
)
def test_bad_choices_are_named(name, options, message):
    with pytest.raises(InputError, match=message):
        build_model(name, **options)


def test_inputs_that_do_not_fit_the_model_are_named():
    model = build_model("dense121-vit-cxr", backbone="resnet18").eval()
    images = torch.zeros(1, 3, 32, 32)
    with pytest.raises(InputError, match="input_size"):
        model(images)
    with pytest.raises(InputError, match="takes 1 "):
        model(images, images)
