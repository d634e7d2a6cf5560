"""Judges the rows of a cache: the audit, models, training, evaluation, explanation and export.

`workflow.train` plans a run (`runs`), hands each fold to the `learner` that the `catalogue` names for the model
(`networks`, `dssae` or `baselines`, built on `models` and `fitting`), and scores the result (`evaluation`).
`inference` uses a finished run, and `presets` repeat a paper's tables. The `audit` asks whether any score on the
data could be believed, and needs no torch. `checking` tries and times this machine's ways to train.
"""

import lazy_loader

from cxrprep.manifests.cores import sleep_when_idle

sleep_when_idle()  # OpenMP reads its settings as torch loads it.

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
