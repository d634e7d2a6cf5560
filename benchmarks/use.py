"""The commands that use a trained run, and a script's first calls, start-up included."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.commands import command_row, median_of_three, run_command
from benchmarks.timing import Result

_SMALL = ("--backbone=resnet18", "--input-size=64", "--weights=none", "--set=cross_blocks=1")


def run(quick: bool) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as scratch:
        images, many, cache, folder = (Path(scratch, name) for name in ("images", "many", "cache", "run"))
        run_command("cxrprep", "build", "--source=demo", f"--root={images}", f"--cache={cache}")
        run_command(
            "cxrtrain", "run", f"--cache={cache}", f"--out={folder}", "--folds=2", "--epochs=1", *_SMALL
        )
        files = sorted(path for path in images.rglob("*") if path.suffix in (".dcm", ".png"))
        count = 100 if quick else 1_000
        many.mkdir()
        for number in range(count):
            file = files[number % len(files)]
            (many / f"{number}{file.suffix}").hardlink_to(file)
        commands = {
            "predict, 1 file": ("predict", folder, files[0]),
            f"predict, {count:,} files": ("predict", folder, many),
            "explain, 1 file": ("explain", folder, files[0]),
            "evaluate": ("evaluate", folder),
            "report, with Grad-CAM": ("report", folder),
            "export": ("export", folder),
        }
        for work, arguments in commands.items():
            work = f"cxrtrain {work}, two folds of a ResNet-18 PA-ViT at 64 pixels"
            yield command_row(work, "cxrtrain", *arguments)
        inputs = f"import cxrprep; cxrprep.model_inputs{str(folder / 'export/model.json'), str(many)}"
        yield command_row(f"model_inputs, {count:,} files", "python", "-c", inputs)
        yield command_row("cxrprep download --dry-run", "cxrprep", "download", "ricord", "--dry-run")
        if not quick:
            yield command_row("cxrtrain check", "cxrtrain", "check")
        scripts = {
            "read_image and multi_feature": "import cxrprep.pipeline as p; p.multi_feature(p.read_image(file))",
            "read_image and pseudo_zernike": "import cxrprep.pipeline as p; "
            "p.pseudo_zernike(p.read_image(file)[:128, :128])",
            "open_dataset and a row": "import cxrprep.cache as c; c.open_dataset(cache, 'demo')['mf'][0]",
            "build_model": "import cxrprep.train as t; t.build_model('res50-pa-vit')",
            "importing torchvision alone": "import torchvision",
        }
        for work, script in scripts.items():
            seconds = median_of_three(
                "python", "-c", f"file, cache = {(str(files[0]), str(cache))}; {script}"
            )
            yield Result(work=f"A new Python process: {work}", seconds=seconds)
