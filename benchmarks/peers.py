"""The fastest other ways that were found to do the same work, each held to one thread."""

import os
import warnings
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray


def monai_baseline(size: int = 224) -> Callable[[Path], object]:
    """Return MONAI's LoadImage, ScaleIntensity and Resize as one call on a path. It is the usual way, and slow."""
    import torch
    from monai.transforms import Compose, LoadImage, Resize, ScaleIntensity

    warnings.filterwarnings("ignore", module="monai")  # Radiographs have no patient orientation.
    torch.set_num_threads(1)
    return Compose(
        [LoadImage(image_only=True, ensure_channel_first=True), ScaleIntensity(), Resize((size, size))]
    )


def dicomsdl_pixels(path: Path) -> NDArray[np.integer]:
    """Decode a DICOM file's stored values, and do nothing else."""
    import dicomsdl

    return dicomsdl.open(str(path)).pixelData(storedvalue=True)


def dicomsdl_opencv(path: Path, size: int = 224) -> NDArray[np.float32]:
    """Resize the stored values and scale them afterwards, which is right only for a window that clips nothing."""
    cv2.setNumThreads(1)
    return cv2.resize(dicomsdl_pixels(path), (size, size), interpolation=cv2.INTER_AREA) / np.float32(4095)


def vips(path: Path, size: int = 224) -> NDArray[np.integer]:
    """Stream a picture through libvips' resize, with its cache of results off."""
    os.environ["VIPS_CONCURRENCY"] = "1"
    import pyvips

    pyvips.cache_set_max(0)
    image = pyvips.Image.new_from_file(str(path), access="sequential")
    return image.resize(size / image.width, vscale=size / image.height, kernel="linear").numpy()


def tensorstore_shards(store: Path) -> list:
    """Open each Zarr array of one feature with tensorstore, which checks each row's CRC-32C as we do."""
    import tensorstore

    context = tensorstore.Context({f"{kind}_concurrency": {"limit": 1} for kind in ("data_copy", "file_io")})
    specs = ({"driver": "zarr3", "kvstore": f"{path.parent.as_uri()}/"} for path in store.glob("*/zarr.json"))
    return [
        tensorstore.open(spec, context=context, read=True, recheck_cached=False).result() for spec in specs
    ]
