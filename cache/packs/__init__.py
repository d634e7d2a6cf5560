"""Packs: read-only copies of some datasets, with rows in manifest order.

`pack.Pack` is what the two formats share. `hdf5` reads one file, and `zarr_group` a folder of plain Zarr.
`cxrprep.cache.maintenance` writes them.
"""
