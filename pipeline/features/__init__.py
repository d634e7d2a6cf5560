"""The features that a build can cache."""

from collections.abc import Mapping

FEATURES: Mapping[str, str] = {
    "cxr": "cxrprep.pipeline.features.cxr:Grey",
    "mf": "cxrprep.pipeline.features.mf:MultiFeature",
    "pzm": "cxrprep.pipeline.features.pzm:PseudoZernike",
    "variants": "cxrprep.pipeline.features.variants:Variants",
    "sketch": "cxrprep.pipeline.features.sketch:Sketch",
}
"""Each name's `Feature` class. It is imported on use, so that the commands start quickly."""
