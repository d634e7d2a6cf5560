"""Fill a cache: plan what is missing, then compute it in parallel.

`interface` turns the command's options into a `job.Job`, which says what is wanted.
`plan` compares the dataset with the cache, and `execution.build` carries the plan
out; `preview` only estimates it. `workers` splits the work into tasks, which run in this process or on Dask
(`cluster`, with `queues` for batch jobs and `no_http` to close its ports). Each `task` writes its rows through
`output`, and leaves `crash_markers` so that an image which kills its worker is known.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
