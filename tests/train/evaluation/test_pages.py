import base64
import io

import numpy as np
from numpy.testing import assert_array_equal
from PIL import Image

from cxrprep.train.evaluation.pages import png_uri, render


def test_a_picture_comes_back_from_its_address():
    pixels = np.random.default_rng(0).integers(0, 256, (5, 7, 3), dtype=np.uint8)

    kind, data = png_uri(pixels).split(",")

    assert kind == "data:image/png;base64"
    assert_array_equal(Image.open(io.BytesIO(base64.b64decode(data))), pixels)


def test_every_page_has_its_style_and_the_notice():
    page = render("cxrprep.train.evaluation.pages", "base.html")

    assert ".warning {" in page
    assert "not a diagnostic device" in page
