"""PA-ViT's training and prediction, beside the authors' way on a GPU and beside PyTorch's bare step on a CPU."""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from scipy import ndimage
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from benchmarks.timing import Result, median_seconds
from cxrprep.train import build_model
from cxrprep.train.fitting.hardware import autocast, working_dtype
from cxrprep.train.learner import Examples, Fold, Step
from cxrprep.train.networks import images as loading
from cxrprep.train.networks import loop
from cxrprep.train.networks.losses import sigmoid_loss
from cxrprep.train.networks.network_learner import NetworkLearner
from cxrprep.train.networks.settings import NetworkSettings
from tests.caches import write_dataset

BATCH, SIZE = 32, 224
GPU_TARGETS = {"res50-pa-vit": "10x, about 1,950 images/s", "dense121-pa-vit": "1,200 images/s"}


def _pictures(count: int, side: int) -> np.ndarray:
    """Return smooth noise with some grain, (count, 4, side, side): an X-ray and MF's three channels."""
    rng = np.random.default_rng(0)
    smooth = ndimage.gaussian_filter(rng.normal(size=(16, 4, side, side)), (0, 0, 4, 4))
    some = (128 + 500 * smooth + rng.normal(0, 2, smooth.shape)).clip(0, 255).astype(np.uint8)
    return some[np.arange(count) % len(some)]


def _examples(folder: Path, count: int) -> Examples:
    pictures, rows = _pictures(count, SIZE), np.arange(count)
    arrays = {"cxr": pictures[:, 0], "mf": pictures[:, 1:]}
    data = write_dataset(folder / "cache", "noise", {"id": rows.astype(str)}, arrays)
    inputs = {name: data[name] for name in arrays}
    return Examples(inputs=inputs, labels=rows % 3, groups=rows, classes=("a", "b", "c"))


class _Files(Dataset):
    """The authors' loader: each input is opened, resized and augmented with PIL, here from 512-pixel PNGs."""

    def __init__(self, folder: Path, count: int) -> None:
        self.count = count
        self.paths = [(folder / f"cxr{i}.png", folder / f"mf{i}.png") for i in range(16)]
        for (cxr, mf), picture in zip(self.paths, _pictures(16, 512), strict=True):
            Image.fromarray(picture[0]).save(cxr)
            Image.fromarray(picture[1:].transpose(1, 2, 0)).save(mf)
        self.transform = transforms.Compose(
            [
                transforms.Resize((SIZE, SIZE)),
                transforms.ColorJitter(hue=0.05, saturation=0.05),
                transforms.RandomHorizontalFlip(),
                transforms.RandomAffine(
                    14, (0.08, 0.08), interpolation=transforms.InterpolationMode.BILINEAR
                ),
                transforms.ToTensor(),
                transforms.Normalize(0.5, 0.25),
            ]
        )

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> list[torch.Tensor]:
        images = [self.transform(Image.open(path).convert("RGB")) for path in self.paths[index % 16]]
        return [*images, F.one_hot(torch.tensor(index % 3), 3).float()]


def _plain_rate(name: str, device: torch.device, batches: Iterator[list[torch.Tensor]], warm: int) -> float:
    """Return the images a second of a float32 eager loop, after its first ``warm`` batches."""
    model = build_model(name).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)
    ends = []
    for batch in batches:
        *images, targets = (part.to(device, non_blocking=True) for part in batch)
        optimizer.zero_grad()
        loss = sigmoid_loss(model(*images), targets)
        loss.backward()
        optimizer.step()
        loss.item()
        ends.append(time.perf_counter())
    return (len(ends) - warm) * BATCH / (ends[-1] - ends[warm - 1])


def _fit(learner: NetworkLearner, examples: Examples, fold: Fold) -> tuple[float, float, float]:
    """Return images a second after the first epoch, without and with validation, and that epoch's seconds."""
    ends = {}

    def note(step: Step) -> None:
        if step.total:  # Compiling has none.
            ends[-(-step.done * learner.settings.epochs // step.total)] = time.perf_counter()

    start = time.perf_counter()
    later = learner.fit(examples, fold, note)[1:]
    training = len(later) / sum(1 / float(point["images_per_second"]) for point in later)
    return training, len(later) * len(fold.train) / (ends[len(ends)] - ends[1]), ends[1] - start


def gpu_row(name: str, folder: Path, quick: bool) -> Result:
    """Time whole epochs of a fold of the paper's size, as the first of five folds of 35 epochs runs them."""
    device, (train, validation) = torch.device("cuda"), (640, 128) if quick else (4620, 1540)
    rows = np.arange(train + validation)
    settings = NetworkSettings(
        weights="none", epochs=2 if quick else 6, compile="graph" if quick else "always"
    )
    fold = Fold(train=rows[:train], validation=rows[train:], seed=0, folder=folder)
    rate, overall, first = _fit(NetworkLearner(name, settings, device), _examples(folder, len(rows)), fold)
    loader = DataLoader(_Files(folder, BATCH * (16 if quick else 48)), BATCH, num_workers=4, pin_memory=True)
    theirs = _plain_rate(name, device, iter(loader), warm=8)
    return Result(
        work=f"{name}, an epoch of {train:,} images, {torch.cuda.get_device_name(device)}",
        seconds=train / rate,
        baseline="float32, eager, PIL in 4 workers",
        baseline_seconds=train / theirs,
        target=GPU_TARGETS[name],
        note=f"{rate:,.0f} images/s against {theirs:,.0f}; {overall:,.0f} with validation and checkpoints; "
        f"{first:.0f} s to the end of the first epoch",
    )


def cpu_training_row(folder: Path, quick: bool) -> Result:
    """Time whole epochs, read from the cache and augmented, in turns with PyTorch's fastest bare step."""
    name, device, size = "res50-pa-vit", torch.device("cpu"), 2 if quick else 8
    rows, dtype, layout = np.arange(2 * size), working_dtype("auto", device), torch.channels_last
    model = build_model(name).to(memory_format=layout)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)
    inputs = [torch.randn(size, 3, SIZE, SIZE).contiguous(memory_format=layout) for _ in range(2)]
    turns = []

    def bare_step(_: Step) -> None:
        start = time.process_time()
        optimizer.zero_grad()
        with autocast(device, dtype):
            logits = model(*inputs)
        sigmoid_loss(logits.float(), torch.zeros(size, 3)).backward()
        optimizer.step()
        turns.append((start, time.process_time()))

    learner = NetworkLearner(name, NetworkSettings(weights="none", epochs=3, batch_size=size), device)
    fold = Fold(train=rows, validation=rows[:0], seed=0, folder=folder)
    with mock.patch.object(loading, "CPU_IMAGE_BYTES", 0), mock.patch.object(loop, "CHECKPOINT_SECONDS", 1e9):
        path = learner.fit(_examples(folder, len(rows)), fold, bare_step)[-1]["path"]
    starts, ends = np.array(turns[1:]).T  # The first epoch warms up.
    ours, plain, count = (starts[1:] - ends[:-1]).sum(), (ends - starts)[1:].sum(), 2 * len(rows)
    return Result(
        work=f"{name}, two epochs of {len(rows)} images in batches of {size}, one CPU thread",
        seconds=ours,
        baseline=f"bare steps, {str(dtype).removeprefix('torch.')}, channels-last",
        baseline_seconds=plain,
        target="1x",
        note=f"{count / ours:.2f} images/s against {count / plain:.2f}, in processor time; {path}",
    )


def cpu_prediction_rows(folder: Path, quick: bool) -> Iterator[Result]:
    """Time prediction with the network that `cpu_training_row` left in ``folder``."""
    name, device, steps = "res50-pa-vit", torch.device("cpu"), 1 if quick else 2
    rows = np.arange(steps * BATCH)
    examples = _examples(folder / "prediction", len(rows))
    batch = [torch.randn(BATCH, 3, SIZE, SIZE) for _ in range(2)]
    model, dtype = build_model(name).eval(), str(working_dtype("auto", device)).removeprefix("torch.")
    precisions = list(dict.fromkeys(["float32", dtype]))
    predictors = [
        NetworkLearner(name, NetworkSettings(precision=each), device).load(folder) for each in precisions
    ]
    plain, *taken = median_seconds(
        torch.no_grad()(lambda: [model(*batch) for _ in range(steps)]),
        *(partial(predictor, examples.inputs, rows) for predictor in predictors),
        repeats=3,
        clock=time.perf_counter,
    )
    times = {f"prediction in {each}": (ours, plain) for each, ours in zip(precisions, taken, strict=True)}
    square = torch.randn(2048, 2048)
    (product,) = median_seconds(lambda: square @ square, clock=time.perf_counter)
    for work, (ours, plain) in times.items():
        yield Result(
            work=f"{name}, {work}, {len(rows)} images, two CPU threads",
            seconds=ours,
            baseline="float32, eager",
            baseline_seconds=plain,
            target="2x where the processor has bfloat16",
            note=f"{len(rows) / ours:.1f} images/s; this processor trains in {dtype}, "
            f"and multiplies float32 matrices at {2 * 2048**3 / product / 1e9:.0f} GFLOP/s",
        )


def run(quick: bool) -> Iterator[Result]:
    """Yield the GPU rows where there is a GPU, then the CPU rows."""
    for name in GPU_TARGETS if torch.cuda.is_available() else []:
        with tempfile.TemporaryDirectory() as folder:
            yield gpu_row(name, Path(folder), quick)
    threads = torch.get_num_threads()
    try:
        with tempfile.TemporaryDirectory() as folder:
            torch.set_num_threads(1)
            yield cpu_training_row(Path(folder), quick)
            torch.set_num_threads(2)
            yield from cpu_prediction_rows(Path(folder), quick)
    finally:
        torch.set_num_threads(threads)
