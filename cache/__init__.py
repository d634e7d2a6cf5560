"""Where results live: keyed Zarr stores, their receipts, and the reader."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
