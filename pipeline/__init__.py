"""From files to features: sources, readers, MF, pseudo-Zernike moments and the parallel build."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
