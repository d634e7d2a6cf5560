"""Imported by the workers' parent alone, to do once what each worker would otherwise do before its first image."""

import gc
import importlib

_MODULES = (
    "distributed",
    "cxrprep.pipeline.build.cluster",
    "cxrprep.pipeline.readers.dicom",
    "cxrprep.pipeline.readers.png",
    "cxrprep.pipeline.features.mf.enhance",
    "cxrprep.pipeline.features.pzm.polar",
)

gc.disable()
for name in _MODULES:
    importlib.import_module(name)
importlib.import_module("cxrprep.pipeline.resize").resize([[0]], (1, 1))  # numba starts on its first call.
gc.freeze()  # A collection would copy every page that the workers share.
gc.enable()
