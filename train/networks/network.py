"""A model with its preprocessing, so that training, prediction and export cannot differ in it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from cxrprep.train.models.resample import resize
from cxrprep.train.networks.augment import Augmentation


class Network(nn.Module):
    """Maps cached uint8 images, (B, H, W) or (B, 3, H, W) for each feature, to logits.

    ``mean`` and ``deviation`` are buffers, so they are saved with the weights. ``reads`` gives the feature
    behind each of the model's arguments, by its position; by default they are the features in turn.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(
        self,
        model: nn.Module,
        features: int,
        size: int,
        augmentation: Augmentation,
        reads: Sequence[int] = (),
    ) -> None:
        super().__init__()
        self.model = model
        self.reads = list(reads or range(features))
        self.size = size
        self.augmentation = augmentation
        self.layout = torch.contiguous_format
        self.channels_last = True
        """Whether the model can take that memory layout."""
        self.enhance: nn.Module = nn.Identity()
        """Applied to images in [0, 1] just before they are normalised."""
        self.register_buffer("mean", torch.zeros(features, 3))
        self.register_buffer("deviation", torch.ones(features, 3))

    def place(self, device: torch.device, dtype: torch.dtype) -> None:
        """Move to ``device``, in the memory layout in which it is fastest at ``dtype`` in its present mode."""
        # On the tiny last maps of a small training batch, a CPU's channels-last convolution mostly reorders weights.
        small = self.training and device.type == "cpu" and dtype == torch.float32 and self.size <= 64
        self.layout = torch.channels_last if self.channels_last and not small else torch.contiguous_format
        self.to(device)
        if self.channels_last:
            self.to(memory_format=self.layout)  # type: ignore[call-overload]

    def prepare(self, cached: Sequence[Tensor], draws: Tensor | None = None) -> list[Tensor]:
        """Return the model's (B, 3, size, size) inputs, augmented if there are ``draws``.

        With a ``variant_range``, the features in ``cached`` are followed by their variants, which only training needs.
        """
        with torch.autocast(cached[0].device.type, enabled=False):
            planes = [(x[:, None] if x.ndim == 3 else x) / 255 for x in cached]
            planes, variants = planes[: len(self.mean)], planes[len(self.mean) :]
            if draws is not None and self.augmentation.variant_range:
                planes = [
                    self.augmentation.blend(*pair, draws) for pair in zip(planes, variants, strict=True)
                ]
            if draws is not None:
                # Before shrinking: afterwards, interpolation would blur training images and no others.
                planes = [self.augmentation.apply(x, draws) for x in planes]
            planes = [resize(x, self.size) for x in planes]
            if draws is not None:
                planes = [self.augmentation.retouch(x, draws) for x in planes]
            normalised = [
                ((self.enhance(x) - mean[:, None, None]) / deviation[:, None, None]).contiguous(
                    memory_format=self.layout
                )
                for x, mean, deviation in zip(planes, self.mean, self.deviation, strict=True)
            ]
        return [normalised[feature] for feature in self.reads]

    def forward(self, cached: Sequence[Tensor], draws: Tensor | None = None) -> Tensor:
        """Return float32 logits, of augmented images if there are ``draws``."""
        return self.model(*self.prepare(cached, draws)).float()


def probabilities(logits: Tensor, loss: str) -> Tensor:
    """Return each class's probability. Only under the ``softmax`` loss must they sum to 1."""
    return logits.softmax(dim=1) if loss == "softmax" else logits.sigmoid()
