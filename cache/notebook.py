"""How a dataset shows itself in a notebook."""

import base64
import contextlib
import html
import io
from collections import Counter
from collections.abc import Iterable, Sequence

from cxrprep.cache.arrays import FeatureArray
from cxrprep.cache.files import printable
from cxrprep.manifests.errors import CacheError
from cxrprep.manifests.wording import counted

_MOST_CLASSES = 8
_THUMBNAIL_SIDE = 112


def dataset_html(title: str, labels: Sequence[str], arrays: Sequence[FeatureArray]) -> str:
    """Return a table of the classes, with the first picture of each, and a table of the features."""
    pictures = [array for array in arrays if array.recipe.is_picture]
    counts = Counter(labels).most_common()
    classes = [
        _row(
            [label or "unlabelled", f"{count:,}"],
            [_thumbnail(each, labels.index(label)) for each in pictures],
        )
        for label, count in counts[:_MOST_CLASSES]
    ]
    if more := len(counts[_MOST_CLASSES:]):
        classes.append(_row([f"and {counted(more, 'other')}"]))
    features = [
        _row(
            [a.recipe.feature, f"{a.dtype} {a.recipe.shape}", f"{len(a) - len(a.missing()):,}", a.recipe.key]
        )
        for a in arrays
    ]
    return "".join(
        [
            f"<div><b>{_text(title)}</b>",
            _table(["Class", "Images", *(array.recipe.feature for array in pictures)], classes),
            _table(["Feature", "One row", "Rows built", "Key"], features),
            "</div>",
        ]
    )


def _text(text: str) -> str:
    # Notebooks set what lies between dollar signs as mathematics, unless an element parts them.
    return html.escape(printable(text)).replace("$", "<span>$</span>")


def _row(texts: Iterable[str], markup: Iterable[str] = (), tag: str = "td") -> str:
    return f"<tr>{''.join(f'<{tag}>{cell}</{tag}>' for cell in (*map(_text, texts), *markup))}</tr>"


def _table(header: Iterable[str], rows: Iterable[str]) -> str:
    return f"<table>{_row(header, tag='th')}{''.join(rows)}</table>"


def _thumbnail(array: FeatureArray, position: int) -> str:
    from PIL import Image

    with contextlib.suppress(CacheError):
        row = array[position]
        picture, png = Image.fromarray(row if row.ndim == 2 else row.transpose(1, 2, 0)), io.BytesIO()
        picture.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
        picture.save(png, "PNG")
        return f'<img alt="" src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}">'
    return "missing or damaged"
