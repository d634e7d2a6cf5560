"""What can be set of the stack and its training. The defaults are the paper's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cxrprep.manifests.settings import require_choice, require_range
from cxrprep.train.fitting.settings import BalanceSettings
from cxrprep.train.models.dssae import HIDDEN


@dataclass(frozen=True, kw_only=True)
class DssaeSettings(BalanceSettings):
    """The inputs, the layers, the losses and the optimiser."""

    variants: str = "auto"
    """Train on the cached variants if there are any; ``on`` demands them and ``off`` ignores them."""
    order: int = 0
    """Read the moments up to this order only. 0 reads all that are cached."""
    gain: float = 0.0
    """Centre the moments and scale them to this deviation. 0 maps each onto [0, 1] instead."""
    equalise: float = 0.0
    """With a gain: from 0, where all moments share one scale, to 1, where each is standardised."""

    hidden: tuple[int, ...] = HIDDEN
    pretraining: bool = True
    weight_decay: float = 0.001
    """The autoencoders' weight factor, a_A."""
    sparsity: float = 1.1
    """Their sparsity factor, a_s."""
    activation: float = 0.05
    """Their units' target mean, rho."""
    tuning_decay: float = 0.0
    """A weight factor for the softmax layer and fine-tuning."""

    optimizer: str = "scg"
    """``scg``, full-batch scaled conjugate gradient, or mini-batch ``adam``."""
    epochs: int = 400
    """The most for each stage: iterations of ``scg``, or passes of ``adam`` over the images."""
    batch_size: int = 64
    learning_rate: float = 0.003
    """This and the batch size are Adam's."""
    precision: str = "auto"
    """``auto`` multiplies in 16 bits for large folds on a GPU; or ``float32``."""

    search: Mapping[str, Any] = field(default_factory=dict, init=False)
    """Always empty here, as `SearchingLearner` does any search. Stored runs have it in their folders' names."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("variants", self.variants, ["auto", "on", "off"])
        require_choice("optimizer", self.optimizer, ["scg", "adam"])
        require_choice("precision", self.precision, ["auto", "float32"])
        require_range("the number of hidden layers", len(self.hidden), 1, 32)
        for units in self.hidden:
            require_range("each hidden size", units, 1, 16_384)
        for name in ("order", "gain", "weight_decay", "sparsity", "tuning_decay"):
            require_range(name, getattr(self, name), 0, 1000)
        require_range("equalise", self.equalise, 0, 1)
        require_range("activation", self.activation, 1e-4, 0.99)
        require_range("epochs", self.epochs, 1, 100_000)
        require_range("batch_size", self.batch_size, 2, 65_536)
        require_range("learning_rate", self.learning_rate, 1e-12, 1e6)
