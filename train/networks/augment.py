"""Random geometry and lighting, applied to whole batches on the training device."""

from dataclasses import dataclass

import numpy as np
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """The ranges of the changes. Drawing is apart from applying, so one draw serves all of an image's inputs."""

    flip: bool = False
    rotation: float = 0.0
    shift: float = 0.0
    zoom: float = 0.0
    lighting: float = 0.0
    fill: float = 0.0

    def draw(self, rng: np.random.Generator, count: int) -> NDArray[np.float32]:
        """Return (count, 8): a 2 x 3 matrix from output to input coordinates, brightness and contrast."""
        angle, right, down, zoom, brightness, contrast, side = rng.uniform(-1, 1, (7, count))
        angle = np.radians(angle * self.rotation)
        cos, sin = np.array([np.cos(angle), np.sin(angle)]) / (1 + zoom * self.zoom)
        mirror = np.where(self.flip & (side < 0), -1, 1)
        right, down = 2 * self.shift * right, 2 * self.shift * down  # An image spans [-1, 1].
        across = mirror * np.array([cos, sin, -cos * right - sin * down])
        along = [-sin, cos, sin * right - cos * down]
        light = 1 + self.lighting * np.array([brightness, contrast])
        return np.stack([*across, *along, *light], axis=1).astype(np.float32)

    def apply(self, images: Tensor, draws: Tensor) -> Tensor:
        """Change square (B, C, H, W) images in [0, 1] by one row of `draw` each. Channels are not mixed."""
        if self.lighting:
            brightness, contrast = draws[:, 6:, None, None, None].unbind(dim=1)
            images = (images * brightness).clamp(max=1)
            images = images.mean(dim=(2, 3), keepdim=True).lerp(images, contrast).clamp(0, 1)
        if not (self.flip or self.rotation or self.shift or self.zoom):
            return images
        grid = F.affine_grid(draws[:, :6].reshape(-1, 2, 3), list(images.shape), align_corners=False)
        if self.fill:
            return F.grid_sample(images - self.fill, grid, align_corners=False) + self.fill
        return F.grid_sample(images, grid, align_corners=False)
