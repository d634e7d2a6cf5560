"""Synthetic DICOM files, for the demo, the tests and the benchmarks."""

import io
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate


def dicom_bytes(pixels: NDArray[Any], *, streams: Sequence[bytes] = (), **tags: Any) -> bytes:
    """Return a DX file that holds ``pixels``: (rows, cols), with frames before or three samples after.

    ``tags`` are DICOM keywords, and None leaves an attribute out. For a compressed file, give each frame's
    stream and the ``TransferSyntaxUID``. The same arguments give the same bytes.
    """
    colour = pixels.ndim > 2 and pixels.shape[-1] == 3
    *frames, rows, cols = pixels.shape[:-1] if colour else pixels.shape
    bits = 8 * pixels.itemsize
    seed = [str(zlib.crc32(pixels.tobytes())), *(value for value in tags.values() if isinstance(value, str))]
    attributes = {
        "TransferSyntaxUID": uid.ExplicitVRLittleEndian,
        "SOPClassUID": uid.DigitalXRayImageStorageForPresentation,
        "SOPInstanceUID": uid.generate_uid(entropy_srcs=seed),
        "Modality": "DX",
        "SamplesPerPixel": 3 if colour else 1,
        "PhotometricInterpretation": "RGB" if colour else "MONOCHROME2",
        "PlanarConfiguration": 0 if colour else None,
        "NumberOfFrames": frames[0] if frames else None,
        "Rows": rows,
        "Columns": cols,
        "BitsAllocated": bits,
        "BitsStored": bits,
        "HighBit": (tags.get("BitsStored") or bits) - 1,
        "PixelRepresentation": int(pixels.dtype.kind == "i"),
    } | tags
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    syntax = dataset.file_meta.TransferSyntaxUID = uid.UID(attributes.pop("TransferSyntaxUID"))
    native = np.asarray(pixels, pixels.dtype.newbyteorder("<" if syntax.is_little_endian else ">")).tobytes()
    dataset.add_new(
        "PixelData", "OB" if streams or bits == 8 else "OW", encapsulate([*streams]) if streams else native
    )
    for keyword, value in attributes.items():
        if value is not None:
            setattr(dataset, keyword, value)
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()
