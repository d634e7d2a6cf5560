"""One fold of the stack, against the same training written with float32 autograd."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from benchmarks.timing import Result, median_seconds
from cxrprep.manifests.cores import thread_environment, usable_cores
from cxrprep.train.dssae.minimise import minimise
from cxrprep.train.dssae.objective import StageSpec
from cxrprep.train.dssae.scg import SmoothFunction, scaled_conjugate_gradient
from cxrprep.train.dssae.settings import DssaeSettings
from cxrprep.train.dssae.stages import Minimiser, train_stages
from cxrprep.train.models.dssae import Dssae

SIGMA = 5e-5
"""The length of Moller's finite difference."""


def autograd_loss(spec: StageSpec, weights: Tensor) -> Tensor:
    """Return the paper's loss as it is written. The tests use this as their oracle."""
    shapes = [parameter.shape for parameter in spec.parameters()]
    parts = [
        p.view(shape) for p, shape in zip(weights.split([s.numel() for s in shapes]), shapes, strict=True)
    ]
    matrices, biases = parts[: len(spec.layers)], parts[len(spec.layers) :]
    codes = spec.inputs
    for index in range(len(matrices) - 1):
        codes = linear(codes, matrices[index], biases[index]).sigmoid()
        if index < len(spec.ranges):
            low, span = spec.ranges[index]
            codes = (codes - low) / span
    outputs = linear(codes, matrices[-1], biases[-1])
    decay = spec.decay / 2 * sum(matrix.square().sum() for matrix in matrices)
    if not spec.reconstructs:
        return cross_entropy(outputs, spec.targets) + decay
    means, rho = codes.mean(dim=0).clamp(1e-6, 1 - 1e-6), spec.activation
    divergence = rho * (rho / means).log() + (1 - rho) * ((1 - rho) / (1 - means)).log()
    return (
        (outputs.sigmoid() - spec.targets).square().sum(dim=1).mean()
        + decay
        + spec.sparsity * divergence.sum()
    )


class FiniteDifferences(SmoothFunction):
    """Two autograd gradients an iteration, the fewest with which Moller's method can be written."""

    def __init__(self, spec: StageSpec) -> None:
        self.spec = spec

    def _differentiate(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        weights = weights.detach().requires_grad_()
        loss = autograd_loss(self.spec, weights)
        return loss.detach(), torch.autograd.grad(loss, weights)[0]

    def evaluate(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        self.weights = weights.clone()
        loss, self.gradient = self._differentiate(weights)
        return loss, self.gradient

    def curvature(self, direction: Tensor) -> Tensor:
        return direction @ (self._differentiate(self.weights + SIGMA * direction)[1] - self.gradient) / SIGMA


def minimise_plainly(spec: StageSpec, images: int, settings: DssaeSettings, _: object) -> Iterator[float]:
    weights = parameters_to_vector(spec.parameters())
    yield from islice(scaled_conjugate_gradient(FiniteDifferences(spec), weights), settings.epochs)
    vector_to_parameters(weights, spec.parameters())


def synthetic_moments(images: int, variants: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return overlapping classes with a falling spectrum, whose variants scatter about their image."""
    generator = torch.Generator(device).manual_seed(0)

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator, device=device)

    labels = torch.arange(images, device=device) % 2
    causes = normal(images, 1, 400) + 0.7 * normal(images, variants, 400)
    causes[..., :8] += labels[:, None, None]
    spectrum = torch.arange(1, 401, device=device) ** -0.6
    return (causes * spectrum) @ normal(400, 400), labels


@dataclass(frozen=True)
class Outcome:
    seconds: float
    losses: list[float]
    iterations: int
    accuracy: float

    def __str__(self) -> str:
        losses = " ".join(f"{loss:.4g}" for loss in self.losses)
        return f"{self.iterations} iterations, stage losses {losses}, held-out accuracy {self.accuracy:.3f}"


def train_fold(moments: Tensor, labels: Tensor, epochs: int, minimiser: Minimiser) -> Outcome:
    """Train on half of the images, and score every variant of the rest."""
    split = len(moments) // 2
    model, training = Dssae().to(moments.device), moments[:split].clone()
    settings = DssaeSettings(epochs=epochs)
    clock = time.perf_counter if moments.is_cuda else time.process_time
    start = clock()
    stages = list(train_stages(model, training, labels[:split], settings, seed=0, minimiser=minimiser))
    seconds = clock() - start
    predicted = model(moments[split:].flatten(end_dim=1)).argmax(dim=1).view(-1, moments.shape[1])
    accuracy = float((predicted == labels[split:, None]).float().mean())
    return Outcome(seconds, [float(stage[-1]["loss"]) for stage in stages], sum(map(len, stages)), accuracy)


def _compare(device: torch.device, variants: int, epochs: int, target: str = "") -> Result:
    data = synthetic_moments(2 * 576, variants, device)
    first = train_fold(*data, epochs if device.type == "cuda" else 1, minimise)
    train_fold(*data, 1, minimise_plainly)
    ours, plain = train_fold(*data, epochs, minimise), train_fold(*data, epochs, minimise_plainly)
    where = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    warm_up = f"; a process's first fold {first.seconds:.1f} s" if device.type == "cuda" else ""
    return Result(
        work=f"DSSAE, one fold of {576 * variants:,} rows, {epochs} iterations a stage, {where}",
        seconds=ours.seconds,
        baseline="float32 autograd",
        baseline_seconds=plain.seconds,
        target=target,
        note=f"{ours}; baseline {plain}{warm_up}",
    )


def _batched_products() -> Result:
    """Whether folds would gain by being trained together: the largest product of ten folds, as one and as ten."""
    rows, weights = torch.rand(10, 576, 400), torch.rand(10, 300, 400)
    out = torch.empty(10, 576, 300)
    apart, together = median_seconds(
        lambda: [torch.mm(x, w.T, out=o) for x, w, o in zip(rows, weights, out, strict=True)],
        lambda: torch.bmm(rows, weights.mT, out=out),
    )
    return Result(
        work="DSSAE, the first layer's product for ten folds, in turn",
        seconds=apart,
        baseline="one batched product",
        baseline_seconds=together,
        note=f"{2 * rows.numel() * 300 / apart / 1e9:.0f} GFLOP/s",
    )


def _on_a_busy_machine() -> Result:
    """Time a short fold on all cores by the clock, while another program keeps each core busy."""
    script = (
        "from benchmarks.dssae import *; data = synthetic_moments(1152, 1, torch.device('cpu')); "
        "train_fold(*data, 1, minimise); start = time.perf_counter(); train_fold(*data, 10, minimise); "
        "print(time.perf_counter() - start)"
    )
    threads = os.environ | thread_environment(usable_cores())
    others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(usable_cores())]
    try:
        ours, spinning = (
            float(subprocess.check_output([sys.executable, "-c", script], env=threads | each))
            for each in ({}, {"GOMP_SPINCOUNT": "300000"})
        )
    finally:
        for other in others:
            other.kill()
            other.wait()
    return Result(
        work=f"DSSAE, 10 iterations a stage on {usable_cores()} busy cores",
        seconds=ours,
        baseline="with OpenMP's default spinning",
        baseline_seconds=spinning,
    )


def run(quick: bool) -> Iterator[Result]:
    torch.set_num_threads(1)  # Processor time would count a waiting thread's spinning.
    yield _compare(torch.device("cpu"), 1, 10 if quick else 400, "2.5x")
    yield _batched_products()
    if not quick:
        yield _compare(torch.device("cpu"), 38, 10)
        yield _on_a_busy_machine()
    if torch.cuda.is_available() and not quick:
        yield _compare(torch.device("cuda"), 542, 400, "10 s on an H100")
        yield _compare(torch.device("cuda"), 1, 400)
