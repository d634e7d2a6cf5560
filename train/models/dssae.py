"""DSSAE's network: rescaled sigmoid encoders under a linear layer."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn

HIDDEN = (300, 200, 100, 50)
SMALLEST_SPAN = 1e-6


class Encoder(nn.Module):
    """``sigmoid(W (x - low) / span + b)``, where ``low`` and ``span`` are fixed and nothing is clipped."""

    low: Tensor
    span: Tensor

    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.register_buffer("low", torch.zeros(inputs))
        self.register_buffer("span", torch.ones(inputs))
        self.linear = nn.Linear(inputs, units)
        initialise(self.linear)

    def fit_range(self, rows: Tensor) -> None:
        """Make the rescaling map each column of ``rows`` onto [0, 1], as the paper's recipe does."""
        low, high = rows.aminmax(dim=0)
        self.low.copy_(low)
        self.span.copy_((high - low).clamp(min=SMALLEST_SPAN))

    def fit_deviation(self, rows: Tensor, gain: float, equalise: float) -> None:
        """Make the rescaling centre the columns and give them a root-mean-square deviation of ``gain``.

        Each is first divided by its own deviation to the power ``equalise``: 1 makes them all alike, and 0
        keeps their proportions, and with them the distances between images.
        """
        deviation, mean = torch.std_mean(rows, dim=0, correction=0)
        span = deviation.clamp_(min=SMALLEST_SPAN) ** equalise
        self.low.copy_(mean)
        self.span.copy_(span * (deviation / span).square().mean().sqrt() / gain)

    def forward(self, rows: Tensor) -> Tensor:
        """Map (B, inputs) to codes, (B, units)."""
        return self.linear((rows - self.low) / self.span).sigmoid()


def initialise(layer: nn.Linear, generator: torch.Generator | None = None) -> None:
    """Draw Glorot-uniform weights, the same on every device, and zero the biases."""
    with torch.no_grad():
        layer.weight.copy_(nn.init.xavier_uniform_(torch.empty(layer.weight.shape), generator=generator))
        layer.bias.zero_()


class Dssae(nn.Module):
    """Moments (B, F) to logits (B, classes) (Zhang et al. 2021).

    Only the first ``features`` columns are read. Moments are stored by rising order, so a model of a lower
    order reads the same cache.
    """

    def __init__(self, num_classes: int = 2, features: int = 400, hidden: Sequence[int] = HIDDEN) -> None:
        super().__init__()
        self.features = features
        self.encoders = nn.Sequential(*(Encoder(*sizes) for sizes in pairwise((features, *hidden))))
        self.classifier = nn.Linear(hidden[-1], num_classes)
        nn.init.zeros_(self.classifier.weight)
        nn.init.zeros_(self.classifier.bias)

    @classmethod
    def from_state(cls, state: Mapping[str, Tensor]) -> Self:
        """Return the model whose ``state_dict`` this is; the sizes are read from the tensors."""
        depth = sum(name.endswith(".linear.weight") for name in state)
        shapes = [state[f"encoders.{layer}.linear.weight"].shape for layer in range(depth)]
        model = cls(len(state["classifier.bias"]), shapes[0][1], [units for units, _ in shapes])
        model.load_state_dict(state)
        return model

    def forward(self, pzm: Tensor) -> Tensor:
        """Return the logits."""
        return self.classifier(self.encoders(pzm[:, : self.features]))
