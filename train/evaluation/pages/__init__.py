"""Self-contained HTML pages: one look, no scripts, nothing fetched, and users' text always escaped."""

import base64
import io

import jinja2
import numpy as np
from numpy.typing import NDArray
from PIL import Image


def render(package: str, template: str, /, **values: object) -> str:
    """Fill ``template``, a file beside the modules of ``package``.

    A template extends ``base.html`` and fills its ``title`` and ``content`` blocks. The filter ``percent``
    writes 0.913 as ``91.3%``.
    """
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name, ".") for name in (package, __name__)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = "{:.1%}".format
    return environment.get_template(template).render(values)


def data_uri(data: bytes, media_type: str) -> str:
    """Return an address that holds ``data`` itself, for an ``img`` or a download link."""
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def png_uri(pixels: NDArray[np.uint8]) -> str:
    """Return a grey (H, W) or colour (H, W, 3) image as a `data_uri`."""
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=1)
    return data_uri(file.getvalue(), "image/png")
