"""Pairs of images that may be copies, found by sorting their codes rather than by comparing all pairs."""

import numpy as np
from numpy.typing import NDArray

from cxrprep.cache.sketches.rows import BATCH, SLOTS

NEAR = 30
"""Codes that differ in this many bits or more do not match."""
SAME_OUTLINE = 6
"""Whole-picture codes within this many bits are compared as they lie, even with no keypoints in common."""
NEIGHBOURS = 4
"""How many codes on either side each one is compared with, in each sorted order."""
STARTS = range(0, 64, 8)
"""The bit of each 64-bit word that a sorted order starts from."""
PARTNERS = 3
"""The most images that one is paired with by its keypoints."""
VOTES = 3
"""The fewest keypoints that must vote for a partner."""
CHUNK = 1 << 16
"""Codes handled at once, which bounds the memory."""


def candidates(codes: NDArray[np.uint64], groups: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return pairs (m, 2) of images in different ``groups``, likeliest first, from their codes (n, SLOTS, 2).

    Each keypoint votes for the image that holds its nearest code. An image is paired with the `PARTNERS` that
    have most of its votes, and with one that has the same outline. So m <= 4 n, and time is n log n.
    """
    count = len(codes)
    nearest = _nearest_images(codes, groups)
    tallies = [_tally(nearest[start : start + BATCH, 1:], start, count) for start in range(0, count, BATCH)]
    pairs, votes = map(np.concatenate, zip(*tallies, strict=True))
    outlines_apart = np.bitwise_count(codes[:, 0] ^ codes[nearest[:, 0], 0]).sum(1)
    alike = np.flatnonzero((nearest[:, 0] >= 0) & (outlines_apart <= SAME_OUTLINE))
    ranked = np.concatenate([pairs[np.argsort(-votes, kind="stable")], alike * count + nearest[alike, 0]])
    ordered = np.sort(np.column_stack(np.divmod(ranked, count)), axis=1)
    return ordered[np.sort(np.unique(ordered @ [count, 1], return_index=True)[1])]


def _tally(nearest: NDArray[np.int32], first: int, count: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the leading pairs of the images from ``first`` on, as ``image * count + partner``, and their votes."""
    image, slot = np.nonzero(nearest >= 0)
    pairs, votes = np.unique((first + image) * count + nearest[image, slot], return_counts=True)
    voters = pairs // count
    order = np.lexsort((-votes, voters))
    leading = order[
        (np.arange(len(order)) - np.searchsorted(voters, voters) < PARTNERS) & (votes[order] >= VOTES)
    ]
    return pairs[leading], votes[leading]


def _nearest_images(codes: NDArray[np.uint64], groups: NDArray[np.int64]) -> NDArray[np.int32]:
    """Return, for each slot (n, SLOTS), the image of another group with the nearest code found, or -1.

    Near codes are likely to agree in some run of bits, and so to lie close when sorted by that run.
    """
    flat = codes.reshape(-1, 2)
    used = np.flatnonzero(flat[:, 0] | flat[:, 1]).astype(np.uint32)
    distance = np.full(len(flat), NEAR, np.uint8)
    nearest = np.full(len(flat), -1, np.int32)
    keys = np.empty(len(used), np.uint64)
    for word in range(2):
        for shift in STARTS:
            # The run fills a key's upper half and the slot its lower, as sort is far quicker than argsort.
            for start in range(0, len(used), CHUNK):
                slots = used[start : start + CHUNK]
                bits = flat[slots, word]
                keys[start : start + CHUNK] = (bits << shift | bits >> (-shift % 64)) >> 32 << 32 | slots
            keys.sort()
            for start in range(0, len(used), CHUNK):
                slots = keys[start : start + CHUNK + NEIGHBOURS].astype(np.uint32)
                low, high = np.ascontiguousarray(flat.take(slots, axis=0).T)
                for gap in range(1, NEIGHBOURS + 1):
                    apart = np.bitwise_count(low[gap:] ^ low[:-gap]) + np.bitwise_count(
                        high[gap:] ^ high[:-gap]
                    )
                    close = np.flatnonzero(apart < NEAR)
                    close = close[groups[slots[close] // SLOTS] != groups[slots[close + gap] // SLOTS]]
                    for own, other in (slots[close], slots[close + gap]), (slots[close + gap], slots[close]):
                        better = apart[close] < distance[own]
                        distance[own[better]] = apart[close[better]]
                        nearest[own[better]] = other[better] // SLOTS
    return nearest.reshape(-1, SLOTS)
