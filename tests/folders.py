"""Folders of small images whose cached values are known without the product."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from cxrprep.pipeline.build.job import Job

SIZE = 16
SETTINGS = {"size": SIZE, "order": 3, "pzm_size": SIZE}
OPTIONS = ["--features=cxr,pzm", f"--size={SIZE}", "--order=3", f"--pzm-size={SIZE}", "--no-sketch"]
CXRPREP = [sys.executable, "-c", "from cxrprep.cli.prep import main; main()"]


def pixels(seed):
    """Already at the cached size and using the whole range, so the cached X-ray must equal it."""
    image = np.random.default_rng(seed).integers(0, 256, (SIZE, SIZE), np.uint8)
    image[0, :2] = 0, 255
    return image


def write_image(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels(seed)).save(path)


def write_folder(root, count, start=0):
    """Image ``i`` is ``pixels(i)``, and its name holds ``i``."""
    for i in range(start, start + count):
        write_image(root / ("normal", "covid19")[i % 2] / f"{i:05}.bmp", i)
    return root


def expected(data):
    return np.stack([pixels(int(Path(path).stem)) for path in data.manifest["path"]])


def small_job(root, cache, **changes):
    fields = {"source": "folder", "name": "own", "features": ("cxr", "pzm"), "settings": SETTINGS}
    return Job(**fields | {"root": root, "cache": cache, "sketch": False, "workers": 1} | changes)


def build_command(root, cache, *more):
    return [
        *CXRPREP,
        "build",
        "--source=folder",
        "--name=own",
        f"--root={root}",
        f"--cache={cache}",
        *OPTIONS,
        *more,
    ]


def run_unprivileged(command):
    """Run a command that file permissions apply to, even if the tests run as root."""
    drop = ["setpriv", "--bounding-set=-dac_override,-fowner"] if os.geteuid() == 0 else []
    return subprocess.run([*drop, *command], capture_output=True, text=True)


def shards(cache, feature="cxr"):
    return sorted(cache.glob(f"features/{feature}-*/[0-9a-f]*/c.*"))


def flip_bit(path, offset, *, silently=False):
    """``silently`` keeps the file's time, as a failing disk would."""
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 4]))
    if silently:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
