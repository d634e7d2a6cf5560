"""The choices that vary a design, and their limits. Imports torch only to check a name of timm's."""

from dataclasses import dataclass, field, replace

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.settings import OMIT_DEFAULT, require_choice, require_range
from cxrprep.manifests.wording import counted
from cxrprep.train.models.designs import IMAGENET, Design
from cxrprep.train.models.timm_names import pretrained_config

CROSS_WIDTH = 256
"""The width of a token in the cross-attention head."""
SMALLEST_INPUT = 32
"""Every backbone halves the image five times."""


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """Changes to a design. The defaults are the paper's; each one is ignored by models without that component."""

    backbone: str = ""
    """torchvision's ``resnet18``, ``resnet50`` or ``densenet121``, or any name of timm's. Empty keeps the model's."""
    stages: int = field(default=4, metadata=OMIT_DEFAULT)
    """How many of the backbone's four stages are kept. Fewer are quicker, and leave a finer last map."""
    inputs: tuple[str, ...] = field(default=(), metadata=OMIT_DEFAULT)
    """The cached feature that each branch reads. One may be named twice. Empty keeps the model's own."""
    cross_blocks: int = 2
    """Blocks of the cross-attention head. The authors' code has 4."""
    cross_heads: int = 4
    """Attention heads in those blocks. The authors' code has 8."""
    attention_scale: str = "sqrt"
    """Parallel attention divides its scores by sqrt(C), or by C (``linear``) as the authors' code does."""
    attention_norm: bool = False
    """Batch normalisation of parallel attention's queries and keys, as in the authors' code."""
    final_norm: bool = True
    """DenseNet's last normalisation and ReLU, which the authors' PA-ViT code skips."""

    def __post_init__(self) -> None:
        if self.backbone not in ("", *IMAGENET):
            pretrained_config(self.backbone)
        require_choice("attention_scale", self.attention_scale, ["sqrt", "linear"])
        require_range("stages", self.stages, 2, 4)
        if self.stages < 4 and self.backbone not in ("", *IMAGENET):
            raise InputError(f"stages is for the backbones {', '.join(IMAGENET)}.")
        require_range("cross_blocks", self.cross_blocks, 1, 64)
        if self.cross_heads < 1 or CROSS_WIDTH % self.cross_heads:
            raise InputError(f"cross_heads must divide the width, {CROSS_WIDTH}; got {self.cross_heads}.")

    def vary(self, design: Design) -> Design:
        """Return a design with this backbone and these inputs. Only plain late fusion takes any number."""
        count, usual = len(self.inputs or design.features), len(design.features)
        if count != usual and not design.pools_only:
            raise InputError(
                f"This model takes {counted(usual, 'input')}, not {count} ({', '.join(self.inputs)}). "
                "For one input give --model res50-cxr, and for late fusion of any number --model res50-late."
            )
        return replace(
            design, backbone=self.backbone or design.backbone, features=self.inputs or design.features
        )
