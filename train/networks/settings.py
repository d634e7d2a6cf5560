"""What can be set for a network's training. The defaults are the papers' recipes."""

from dataclasses import dataclass, field
from typing import Any

from cxrprep.manifests.settings import OMIT_DEFAULT, recorded, require_choice, require_range
from cxrprep.train.fitting.settings import BalanceSettings
from cxrprep.train.models.designs import IMAGENET
from cxrprep.train.models.options import SMALLEST_INPUT, ModelOptions

RESUME_EXEMPT = ("compile",)
"""A run may be resumed with other values of these."""


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """What training and pre-training share."""

    weights: str = "imagenet"
    """The backbones' starting weights: ``imagenet`` for their own, ``none``, a hub repository or a file."""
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

    def resume_key(self) -> dict[str, Any]:
        """Return the settings that a checkpoint must share to be resumed."""
        return {name: value for name, value in recorded(self).items() if name not in RESUME_EXEMPT}


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(BalanceSettings, ModelOptions, TrainingSettings):
    """A model's options, its starting weights and its training (Qi et al. 2023)."""

    mf_weights: str = ""
    """Other starting weights for the MF branch."""
    warm_start: bool = False
    """First train each branch alone on the fold, as the 2020 models did. For mid and late fusion."""
    frozen: bool = field(default=False, metadata=OMIT_DEFAULT)
    """Train only a linear layer, on features that are computed once and so are not augmented."""
    frozen_stages: int = field(default=0, metadata=OMIT_DEFAULT)
    """How many of the four stages of each backbone keep their starting weights. That saves their backward pass."""
    epoch_size: int = field(default=0, metadata=OMIT_DEFAULT)
    """The images that are drawn for an epoch. 0 draws as many as the training part has."""
    optimizer: str = "sgd"
    """``sgd``, with momentum 0.9, ``adam`` or ``adamw``."""
    weight_decay: float = field(default=0.0, metadata=OMIT_DEFAULT)
    """An L2 penalty, or for ``adamw`` the decoupled decay."""
    warmup: float = 4 / 35
    """The share of the training over which the rate rises from 0. It then falls along a cosine."""
    loss: str = "sigmoid"
    """``sigmoid``: binary cross-entropy summed over the classes. ``softmax``: ordinary cross-entropy.
    ``balanced``: as ``sigmoid``, with each class's or finding's positives weighted up to its negatives in the batch."""
    label_smoothing: float = field(default=0.0, metadata=OMIT_DEFAULT)
    """The share of each target that is spread evenly over the classes."""
    keep: str = "best"
    """``best``: the epoch with the highest validation AUC. ``last``: train on the validation part too."""
    flip: bool = True
    rotation: float = 14.0
    """Degrees either way."""
    shift: float = 0.08
    """Share of the side, either way along each axis."""
    lighting: float = 0.1
    """Brightness and contrast are each multiplied by a factor this far either side of 1."""
    zoom: float = field(default=0.0, metadata=OMIT_DEFAULT)
    """The image is scaled by a factor this far either side of 1."""
    crop: float = field(default=0.0, metadata=OMIT_DEFAULT)
    """Up to this share of its side is then cut off."""
    aspect: float = field(default=0.0, metadata=OMIT_DEFAULT)
    """Its ratio of width to height is multiplied or divided by up to 1 + this."""
    padding: str = field(default="zeros", metadata=OMIT_DEFAULT)
    """What is moved into view: ``zeros``, which is black, or the nearest pixel of the ``border``."""
    gamma: float = field(default=0.0, metadata=OMIT_DEFAULT)
    """The exponent of its tone curve is multiplied or divided by up to 1 + this."""
    sharpness: float = field(default=0.0, metadata=OMIT_DEFAULT)
    """So is its finest detail, and coarser detail by less."""
    noise: float = field(default=0.0, metadata=OMIT_DEFAULT)
    """Half of the images get Gaussian noise, with a deviation of up to this share of the grey range."""
    variant_range: float = field(default=0.0, metadata=OMIT_DEFAULT)
    """A robust image is moved towards or away from its cached variant by up to this many times their difference."""

    def __post_init__(self) -> None:
        BalanceSettings.__post_init__(self)
        ModelOptions.__post_init__(self)
        TrainingSettings.__post_init__(self)
        require_range("warmup", self.warmup, 0, 0.99)
        require_range("rotation", self.rotation, 0, 180)
        require_range("shift", self.shift, 0, 0.5)
        for name in ("lighting", "noise", "weight_decay"):
            require_range(name, getattr(self, name), 0, 1)
        for name in ("zoom", "crop", "label_smoothing"):
            require_range(name, getattr(self, name), 0, 0.9)
        for name in ("aspect", "gamma", "sharpness", "variant_range"):
            require_range(name, getattr(self, name), 0, 10)
        require_range("frozen_stages", self.frozen_stages, 0, 3)
        if self.epoch_size:
            require_range("epoch_size", self.epoch_size, 2, 10**7)
        require_choice("padding", self.padding, ["zeros", "border"])
        require_choice("optimizer", self.optimizer, ["sgd", "adam", "adamw"])
        require_choice("loss", self.loss, ["sigmoid", "balanced", "softmax"])
        require_choice("keep", self.keep, ["best", "last"])


@dataclass(frozen=True, kw_only=True)
class PretrainSettings(TrainingSettings):
    """Pre-training on CheXpert (Ye et al. 2020). The last sixth of the training has a tenth of the rate."""

    backbone: str = "densenet121"
    epochs: int = 6
    batch_size: int = 16
    learning_rate: float = 1e-4
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("backbone", self.backbone, IMAGENET)
        require_range("seed", self.seed, 0, 2**32)
