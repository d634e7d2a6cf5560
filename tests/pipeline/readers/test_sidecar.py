import json

import pytest

from cxrprep.pipeline.readers.sidecar import looks_like_sidecar

FIRST = '{"00080060": {"vr": "CS", "Value": ["DX"]}'
SIDECAR = (
    FIRST
    + ', "00081030": {"vr": "LO", "Value": ["Tórax"]}, "00280004": {"vr": "CS", "Value": ["MONOCHROME1"]}}'
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1"])
def test_a_sidecar_is_known_wherever_it_is_cut_after_its_first_element(encoding):
    for end in range(len(FIRST), len(SIDECAR) + 1):
        assert looks_like_sidecar(SIDECAR[:end].encode(encoding))
        assert looks_like_sidecar(f"[{SIDECAR[:end]}".encode(encoding))


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"\xff\xfe",
        b"[" * 10**5,
        b'{"a": 1}\n{"a": 2}',
        json.dumps({"20200101": {"shapes": []}}).encode(),
    ],
    ids=["empty", "binary", "deep", "lines", "dates as keys"],
)
def test_other_files_are_not_sidecars(data):
    assert not looks_like_sidecar(data)
