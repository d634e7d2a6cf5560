"""What every entry of the FEATURES table promises the build."""

import dataclasses
import json
import pkgutil
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cxrprep.manifests.errors import InputError
from cxrprep.pipeline.extract import Extractor
from cxrprep.pipeline.features import FEATURES
from cxrprep.pipeline.features.cxr import Grey, to_levels
from cxrprep.pipeline.features.mf import MultiFeature
from cxrprep.pipeline.features.pzm import PseudoZernike
from cxrprep.pipeline.features.variants import Variants
from cxrprep.pipeline.phantoms import phantom


@pytest.fixture(params=FEATURES)
def feature(request):
    return pkgutil.resolve_name(FEATURES[request.param])()


def test_a_result_is_as_declared_and_repeatable_whatever_came_between(feature):
    plane, other = (phantom(np.random.default_rng(seed), size=feature.view.size) for seed in (0, 1))
    plane.flags.writeable = False

    first = feature.compute(plane, 7)
    kept = first.copy()
    different = feature.compute(other, 7)

    assert (first.shape, first.dtype) == (feature.shape, feature.dtype)
    assert not np.array_equal(different, kept)
    assert_array_equal(first, kept)
    assert_array_equal(feature.compute(plane, 7), kept)


def test_a_black_image_gives_finite_numbers(feature):
    assert np.isfinite(feature.compute(np.zeros((feature.view.size,) * 2, np.float32), 0)).all()


def test_settings_survive_json(feature):
    assert type(feature)(**json.loads(json.dumps(dataclasses.asdict(feature)))) == feature


def test_settings_import_no_compiled_code():
    script = f"""
import pkgutil, sys
for name in {list(FEATURES.values())}:
    feature = pkgutil.resolve_name(name)()
    feature.shape, feature.view
print(sorted(sys.modules.keys() & {{"numba", "pyfftw", "scipy", "cv2"}}))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_levels_round_half_up():
    values = np.array([-0.01, 0, 0.49 / 255, 0.51 / 255, 0.5, 1, 1.01], np.float32)

    assert to_levels(values).tolist() == [0, 0, 0, 1, 128, 255, 255]


def test_a_whole_number_and_its_float_make_one_key():
    one, other = (
        Extractor.of("pzm", {"crop": kind(0), "pzm_grid": kind(1)}).recipe() for kind in (int, float)
    )

    assert json.dumps(dict(one.settings)) == json.dumps(dict(other.settings))
    assert one.key == other.key


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        (Grey, {"size": 0}, "size must be a whole number from 1"),
        (MultiFeature, {"size": 22.5}, "size must be a whole number"),
        (MultiFeature, {"size": 10**6}, "to 8192"),
        (PseudoZernike, {"order": -1}, "order must be"),
        (PseudoZernike, {"order": True}, "order must be"),
        (PseudoZernike, {"mapping": "under"}, "one of over, inside"),
        (PseudoZernike, {"crop": 200}, "share cut from each side"),
        (PseudoZernike, {"crop": float("nan")}, "share cut from each side"),
        (PseudoZernike, {"pzm_size": 1}, "pzm_size"),
        (PseudoZernike, {"pzm_grid": 0}, "fineness"),
        (PseudoZernike, {"order": 255, "pzm_size": 8192, "pzm_grid": 8}, "over the limit"),
        (Variants, {"augment": -1}, "augment must be"),
        (Variants, {"order": 256}, "order must be"),
    ],
)
def test_bad_settings_are_refused_by_name(kind, settings, message):
    with pytest.raises(InputError, match=message):
        kind(**settings)
