"""Imported by the workers' parent alone, to do once what each worker would otherwise do before its first image."""

import contextlib
import gc
import importlib

_MODULES = (
    "cxrprep.pipeline.build.cluster",
    "cxrprep.pipeline.readers.dicom",
    "cxrprep.pipeline.readers.png",
    "cxrprep.pipeline.features.mf.enhance",
    "cxrprep.pipeline.features.pzm.polar",
)

gc.disable()
with contextlib.suppress(Exception):  # A worker that needs what failed here will report it.
    for name in _MODULES:
        importlib.import_module(name)
    importlib.import_module("cxrprep.pipeline.resize").resize([[0]], (1, 1))  # The first call starts numba.
gc.freeze()  # A collection would copy every page that the workers share.
gc.enable()
