"""The search over sketches: candidates from the index, each then verified."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from cxrprep.cache.sketches.keypoints import describe
from cxrprep.cache.sketches.rows import BATCH, SKETCH, Sketches
from cxrprep.train.audit.copies.index import candidates
from cxrprep.train.audit.copies.verify import Affine, align, compare

Link = tuple[int, int, str, float]


def link_copies(sketches: Sketches, rows: NDArray[np.int64], files: NDArray[np.int64]) -> Iterator[Link]:
    """Yield enough links to connect the copies among ``rows``. Rows with equal ``files`` are not compared.

    Two close copies take all of each other's votes, and so may hide a third and fourth. So the search is
    repeated among the sets that have just grown. Each round at least halves their number.
    """
    codes, points = (np.empty(len(rows), SKETCH[name]) for name in ("codes", "points"))
    for start, batch in zip(range(0, len(rows), BATCH), sketches.batches(rows), strict=True):
        # Sketches of an earlier revision give only their thumbnails.
        for row in np.flatnonzero(~batch["codes"].any((1, 2))):
            batch[row] = describe(batch["thumbnail"][row])[0]
        codes[start : start + BATCH], points[start : start + BATCH] = batch["codes"], batch["points"]
    copies, related = DisjointSet(range(len(rows))), DisjointSet(files.tolist())
    active, groups = np.arange(len(rows)), files
    while len(np.unique(groups)) > 1:
        pairs = active[candidates(codes if len(active) == len(rows) else codes[active], groups)]
        grown = []
        for start in range(0, len(pairs), BATCH):
            aligned: list[tuple[int, int, Affine]] = [
                (a, b, affine)
                for a, b in pairs[start : start + BATCH].tolist()
                if not copies.connected(a, b) and (affine := align(codes[[a, b]], points[[a, b]])) is not None
            ]
            needed = sorted({image for a, b, _ in aligned for image in (a, b)})
            thumbnails = dict(zip(needed, sketches[rows[needed]]["thumbnail"], strict=True))
            for a, b, affine in aligned:
                if not copies.connected(a, b) and (match := compare(thumbnails[a], thumbnails[b], affine)):
                    copies.merge(a, b)
                    related.merge(files[a], files[b])
                    grown.append(a)
                    yield int(rows[a]), int(rows[b]), match.kind, round(match.similarity, 3)
        members = (image for root in {copies[image] for image in grown} for image in copies.subset(root))
        active = np.sort(np.fromiter(members, np.int64))
        groups = np.array([related[file] for file in files[active]])
