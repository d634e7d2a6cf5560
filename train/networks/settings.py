"""What can be set for a network's training. The defaults are the papers' recipes."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar

from cxrprep.train.models.designs import IMAGENET, SMALLEST_INPUT, Variant, require_choice, require_range


@dataclass(frozen=True, kw_only=True)
class Training:
    """What training and pre-training share."""

    incidental: ClassVar[tuple[str, ...]] = ("compile",)
    """A run may be resumed with other values of these."""

    weights: str = "imagenet"
    """The backbones' start: ``imagenet``, ``none``, a hub repository or a file."""
    input_size: int = 0
    """The side that the network sees. 0 keeps the cached size."""
    epochs: int = 35
    batch_size: int = 32
    """Images in a step, over all processes."""
    learning_rate: float = 1e-3
    precision: str = "auto"
    """``float32``, ``bfloat16`` or ``float16``. ``auto`` trains in 16 bits where the hardware is fast at it,
    and predicts in float32."""
    compile: str = "auto"
    """On a GPU, ``graph`` replays a CUDA graph, ``always`` adds torch.compile, ``auto`` adds it when the run
    is long enough to gain, and ``never`` is plain PyTorch."""

    def __post_init__(self) -> None:
        if self.input_size:
            require_range("input_size", self.input_size, SMALLEST_INPUT, 4096)
        require_range("epochs", self.epochs, 1, 100_000)
        require_range("batch_size", self.batch_size, 2, 65_536)
        require_range("learning_rate", self.learning_rate, 1e-12, 1e6)
        require_choice("precision", self.precision, ["auto", "float32", "bfloat16", "float16"])
        require_choice("compile", self.compile, ["auto", "always", "graph", "never"])

    def decisive(self) -> dict[str, Any]:
        """Return the settings that a checkpoint must share to be resumed."""
        return {name: value for name, value in asdict(self).items() if name not in self.incidental}


@dataclass(frozen=True, kw_only=True)
class Settings(Variant, Training):
    """A model's variant, its start and its training (Qi et al. 2023)."""

    mf_weights: str = ""
    """Another start for the MF branch."""
    warm_start: bool = False
    """First train each branch alone on the fold, as the 2020 baselines did. For mid and late fusion."""
    optimizer: str = "sgd"
    """``sgd``, with momentum 0.9, or ``adam``."""
    warmup: float = 4 / 35
    """The share of the run over which the rate rises from 0. It then falls along a cosine."""
    loss: str = "sigmoid"
    """``sigmoid``: binary cross-entropy summed over the classes. ``softmax``: ordinary cross-entropy."""
    keep: str = "best"
    """``best``: the epoch with the highest validation AUC. ``last``: train on the validation part too."""
    flip: bool = True
    rotation: float = 14.0
    """Degrees either way."""
    shift: float = 0.08
    """Share of the side, either way along each axis."""
    lighting: float = 0.1
    """Brightness and contrast are each multiplied by a factor this far either side of 1."""

    def __post_init__(self) -> None:
        Variant.__post_init__(self)
        Training.__post_init__(self)
        require_range("warmup", self.warmup, 0, 0.99)
        require_range("rotation", self.rotation, 0, 180)
        require_range("shift", self.shift, 0, 0.5)
        require_range("lighting", self.lighting, 0, 1)
        require_choice("optimizer", self.optimizer, ["sgd", "adam"])
        require_choice("loss", self.loss, ["sigmoid", "softmax"])
        require_choice("keep", self.keep, ["best", "last"])

    def files(self) -> list[Path]:
        """Return the user's files of starting weights."""
        paths = [Path(name).expanduser() for name in (self.weights, self.mf_weights)]
        return [path for path in paths if path.is_file()]


@dataclass(frozen=True, kw_only=True)
class PretrainSettings(Training):
    """Pre-training on CheXpert (Ye et al. 2020). The last sixth of the run has a tenth of the rate."""

    backbone: str = "densenet121"
    epochs: int = 6
    batch_size: int = 16
    learning_rate: float = 1e-4
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("backbone", self.backbone, IMAGENET)
        require_range("seed", self.seed, 0, 2**32)
