"""Draw the manual's pictures from the tutorial's synthetic images: ``python -m tools.pictures``. Needs Chromium."""

import os
import re
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from cxrprep.cache import open_dataset
from cxrprep.pipeline.features.pzm import reconstruct

DOCS = Path(__file__).parents[1] / "docs"
PICTURES = DOCS / "pictures"


def follow_tutorial(folder: Path) -> None:
    """Run the tutorial's commands in ``folder``, and raise at the first that fails."""
    blocks = re.findall(r"```sh\n(.*?)```", (DOCS / "tutorial.md").read_text("utf-8"), re.DOTALL)
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    subprocess.run(["bash", "-exc", "".join(blocks)], cwd=folder, env=os.environ | {"PATH": path}, check=True)


def draw_features(cache: Path) -> None:
    """Draw one image's X-ray, MF and moments side by side."""
    data = open_dataset(cache, "mine")
    row = list(data.manifest["label"]).index("pneumonia")
    panels = {
        "A synthetic X-ray": data["cxr"][row] / 255,
        "Its MF": data["mf"][row][[2, 0, 1]].transpose(1, 2, 0),
        "Rebuilt from its moments": reconstruct(data["pzm"][row], 224),
    }
    figure = Figure(figsize=(7.2, 2.8), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        axes.imshow(image, cmap="gray", vmin=0, vmax=1)
        axes.set_title(title)
        axes.set_axis_off()
    figure.savefig(PICTURES / "features.jpg", dpi=100, pil_kwargs={"quality": 85})


def photograph_report(folder: Path) -> None:
    """Take a screenshot of the top of the run's report."""
    screenshot = folder / "report.png"
    options = ["--headless", "--disable-gpu", "--disable-background-networking", "--disable-component-update"]
    options += ["--disable-quic", "--disable-sync", "--no-first-run", f"--user-data-dir={folder / 'browser'}"]
    options += ["--hide-scrollbars", "--window-size=1000,700", f"--screenshot={screenshot}"]
    if os.geteuid() == 0:
        options.append("--no-sandbox")  # Chromium does not start as root without it.
    subprocess.run(["chromium", *options, (folder / "runs/first/report.html").as_uri()], check=True)
    Image.open(screenshot).convert("RGB").quantize(32).save(PICTURES / "report.png", optimize=True)


def main() -> None:
    """Follow the tutorial in a temporary folder, and write ``docs/pictures``."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        follow_tutorial(folder)
        for kind in ("sheet", "moments"):
            sheet = Image.open(folder / f"cxr-sheets/mine-{kind}-001.png")
            sheet.convert("RGB").save(PICTURES / f"{kind}.jpg", quality=75, optimize=True)
        draw_features(folder / "cxr-cache")
        photograph_report(folder)


if __name__ == "__main__":
    main()
