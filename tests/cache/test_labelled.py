"""A dataset under PyTorch, and in a notebook."""

from xml.dom import minidom

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cxrprep import InputError
from tests.caches import write_dataset
from tests.folders import flip_bit, shards


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_data_loaders_worker_gives_rows_with_their_labels(data, arrays, start):
    from torch.utils.data import DataLoader

    rows = data.torch_dataset(["cxr", "pzm"], transform=np.sign)

    ((cxr, pzm, labels),) = DataLoader(rows, batch_size=23, num_workers=1, multiprocessing_context=start)

    assert_array_equal(cxr.numpy(), np.sign(arrays["cxr"]), strict=True)
    assert_array_equal(pzm.numpy(), np.sign(arrays["pzm"]), strict=True)
    assert [rows.classes[label] for label in labels] == data.column("label")
    assert rows.classes == ("normal", "covid19")


def test_given_classes_keep_their_numbers_and_must_cover_every_row(data):
    assert data.take([1]).torch_dataset(classes=["normal", "COVID-19"])[0][1] == 1
    with pytest.raises(InputError, match="leaves out 11 images, such as one of covid19"):
        data.torch_dataset(classes=["normal"])


def test_a_notebook_shows_counts_and_pictures_and_users_text_stays_text(tmp_path):
    label = '<img src="x" onerror="alert(1)"> & $a$'
    data = write_dataset(
        tmp_path, "own", {"label": [label, label, ""]}, {"cxr": np.zeros((3, 8, 8), np.uint8)}
    )
    flip_bit(shards(tmp_path)[0], 2 * 68)

    page = minidom.parseString(data._repr_html_().replace('">', '"/>'))

    def text(node):
        return node.data if node.nodeType == node.TEXT_NODE else "".join(map(text, node.childNodes))

    rows = [list(map(text, row.childNodes)) for row in page.getElementsByTagName("tr")]
    assert rows[1:3] == [[label, "2", ""], ["unlabelled", "1", "missing or damaged"]]
    assert rows[4][:3] == ["cxr", "uint8 (8, 8)", "3"]
    assert [image.getAttribute("src")[:14] for image in page.getElementsByTagName("img")] == [
        "data:image/png"
    ]
