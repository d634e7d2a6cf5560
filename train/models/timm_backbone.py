"""Any model of timm without its classifier. ResNets, DenseNets and ConvNeXts are cut into four stages."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from cxrprep.manifests.errors import InputError
from cxrprep.train.models.timm_names import pretrained_config, timm_name


class TimmBackbone(nn.Module):
    """Maps (B, 3, size, size) to timm's unpooled features, which `pool` turns into (B, ``width``) as timm would.

    Only if it ``has_stages`` are they known to be (B, C, H, W) maps, with ``channels`` after each stage.
    """

    def __init__(self, name: str, size: int, *, final_norm: bool = True) -> None:
        import timm

        super().__init__()
        self.name, self.config = name, pretrained_config(name)
        self.input_statistics: tuple[Any, Any] | None = None
        """The mean and deviation that its starting weights require of an image in [0, 1], if they do."""
        native = self.config.input_size[-1]
        resized = self.config.fixed_input_size and size != native
        sized: dict[str, Any] = {"img_size": size} if resized else {}
        with self._at_size(size):
            self.net: Any = timm.create_model(timm_name(name), num_classes=0, **sized)
        patch = getattr(getattr(self.net, "patch_embed", None), "patch_size", None)
        if isinstance(patch, tuple) and size % patch[-1]:
            raise InputError(
                f"{name} cuts an image into patches of {patch[-1]} pixels, and would miss the edge of one of "
                f"{size}. Give a multiple of {patch[-1]}, such as --input-size {size - size % patch[-1]}."
            )
        layers = _four_stages(self.net, final_norm)
        self.has_stages = bool(layers)
        self.stages: Sequence[Callable[[Tensor], Tensor]] = [
            functools.partial(_in_turn, stage) for stage in layers or [[self.net.forward_features]]
        ]
        with self._at_size(size):
            self._measure(size)

    @contextlib.contextmanager
    def _at_size(self, size: int) -> Iterator[None]:
        """Name the size as the cause of a failure. timm's families refuse one in different ways."""
        try:
            yield
        except (AssertionError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(
                f"{self.name} cannot take images of {size} pixels ({error}). "
                f"It was made for --input-size {self.config.input_size[-1]}."
            ) from error

    @torch.no_grad()
    def _measure(self, size: int) -> None:
        self.eval()
        outputs = [torch.zeros(1, 3, size, size)]
        for stage in self.stages:
            outputs.append(stage(outputs[-1]))
        self.width = self.pool(outputs[-1]).shape[1]
        self.channels = [maps.shape[1] for maps in outputs[1:]] if self.has_stages else []
        self._side = outputs[-1].shape[-1] if self.has_stages else 0
        self.train()

    def forward(self, images: Tensor) -> Tensor:
        """Return the unpooled features."""
        return _in_turn(self.stages, images)

    def pool(self, features: Tensor) -> Tensor:
        """Return what timm's own classifier would read: a class token, or an average, after any last layers."""
        return self.net.forward_head(features, pre_logits=True)

    def output_side(self, side: int) -> int:
        """Return the side of the last map, at the size that the backbone was made for."""
        return self._side

    def drop_pooling(self) -> None:
        """Stop training the layers that only `pool` uses, for a head that reads the maps."""
        if hasattr(self.net, "head"):
            self.net.head.requires_grad_(False)

    def regions(self) -> Iterator[nn.Module]:
        """Yield the blocks to compile."""
        return _blocks(self.net)

    def adapted(self, state: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        """Return weights as timm would load them: position embeddings are resampled to this input size."""
        fits = all(key in state and state[key].shape == x.shape for key, x in self.net.state_dict().items())
        adapt = getattr(inspect.getmodule(type(self.net)), "checkpoint_filter_fn", None)
        return state if fits or adapt is None else adapt(dict(state), self.net)


def _in_turn(layers: Sequence[Callable[[Tensor], Tensor]], x: Tensor) -> Tensor:
    for layer in layers:
        x = layer(x)
    return x


def _four_stages(net: Any, final_norm: bool) -> list[list[Any]]:
    """Return the layers of each stage, or nothing for a family whose stages are not known."""
    from timm import models

    if isinstance(net, models.ResNet):
        return [
            [net.conv1, net.bn1, net.act1, net.maxpool, net.layer1],
            [net.layer2],
            [net.layer3],
            [net.layer4],
        ]
    if isinstance(net, models.ConvNeXt):
        first, second, third, last = net.stages
        return [[net.stem, first], [second], [third], [last, net.norm_pre]]
    if isinstance(net, models.DenseNet):
        *layers, norm = net.features
        norm.requires_grad_(final_norm)
        return [layers[:-5], layers[-5:-3], layers[-3:-1], [layers[-1], *[norm] * final_norm]]
    return []


def _blocks(module: nn.Module) -> Iterator[nn.Module]:
    for child in module.children():
        if isinstance(child, nn.Sequential | nn.ModuleList):
            yield from _blocks(child)
        elif any(True for _ in child.children()):
            yield child
