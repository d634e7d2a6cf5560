"""Keeps rows: a Zarr store for each version of a feature, a record of each dataset, and their reader.

- Rows. A `recipes.Recipe` describes a version, and its key names a `store` of `segments`, which are read as `blocks`.
- Datasets. `records` lead from each image to its digest, under which the stores file its rows.
- Reading. `opening` finds a `dataset` in one of the `backends`, a folder or one of the `packs`, and that gives
  `arrays`. `commands` and `advice` say what to run when something is missing. `labelled` rows feed
  PyTorch, and `notebook` shows a dataset.
- The disk. `layout` says where things lie, `files` writes atomically, `leases` keep builds and gc apart, and
  `ownership` keeps all our `outputs` away from the user's files.

`maintenance` has status, verify, gc and pack. `sketches` defines the one feature that both sides compute.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
