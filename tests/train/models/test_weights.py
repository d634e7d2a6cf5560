import re

import huggingface_hub.constants
import pytest
import torch
import torchvision
from click.testing import CliRunner
from safetensors.torch import save_file

from cxrprep.cli.train import main
from cxrprep.manifests.errors import InputError
from cxrprep.train import build_model
from cxrprep.train.models.backbones import Backbone
from cxrprep.train.models.hub import describe_weights, locate
from cxrprep.train.models.weights import load_backbone, read_weights


@pytest.fixture(scope="module")
def densenet():
    return torchvision.models.densenet121().eval()


@pytest.fixture
def backbone():
    with torch.device("meta"):
        return Backbone("densenet121").to_empty(device="cpu").eval()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """An empty hub cache on a machine with no network."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    return tmp_path


def wrapped_pcam(state):
    inner = {f"module.backbone.{key}": value for key, value in state.items()}
    return {"epoch": 3, "state_dict": inner | {"module.fc_0.weight": torch.zeros(1, 1024, 1, 1)}}


def old_torchvision(state):
    kept = {key: value for key, value in state.items() if "num_batches" not in key}
    return {re.sub(r"(layer\d+\.(norm|conv))(\d)", r"\1.\3", key): value for key, value in kept.items()}


@pytest.mark.parametrize("layout", [dict, wrapped_pcam, old_torchvision])
def test_each_known_layout_loads_whole(tmp_path, densenet, backbone, layout):
    state = densenet.state_dict()
    torch.save(layout(state), tmp_path / "best.ckpt")

    load_backbone(backbone, str(tmp_path / "best.ckpt"))

    loaded = backbone.torchvision_state()
    assert all(torch.equal(loaded[key], state[key]) for key in loaded if "num_batches" not in key)


def test_a_one_channel_checkpoint_gives_its_original_features(tmp_path, densenet, backbone):
    stem = torch.nn.Conv2d(1, 64, 7, 2, 3, bias=False)
    torch.save(densenet.state_dict() | {"features.conv0.weight": stem.weight.data}, tmp_path / "xrv.pt")
    grey = torch.rand(1, 1, 32, 32)

    load_backbone(backbone, str(tmp_path / "xrv.pt"))

    mean, deviation = backbone.input_statistics
    expected = densenet.features[1:](stem((2 * grey - 1) * 1024)).relu()
    found = backbone((grey.repeat(1, 3, 1, 1) - mean) / deviation)
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)


def test_missing_and_misshapen_tensors_are_named(tmp_path, densenet, backbone):
    state = densenet.state_dict() | {"features.norm0.bias": torch.zeros(3)}
    del state["features.norm5.weight"]
    torch.save(state, tmp_path / "part.pt")
    with pytest.raises(
        InputError, match=r"norm0.bias is \(3,\), not \(64,\); features.norm5.weight is missing"
    ):
        load_backbone(backbone, str(tmp_path / "part.pt"))


def test_a_pickled_model_is_refused_with_what_to_do(tmp_path):
    torch.save(torch.nn.Linear(2, 2), tmp_path / "whole.pt")
    with pytest.raises(InputError, match=r"state_dict\(\)"):
        read_weights(tmp_path / "whole.pt")


@pytest.mark.parametrize("name", ["a.pt", "a.safetensors"])
@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>", b"PK\x03\x04cut short"])
def test_a_file_that_is_not_weights_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name} is damaged"):
        read_weights(tmp_path / name)


def test_a_mistyped_path_is_not_taken_for_a_repository(hub):
    with pytest.raises(InputError, match=r"no weights file pretrained/cxr\.safetensors"):
        locate("pretrained/cxr.safetensors", "densenet121")


def test_without_a_network_the_error_names_the_fetch_command(hub):
    with pytest.raises(InputError, match=r"cxrtrain fetch timm/resnet18\.tv_in1k"):
        locate("imagenet", "resnet18")
    assert "not one of resnet18" in CliRunner().invoke(main, ["fetch", "resnet51"]).stderr


def test_fetched_weights_serve_offline_and_each_branch_can_have_its_own(hub):
    repository = hub / "models--timm--resnet18.tv_in1k"
    fetched, own = repository / "snapshots" / ("0" * 40) / "model.safetensors", hub / "mf.safetensors"
    fetched.parent.mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("0" * 40)
    state = torchvision.models.resnet18().state_dict()
    save_file(state, fetched)
    save_file(state | {"bn1.bias": torch.ones(64)}, own)

    model = build_model("res50-late", weights="imagenet", mf_weights=own, backbone="resnet18")

    assert [b.torchvision_state()["bn1.bias"].sum() for b in model.backbones] == [0, 64]
    assert all(
        torch.equal(b.torchvision_state()["conv1.weight"], state["conv1.weight"]) for b in model.backbones
    )
    assert CliRunner().invoke(main, ["fetch", "resnet18"]).stdout == f"resnet18\t{fetched}\n"
    assert describe_weights("imagenet", "resnet18") == "ImageNet (timm/resnet18.tv_in1k)"
    assert describe_weights(str(own), "resnet18").startswith("mf.safetensors (SHA-256 ")
