"""Random geometry, tone and texture, applied to whole batches on the training device."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

BAND_EDGES = (1 / 140, 1 / 48, 1 / 16)
"""The deviations of the Gaussians that part fine, middle and coarse detail, as shares of the side."""
_MATRIX, _LIGHT, _GAMMA, _NOISE, _GAINS, _VARIANT = np.s_[:6], np.s_[6:8], 8, 9, np.s_[10:13], 13
"""The columns of a draw."""


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """The ranges of the changes. Drawing is separate from applying, so one draw serves all of an image's inputs.

    `NetworkSettings` gives the unit of each.
    """

    flip: bool = False
    rotation: float = 0.0
    shift: float = 0.0
    zoom: float = 0.0
    crop: float = 0.0
    aspect: float = 0.0
    lighting: float = 0.0
    gamma: float = 0.0
    sharpness: float = 0.0
    noise: float = 0.0
    variant_range: float = 0.0
    padding: str = "zeros"
    fill: float = 0.0

    def draw(self, rng: np.random.Generator, count: int) -> NDArray[np.float32]:
        """Return (count, 14) draws.

        They are a 2 x 3 matrix from output to input coordinates, brightness, contrast, an exponent, the deviation of
        the noise, the gain of each band and the weight of the variant.
        """
        angle, right, down, zoom, brightness, contrast, side = rng.uniform(-1, 1, (7, count))
        # From a stream of their own, so that a seed gives the papers' recipe what it always did.
        crop, aspect, gamma, noise, sharpness, *bands, variant = rng.spawn(1)[0].uniform(-1, 1, (9, count))
        angle = np.radians(angle * self.rotation)
        scale = (1 + zoom * self.zoom) / (1 - self.crop * np.abs(crop))
        cos, sin = np.array([np.cos(angle), np.sin(angle)]) / scale
        mirror = np.where(self.flip & (side < 0), -1, 1)
        stretch = (1 + self.aspect) ** (aspect / 2)
        right, down = 2 * self.shift * right, 2 * self.shift * down  # An image spans [-1, 1].
        across = mirror * stretch * np.array([cos, sin, -cos * right - sin * down])
        along = np.array([-sin, cos, sin * right - cos * down]) / stretch
        light = 1 + self.lighting * np.array([brightness, contrast])
        # Blurring and sharpening change fine detail most, but not every filter by the same proportions.
        gains = (1 + self.sharpness) ** (np.outer([1, 0.6, 0.25], 0.7 * sharpness) + 0.3 * np.array(bands))
        rest = [(1 + self.gamma) ** gamma, self.noise * noise.clip(0), *gains, self.variant_range * variant]
        return np.stack([*across, *along, *light, *rest], axis=1).astype(np.float32)

    def blend(self, images: Tensor, variants: Tensor, draws: Tensor) -> Tensor:
        """Move images along the line to their variants. Both ways, since an image may have the habit already."""
        return images.lerp(variants, draws[:, _VARIANT, None, None, None]).clamp(0, 1)

    def apply(self, images: Tensor, draws: Tensor) -> Tensor:
        """Change the lighting and geometry of square (B, C, H, W) images in [0, 1] by one row of `draw` each.

        Channels are not mixed.
        """
        if self.lighting:
            brightness, contrast = draws[:, _LIGHT, None, None, None].unbind(dim=1)
            images = (images * brightness).clamp(max=1)
            images = images.mean(dim=(2, 3), keepdim=True).lerp(images, contrast).clamp(0, 1)
        if not (self.flip or self.rotation or self.shift or self.zoom or self.crop or self.aspect):
            return images
        grid = F.affine_grid(draws[:, _MATRIX].reshape(-1, 2, 3), list(images.shape), align_corners=False)
        if self.fill:
            return F.grid_sample(images - self.fill, grid, align_corners=False) + self.fill
        return F.grid_sample(images, grid, padding_mode=self.padding, align_corners=False)

    def retouch(self, images: Tensor, draws: Tensor) -> Tensor:
        """Change their sharpness, tone curve and noise. It costs less, and loses nothing, after they have shrunk."""
        draws = draws[..., None, None, None]
        if self.sharpness:
            finer, changed = images, images
            for width, gain in zip(BAND_EDGES, draws[:, _GAINS].unbind(dim=1), strict=True):
                coarser = _blur(images, width)
                finer, changed = coarser, changed + (gain - 1) * (finer - coarser)
            images = changed.clamp(0, 1)
        if self.gamma:
            images = images.clamp(min=0) ** draws[:, _GAMMA]
        if self.noise:
            images = (images + draws[:, _NOISE] * torch.randn_like(images)).clamp(0, 1)
        return images


def _blur(images: Tensor, width: float) -> Tensor:
    """Smooth by a Gaussian whose deviation is this share of the side."""
    places = torch.arange(images.shape[-1], device=images.device) / images.shape[-1]
    # Far weights are cut off, because subnormal numbers are slow on a CPU.
    weights = (-0.5 * ((places[:, None] - places) / width) ** 2).clamp(min=-30).softmax(dim=1)
    return weights @ images @ weights.T
