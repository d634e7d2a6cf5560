import subprocess
import sys

import pytest
import timm
import torch
from safetensors.torch import save_file

from cxrprep.manifests.errors import InputError
from cxrprep.train import build_model
from cxrprep.train.models.designs import DESIGNS
from cxrprep.train.models.options import ModelOptions
from cxrprep.train.models.timm_names import own_repository
from cxrprep.train.networks.gradcam import grad_cam

IMAGES = torch.randn(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))


def saved(model, folder):
    save_file(model.state_dict(), folder / "start.safetensors")
    return folder / "start.safetensors"


@pytest.mark.parametrize(
    "name", ["test_resnet", "test_convnext", "densenet121.ra_in1k", "test_efficientnet", "test_vit"]
)
def test_a_backbone_gives_timms_own_features_at_a_new_size_and_is_explained(tmp_path, name):
    torch.manual_seed(8)  # A random head may give no class any heat.
    weights = saved(timm.create_model(name), tmp_path)
    sized = {"img_size": 64} if "vit" in name else {}
    overlay = {"file": str(weights)}
    theirs = timm.create_model(name, pretrained=True, num_classes=0, pretrained_cfg_overlay=overlay, **sized)

    ours = build_model("res50-cxr", weights=weights, backbone=name, input_size=64).eval()

    torch.testing.assert_close(ours.pooled(ours.last_maps(IMAGES))[0], theirs.eval()(IMAGES))
    assert ours.backbones[0].input_statistics == tuple(theirs.pretrained_cfg[key] for key in ("mean", "std"))
    heat = torch.cat([grad_cam(ours, [IMAGES], (64, 64), torch.tensor([c, c]))[0] for c in range(3)])
    assert heat.std(dim=(1, 2)).max() > 0.05


@pytest.mark.parametrize("name", ["test_resnet", "test_convnext", "densenet121.ra_in1k"])
def test_parallel_attention_joins_the_stages_and_trains_every_layer(name):
    model = build_model("res50-pa-vit", backbone=name, input_size=64, cross_blocks=1)

    model(IMAGES, IMAGES.flip(3)).sum().backward()

    assert len(model.fusions) == 3
    assert [key for key, each in model.named_parameters() if each.requires_grad and each.grad is None] == []


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (
            "res50-pa-late",
            {"backbone": "test_vit"},
            "Parallel attention.* family VisionTransformer.*res50-late",
        ),
        ("res50-cxr", {"backbone": "test_vit", "input_size": 70}, "patches of 16 .* --input-size 64"),
        ("res50-cxr", {"backbone": "convnext_tyni"}, "Did you mean convnext_tiny"),
        ("res50-cxr", {"backbone": "resnet34.mine"}, "no weights 'mine'.*resnet34.a1_in1k"),
        ("res50-cxr", {"backbone": "hf-hub:timm/resnet34"}, "backbone must be"),
    ],
)
def test_what_a_backbone_cannot_do_is_refused_with_the_reason(model, options, message):
    with pytest.raises(InputError, match=message):
        build_model(model, **options)


def test_weights_that_fill_only_part_of_a_backbone_are_refused(tmp_path):
    model = timm.create_model("test_vit")
    del model.norm
    with pytest.raises(InputError, match=r"norm\.weight is missing"):
        build_model("res50-cxr", weights=saved(model, tmp_path), backbone="test_vit", input_size=64)


def test_a_backbone_starts_from_its_own_repository():
    assert own_repository("dinov2-small") == "timm/vit_small_patch14_dinov2.lvd142m"
    assert own_repository("timm/resnet34.a2_in1k") == "timm/resnet34.a2_in1k"


def test_a_design_is_named_as_the_paper_would_name_it():
    varied = ModelOptions(backbone="resnet18", inputs=("cxr", "clahe")).vary(DESIGNS["res50-pa-vit"])

    assert [design.name for design in DESIGNS.values()] == list(DESIGNS)
    assert varied.name == "resnet18-pa-vit (cxr + clahe)"
    assert ModelOptions(inputs=("clahe",)).vary(DESIGNS["res50-enh"]).name == "res50-clahe"


def test_the_papers_backbones_do_not_import_timm():
    code = (
        "import sys; from cxrprep.train import build_model, train; import cxrprep.train.networks.own; "
        "build_model('res50-cxr', backbone='resnet18'); sys.exit('timm' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
