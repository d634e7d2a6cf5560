import gzip
import itertools

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose

from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.pipeline.readers.decode import frame_count
from cxrprep.pipeline.readers.formats import HEAD, identify
from tests.pipeline.readers.pictures import RAMP, levels, noise, picture, read

LPS = np.diag([-1.0, -1, 1, 1])


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("affine", [None, np.eye(4), LPS])
@pytest.mark.parametrize("shape", [(64, 48), (64, 48, 1), (64, 48, 1, 1)])
@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.float32])
def test_a_radiograph_is_stored_column_first(kind, affine, shape, dtype):
    data = kind(levels(12, dtype).T.reshape(shape), affine).to_bytes()

    for file in (data, gzip.compress(data)):
        assert identify(file[:HEAD])
        assert frame_count(file) == 1
        assert_allclose(read(file), RAMP, atol=1e-3)


@pytest.mark.parametrize(("swap", "first", "second"), list(itertools.product([0, 1], [1, -1], [1, -1])))
def test_a_volume_is_shown_the_same_way_however_it_is_stored(swap, first, second):
    affine = LPS.copy()
    affine[:3, 3] = 5
    image = nibabel.Nifti1Image(np.dstack([noise(12).T, levels(12).T]), affine)

    stored = image.as_reoriented(np.array([[swap, first], [1 - swap, second], [2, 1]]))

    assert_allclose(read(stored.to_bytes(), frame=1), RAMP, atol=1e-3)


def test_scaling_and_byte_order_come_before_the_lung_window():
    image = nibabel.Nifti1Image(
        np.dstack([levels(12).T] * 2), LPS, nibabel.Nifti1Header(endianness=">"), dtype=">u2"
    )
    image.header.set_slope_inter(0.5, -1024)

    assert_allclose(
        read(image.to_bytes()), np.clip((levels(12) / 2 - 1024 + 600.5) / 1499 + 0.5, 0, 1), atol=1e-6
    )


def test_values_that_are_not_numbers_are_black():
    values = np.where(np.eye(48, 64, 5), np.nan, RAMP)

    assert_allclose(read(nibabel.Nifti1Image(values.T, None).to_bytes()), np.nan_to_num(values), atol=1e-6)


def test_a_file_that_is_cut_short_or_fails_its_crc_is_refused():
    data = nibabel.Nifti1Image(noise(16), None).to_bytes()
    packed = bytearray(gzip.compress(data, 0))
    packed[3000] ^= 1

    for damaged in (data[:-1], gzip.compress(data)[:-20], bytes(packed)):
        with pytest.raises(UnreadableImageError, match="cut short"):
            read(damaged)


@pytest.mark.parametrize(
    ("shape", "limit"), [((20000, 20000), "250 megapixels"), ((9000, 9000, 9000), "2 GiB")]
)
def test_what_would_unpack_past_the_limit_is_refused_from_the_header(shape, limit):
    header = nibabel.Nifti1Header()
    header.set_data_shape(shape)

    for call in (picture, frame_count):
        with pytest.raises(UnreadableImageError, match=limit):
            call(gzip.compress(header.binaryblock))
