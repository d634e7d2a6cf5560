"""Small trees of files, in the layouts that downloads have."""

import io
import json
import tarfile

import numpy as np
from PIL import Image

from cxrprep.pipeline.inputs.datasets import scan_source
from cxrprep.pipeline.scan.options import ScanOptions

PIXELS = np.arange(64, dtype=np.uint16).reshape(8, 8) * 50


def png(pixels=PIXELS):
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "png")
    return stream.getvalue()


def film(seed):
    """A PNG with as many grey levels as an X-ray, unlike that of any other seed."""
    return png(np.random.default_rng(seed).integers(0, 256, (32, 32), dtype=np.uint8))


def sidecar(photometric="MONOCHROME2", description="TORAX"):
    tags = {
        "00280004": {"vr": "CS", "Value": [photometric]},
        "0008103E": {"vr": "LO", "Value": [description]},
    }
    return json.dumps(tags).encode()


def put(root, files):
    """Write a mapping from path to text or bytes, or a list of paths that all get one small PNG."""
    for name, content in (files if isinstance(files, dict) else dict.fromkeys(files, png())).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def archive(path, files):
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path


def scan(source, root, **options):
    return scan_source(source, root, ScanOptions(**{"workers": 1, **options}))


def column(found, name, by="path"):
    return dict(zip(found.manifest[by], found.manifest[name], strict=True))


def reasons(found):
    return dict(zip(found.left_out["path"], found.left_out["reason"], strict=True))
