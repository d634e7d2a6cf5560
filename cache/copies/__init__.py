"""Images that are the same picture, byte for byte or re-encoded, rescaled, re-contrasted or cropped."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
