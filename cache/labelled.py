"""A dataset's rows with their labels, as PyTorch's `DataLoader` takes them. Torch is not needed for that."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cxrprep.cache.arrays import FeatureArray
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.labels import canonical_label, class_order
from cxrprep.manifests.wording import counted


class LabelledRows:
    """A map-style dataset. Item ``i`` is that row of each feature, as it is cached, and then its class's number.

    Get one from `Dataset.torch_dataset`. It works in a `DataLoader`'s workers, forked or spawned.

    Attributes
    ----------
    classes : tuple of str
        The class of each number.
    targets : (images,) ndarray of int64
        Each row's number.

    Examples
    --------
    >>> from cxrprep.cache import open_dataset
    >>> rows = open_dataset("cxr-cache", "demo").torch_dataset(["cxr", "mf"])
    >>> cxr, mf, label = rows[0]
    >>> mf.shape, rows.classes[label]
    ((3, 224, 224), 'normal')
    """

    def __init__(
        self,
        arrays: Sequence[FeatureArray],
        labels: Sequence[str],
        classes: Sequence[str] | None = None,
        transform: Callable[[Any], Any] | None = None,
    ) -> None:
        self.classes = class_order(labels) if classes is None else tuple(map(canonical_label, classes))
        numbers = {label: number for number, label in enumerate(self.classes)}
        if others := [label for label in labels if label not in numbers]:
            example = f"of {others[0]}" if others[0] else "with no label"
            raise InputError(
                f"The classes are {', '.join(self.classes) or 'none'}, which leaves out "
                f"{counted(len(others), 'image')}, such as one {example}. Choose the others with take()."
            )
        self.targets = np.array([numbers[label] for label in labels], np.int64)
        self._arrays, self._transform = arrays, transform

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, position: int) -> tuple[Any, ...]:
        rows = [array[position] for array in self._arrays]
        return (*(map(self._transform, rows) if self._transform else rows), int(self.targets[position]))

    def __repr__(self) -> str:
        features = ", ".join(array.recipe.feature for array in self._arrays)
        return f"<LabelledRows: {counted(len(self), 'row')} of {features}; {', '.join(self.classes)}>"
