"""A real cache straight from arrays, for tests and benchmarks that need no image files."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd

from cxrprep.cache import Recipe, layout, open_dataset
from cxrprep.cache.records import DatasetFiles, Listing, Outcome
from cxrprep.cache.segments import MAX_ROWS
from cxrprep.cache.store import Store


def write_dataset(cache, name, manifest, arrays, settings=None, *, source="table", segment_rows=MAX_ROWS):
    """Columns that ``manifest`` lacks are filled in. Calling it again with other settings adds a version."""
    cache = Path(cache)
    table = pd.DataFrame(manifest, dtype=object)
    count = len(next(iter(arrays.values())))
    ids = [str(i) for i in table.get("id", [f"{name}-{i}" for i in range(count)])]
    blank = [""] * count
    columns = {"id": ids, "path": [f"{i}.png" for i in ids], "source": [source] * count}
    columns |= {"patient_id": blank, "label": blank, "view": blank}
    columns |= {column: [str(value) for value in table[column]] for column in table}
    digests = [hashlib.md5(f"{name}/{i}".encode(errors="surrogateescape")).hexdigest() for i in ids]

    layout.create(cache)
    records = DatasetFiles(cache, name)
    for feature, array in arrays.items():
        recipe = Recipe(
            feature=feature,
            settings={"hide_lungs": "none", **(settings or {})},
            revisions={},
            shape=array.shape[1:],
            dtype=array.dtype.name,
        )
        store = Store(cache, recipe)
        store.create()
        for start in range(0, count, segment_rows):
            writer = store.writer()
            for row in range(start, min(start + segment_rows, count)):
                facts = {"format": "png", "rows": 512, "cols": 512, "bytes": 1000}
                writer.append(digests[row], np.asarray(array[row]), facts)
            writer.publish({})
        records.make_latest([recipe], {})
    records.add_outcomes({digest: Outcome(1, digest, "") for digest in digests})
    options = {"source": source, "name": name}
    records.write_listing(
        Listing(source=source, options=options, trial=False, columns=columns, stamps=digests)
    )
    return open_dataset(cache, name)
