"""Batches of cached images on the training device, whether or not they all fit there."""

import contextlib
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from cxrprep.train.learner import Indices, Rows

CPU_IMAGE_BYTES = 2**30
"""Bytes of images held in main memory. Reading a batch costs little beside a step on a CPU."""
READERS = 4


def image_budget(device: torch.device) -> int:
    """Return how many bytes of images to keep on ``device``, leaving most of it for the model."""
    return torch.cuda.mem_get_info(device)[0] // 4 if device.type == "cuda" else CPU_IMAGE_BYTES


def in_batches(rows: Indices, size: int) -> list[Indices]:
    """Split ``rows`` into batches of ``size``. The last may be smaller."""
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy to the device without waiting for the work that is queued there."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def stream(
    features: Sequence[Rows], batches: Iterable[Indices], device: torch.device
) -> Iterator[list[Tensor]]:
    """Yield each feature's rows for every batch, while threads read the next few from the cache."""
    with ThreadPoolExecutor(READERS) as pool:
        ahead: deque[Future[list[np.ndarray]]] = deque()
        for batch in batches:
            ahead.append(pool.submit(lambda rows: [feature[rows] for feature in features], batch))
            if len(ahead) > READERS:
                yield [_to_device(array, device) for array in ahead.popleft().result()]
        for reading in ahead:
            yield [_to_device(array, device) for array in reading.result()]


class ImageLoader:
    """Some features of a run's images: on the device as bytes if they fit, and otherwise streamed."""

    def __init__(self, features: Sequence[Rows], device: torch.device) -> None:
        self.features = features
        self.device = device
        self.held: list[Tensor] = []
        if device.type != "cuda":
            self.hold()

    def hold(self) -> None:
        """Keep the images on the device if they fit. On a GPU, call this once a training step has its memory."""
        features, device = self.features, self.device
        if self.held or sum(math.prod(x.shape) * x.dtype.itemsize for x in features) > image_budget(device):
            return
        with contextlib.suppress(torch.OutOfMemoryError):
            held = [torch.empty(x.shape, dtype=getattr(torch, x.dtype.name), device=device) for x in features]
            batches = in_batches(np.arange(len(features[0])), 256)
            for rows, batch in zip(batches, stream(features, batches, device), strict=True):
                for stored, pixels in zip(held, batch, strict=True):
                    stored[rows[0] : rows[-1] + 1] = pixels
            self.held = held

    def batches(self, batches: Iterable[Indices]) -> Iterator[list[Tensor]]:
        """Yield each feature's rows, as they are cached, for every batch."""
        if not self.held:
            yield from stream(self.features, batches, self.device)
            return
        for batch in batches:
            rows = _to_device(batch, self.device)
            yield [stored.index_select(0, rows) for stored in self.held]

    def statistics(self, rows: Indices, features: int) -> tuple[Tensor, Tensor]:
        """Return the mean and deviation of ``rows`` of the first features, on a scale of [0, 1], each (features, 3)."""
        counts = torch.zeros(features, 3, 256, dtype=torch.int64, device=self.device)
        for batch in self.batches(in_batches(rows, 256)):
            for histograms, pixels in zip(counts, batch[:features], strict=True):
                channels = [pixels] if pixels.ndim == 3 else pixels.unbind(dim=1)
                histograms += torch.stack([c.flatten().bincount(minlength=256) for c in channels])
        shares = counts.cpu().double() / counts.sum(dim=-1, keepdim=True).cpu()
        levels = torch.arange(256, dtype=torch.float64) / 255
        mean = shares @ levels
        deviation = (shares * (levels - mean[..., None]) ** 2).sum(dim=-1).sqrt()
        return mean.float(), deviation.clamp(min=1 / 255).float()
