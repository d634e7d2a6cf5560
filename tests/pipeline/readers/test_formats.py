import gzip
import subprocess
import sys

import pytest

from cxrprep.pipeline.readers.formats import IMAGE_ENDINGS, PLAIN_ENDINGS, format_name, identify
from tests.pipeline.readers.pictures import noise, saved


@pytest.mark.parametrize(
    ("kind", "ending"),
    [
        ("PNG", ".png"),
        ("JPEG", ".jpg"),
        ("JPEG2000", ".jp2"),
        ("TIFF", ".tif"),
        ("BMP", ".bmp"),
        ("GIF", ".gif"),
    ],
)
def test_a_format_is_found_by_content_and_lists_its_ending(kind, ending):
    data = saved(noise(8), kind)

    assert format_name(data) == kind.lower()
    assert ending in identify(data).endings
    assert ending in IMAGE_ENDINGS
    assert (ending in PLAIN_ENDINGS) == (kind in ("PNG", "JPEG", "BMP"))
    assert identify(gzip.compress(data)) is None


def test_the_table_imports_no_decoder():
    script = (
        "import sys, cxrprep.pipeline.readers.formats; print(sys.modules.keys() & {'numpy', 'numba', 'PIL'})"
    )

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
