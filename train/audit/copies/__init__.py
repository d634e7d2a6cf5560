"""Images that are the same picture, byte for byte or re-encoded, rescaled, re-contrasted, cropped or turned.

`search.find_copies` is the entry, and remembers its results. `linking` takes likely pairs from the `index` of
keypoint codes, and keeps those that `verify` finds to agree in their fine detail.
"""

from cxrprep.train.audit.copies.search import disagreeing, find_copies, has_sketches

__all__ = ["disagreeing", "find_copies", "has_sketches"]
