"""What can be set of the stack and its training. The defaults are the paper's."""

from dataclasses import dataclass

from cxrprep.manifests.errors import InputError
from cxrprep.train.dssae.model import HIDDEN

CHOICES = {"optimiser": ("scg", "adam"), "variants": ("auto", "on", "off"), "precision": ("auto", "float32")}


@dataclass(frozen=True, kw_only=True)
class DssaeSettings:
    """See docs/dssae.md for each setting."""

    hidden: tuple[int, ...] = HIDDEN
    weight_decay: float = 0.001
    sparsity: float = 1.1
    activation: float = 0.05
    pretraining: bool = True
    tuning_decay: float = 0.0
    variants: str = "auto"
    optimiser: str = "scg"
    epochs: int = 400
    batch_size: int = 64
    learning_rate: float = 0.001
    precision: str = "auto"

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}, got {getattr(self, name)!r}.")
        if not self.hidden or min(self.hidden) < 1:
            raise InputError(f"hidden must be one or more layer sizes, such as 300,200, got {self.hidden}.")
        if not 0 < self.activation < 1:
            raise InputError(f"activation must be between 0 and 1, got {self.activation}.")
        for name in ("weight_decay", "sparsity", "tuning_decay"):
            if not getattr(self, name) >= 0:
                raise InputError(f"{name} must be 0 or more, got {getattr(self, name)}.")
        for name in ("epochs", "batch_size", "learning_rate"):
            if not getattr(self, name) > 0:
                raise InputError(f"{name} must be more than 0, got {getattr(self, name)}.")
