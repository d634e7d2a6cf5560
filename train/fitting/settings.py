"""What can be set for every model's training. The commands' help imports this, so it needs no NumPy."""

from dataclasses import dataclass, field

from cxrprep.manifests.settings import OMIT_DEFAULT, require_choice


@dataclass(frozen=True, kw_only=True)
class BalanceSettings:
    """The setting that all of our models have."""

    balance: str = field(default="none", metadata=OMIT_DEFAULT)
    """``classes`` draws each class equally often, and ``sources`` does so within each source."""

    def __post_init__(self) -> None:
        require_choice("balance", self.balance, ["none", "classes", "sources"])
