"""Choosing images so that every class is represented."""

from collections import Counter
from collections.abc import Hashable, Iterable


def in_turn(labels: Iterable[Hashable]) -> list[int]:
    """Order positions so that the classes take turns, each in its own order.

    Any first few of the result are a sample that is as even over the classes as it can be.

    Parameters
    ----------
    labels
        The class of each item.

    Returns
    -------
    list of int
        Every position once: the first item of each class, then the second of each, and so on.
        Within a turn the positions ascend.

    Examples
    --------
    >>> in_turn(["covid", "covid", "covid", "normal", "normal"])
    [0, 3, 1, 4, 2]
    """
    seen: Counter[Hashable] = Counter()
    turns = []
    for label in labels:
        turns.append(seen[label])
        seen[label] += 1
    return sorted(range(len(turns)), key=turns.__getitem__)
