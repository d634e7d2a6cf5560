"""From image files to the rows of a cache.

`download` gets a public dataset from its host. `sources` and `scan` list a dataset's images, and `inputs` fetches their
bytes. `readers` decodes them, and `extract` computes the `features` of each picture. `build` does all of that in
parallel and writes the cache, which `show` draws with `sheets`. `resize` and `kernels` serve the numerical code, and
`phantoms` draws synthetic chests for the demo.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
