"""The features that a build can cache.

Each is a frozen dataclass that follows `feature.Feature`: the grey image (`cxr`), its local-phase enhancement (`mf`),
`clahe`, its pseudo-Zernike moments (`pzm`), those of its augmented copies (`variants`), the mask of its `lungs` and a
`sketch` for finding copies. `user` makes one of the user's function, which `portable` carries to workers.
`hide_lungs` or `robust` comes before any of them. `checks`, `fft` and `simd` serve their mathematics.
"""

from collections.abc import Iterable, Mapping

from cxrprep.manifests.user_code import Code, is_reference

Features = Code | Iterable[Code]
"""Names, references and functions: one, a list, or text with commas."""

FEATURES: Mapping[str, str] = {
    "cxr": "cxrprep.pipeline.features.cxr:Grey",
    "mf": "cxrprep.pipeline.features.mf:MultiFeature",
    "clahe": "cxrprep.pipeline.features.clahe:Clahe",
    "pzm": "cxrprep.pipeline.features.pzm:PseudoZernike",
    "variants": "cxrprep.pipeline.features.variants:Variants",
    "lungs": "cxrprep.pipeline.features.lungs:Lungs",
    "sketch": "cxrprep.pipeline.features.sketch:Sketch",
}
"""Each name's `Feature` class. It is imported on use, so that the commands start quickly."""


def listed_features(features: Features) -> list[Code]:
    """Return each of the features by itself. Our own names are put in lower case, and may be parted by spaces."""
    if callable(features):
        return [features]
    if not isinstance(features, str):
        return [each for feature in features for each in listed_features(feature)]
    pieces = [piece.strip() for piece in features.split(",")]
    return [each for piece in pieces for each in ([piece] if is_reference(piece) else piece.lower().split())]
