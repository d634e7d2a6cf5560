"""From chest-imaging datasets to trained, honestly evaluated classifiers.

`cxrprep.manifests` says what the images are, `cxrprep.pipeline` makes rows of features from them, `cxrprep.cache`
keeps the rows and `cxrprep.train` judges them. `cxrprep.cli` holds the two commands. Here are a function for each
sub-command of ``cxrprep``, and those that use a trained model on raw files.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
