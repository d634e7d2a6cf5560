"""Tries each way to train on this machine, on synthetic images, and times it beside plain PyTorch."""

import copy
import functools
import itertools
import platform
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from cxrprep.manifests.cores import usable_cores
from cxrprep.manifests.errors import CxrError, InputError
from cxrprep.train.dssae.checks import HALF, fastest_function
from cxrprep.train.dssae.objective import StageSpec
from cxrprep.train.dssae.precision import PrecisionPolicy
from cxrprep.train.dssae.scg import scaled_conjugate_gradient
from cxrprep.train.fitting.device import choose_device, gpu_problem, nvidia_cards
from cxrprep.train.fitting.fast_paths import (
    COMPILED,
    GRAPH,
    NO_MEMORY,
    FastPaths,
    MismatchError,
    StepDownWarning,
    explain,
)
from cxrprep.train.fitting.hardware import autocast, cudnn_settings, release_memory, working_dtype
from cxrprep.train.networks.network_learner import NetworkLearner
from cxrprep.train.networks.step_checks import check_step
from cxrprep.train.networks.trainer import Batch, Trainer
from cxrprep.train.runs.learners import make_learner
from cxrprep.train.runs.options import resolve_config
from cxrprep.train.runs.own_models import Code, is_code
from cxrprep.train.runs.versions import current_versions

CLASSES, SIZE = 3, 224
CPU_BATCH = 8
TIMED_SECONDS = 3.0
AUTOENCODER_ROWS = {"cpu": 576, "cuda": 312_192}
"""A fold of the paper's, without its variants and with them."""
PLAIN = "plain PyTorch"


@dataclass(frozen=True, kw_only=True)
class _Row:
    work: str
    path: str
    passed: bool
    images_per_second: float | None = None
    speed_up: float | None = None
    problem: str = ""


def check(
    *,
    model: Code = "res50-pa-vit",
    backbone: str | None = None,
    inputs: str | None = None,
    batch_size: int | None = None,
    input_size: int = SIZE,
    device: str = "auto",
    say: Callable[[str], None] = lambda message: None,
) -> dict[str, Any]:
    """Try each layer of speed on this machine as a run would, and time it, as ``cxrtrain check`` does.

    It needs no cache and downloads nothing: the images are noise and the weights random. Each path is compared with
    the one below it. A network's steps include augmentation, and plain PyTorch's do not.

    Parameters
    ----------
    model : str or callable
        One of the networks, or your own as `Config` takes it. DSSAE's first autoencoder is tried as well.
    backbone, inputs : str, optional
        As for ``cxrtrain run``.
    batch_size : int, optional
        By default the model's own on a GPU, and 8 on a CPU.
    input_size : int
        The side of the images.
    device : {"auto", "cpu", "cuda", "cuda:N"}
        Where to try; ``auto`` takes a GPU if there is one that works.
    say : callable, optional
        Is told what is being tried.

    Returns
    -------
    dict
        ``found`` has the machine, its software and the precision that runs will take. ``paths`` has a row for each
        path: its ``work``, ``path``, ``passed``, ``images_per_second``, ``speed_up`` over plain PyTorch and any
        ``problem``. ``passed`` is false if a path failed, or there is a GPU that cannot be used.

    Raises
    ------
    InputError
        If an option is not valid, or the model is not a network.

    Examples
    --------
    >>> result = check(model="decovnet", input_size=32, device="cpu")
    >>> result["passed"], result["paths"][0]["path"]
    (True, 'float32')
    """
    with warnings.catch_warnings(action="ignore", category=StepDownWarning):  # The result says it all.
        input_size = input_size or SIZE
        place, problem = _device(device)
        config, code = resolve_config(None, {"model": model}), model if is_code(model) else None
        if not isinstance(make_learner(replace(config, model=config.name), place, code), NetworkLearner):
            raise InputError(
                f"check needs a network as its model, and {config.title} is none. It also tries DSSAE."
            )
        batch_size = CPU_BATCH if batch_size is None and place.type == "cpu" else batch_size
        options = {"backbone": backbone, "inputs": inputs, "input_size": input_size, "batch_size": batch_size}
        config = resolve_config(config, options)
        learner = make_learner(replace(config, model=config.name), place, code)
        assert isinstance(learner, NetworkLearner)
        found, rows = _found(place, problem), list[_Row]()
        work = f"{config.title}, batches of {learner.settings.batch_size} at {input_size} px"
        with cudnn_settings(benchmark=True), torch.random.fork_rng(devices=[]):
            for each in (_network_rows(learner, work, input_size, say), _autoencoder_rows(place, say)):
                rows += _beside_plain(list(each))
    # A card on which only the 16-bit paths fit is as good as any.
    passed = not problem and all(
        row.passed or (row.path == "float32" and row.problem == NO_MEMORY and rows[1].passed) for row in rows
    )
    return {"passed": passed, "found": found, "paths": [asdict(row) for row in rows]}


def _device(name: str) -> tuple[torch.device, str]:
    """Return the device to try, which is the CPU if the GPU cannot be used, and then why."""
    expected = name == "cuda" or (name == "auto" and (torch.cuda.is_available() or nvidia_cards()))
    if expected and (problem := gpu_problem()):
        return choose_device("cpu"), problem
    return choose_device(name), ""


def _found(device: torch.device, problem: str) -> dict[str, Any]:
    cards = nvidia_cards()
    found: dict[str, Any] = {
        "device": str(device),
        "precision": _name(working_dtype("auto", device)),
        "processor": torch.cpu.get_capabilities().get("cpu_name") or platform.machine(),
        "cores": usable_cores(),
        "threads": torch.get_num_threads(),
        "card": cards[0][0] if cards else None,
        "driver": cards[0][1] if cards else None,
    }
    if device.type == "cuda":
        card = torch.cuda.get_device_properties(device)
        found |= {
            "card": card.name,
            "compute_capability": f"{card.major}.{card.minor}",
            "memory_gib": round(card.total_memory / 2**30, 1),
            "free_memory_gib": round(torch.cuda.mem_get_info(device)[0] / 2**30, 1),
            "wheel_architectures": " ".join(torch.cuda.get_arch_list()),
        }
    software = {"system": platform.platform(), **current_versions({}), "torch": str(torch.__version__)}
    return found | {"wheel_cuda": torch.version.cuda} | software | ({"problem": problem} if problem else {})


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _per_second(step: Callable[[], object], images: int, device: torch.device) -> float:
    """Return the images a second of a step that has been taken before."""

    def now() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter()

    start, done = now(), 0
    while not done or time.perf_counter() - start < TIMED_SECONDS:
        step()
        done += 1
    return done * images / (now() - start)


def _row(work: str, path: str, measure: Callable[[], float], say: Callable[[str], None]) -> _Row:
    """Return a path's speed, or whatever went wrong with it."""
    say(f"Trying {work}: {path}")
    try:
        return _Row(work=work, path=path, passed=True, images_per_second=round(measure(), 2))
    except InputError:
        raise
    except Exception as error:
        cause = error.__cause__ if isinstance(error, CxrError) else None
        return _Row(work=work, path=path, passed=False, problem=explain(cause or error))


def _require(paths: FastPaths, layer: str) -> None:
    if layer not in paths:
        raise MismatchError(paths.given_up.get(layer, "it needs a path that failed"))


def _beside_plain(rows: list[_Row]) -> list[_Row]:
    """Give each row its speed as a multiple of the last, which is plain PyTorch's."""
    plain = rows[-1].images_per_second
    return [
        replace(row, speed_up=round(row.images_per_second / plain, 2))
        if plain and row.images_per_second
        else row
        for row in rows
    ]


def _network_rows(
    learner: NetworkLearner, work: str, size: int, say: Callable[[str], None]
) -> Iterator[_Row]:
    """Add one layer at a time to one trainer. Compiling comes last, as it takes longest."""
    device, count, rng = learner.device, learner.settings.batch_size, np.random.default_rng(0)
    torch.manual_seed(0)
    network = learner.new_network(CLASSES, size)
    bare = copy.deepcopy(network.model)
    trainer = learner.new_trainer(network, working_dtype("auto", device))
    trainer.configure("always" if device.type == "cuda" else "never", 0)
    offered = trainer.wanted

    def batch() -> Batch:
        shapes = [
            (count, size, size) if name == "cxr" else (count, 3, size, size) for name in learner.features
        ]
        images = [torch.from_numpy(rng.integers(0, 256, shape, np.uint8)).to(device) for shape in shapes]
        targets = torch.eye(CLASSES)[rng.integers(CLASSES, size=count)]
        draws = torch.from_numpy(network.augmentation.draw(rng, count))
        return Batch(images, targets.to(device), draws.to(device), torch.tensor(1e-5).to(device))

    def measure(layers: list[str]) -> float:
        trainer.wanted = [layer for layer in offered if layer in layers]
        try:
            check_step(trainer, first, second, lambda step: None)
            if layers:
                _require(trainer.paths, layers[-1])
            trainer(*first)
            speed = _per_second(lambda: trainer(*first), count, device)
            trainer.require_every_step()
        finally:
            trainer.release_graph()
        return speed

    first, second = batch(), batch()
    in_turn = sorted(offered, key=lambda layer: layer == COMPILED)
    for added in range(len(in_turn) + 1):
        path = f"+ {in_turn[added - 1]}" if added else "float32"
        yield _row(work, path, functools.partial(measure, in_turn[:added]), say)
    layout = torch.channels_last if learner.channels_last else torch.contiguous_format
    path = f"{PLAIN}, {_name(trainer.dtype)}" + ", channels-last" * learner.channels_last
    yield _row(work, path, lambda: _plain_speed(bare, trainer, first, layout), say)


def _plain_speed(model: nn.Module, ours: Trainer, batch: Batch, layout: torch.memory_format) -> float:
    """Return the images a second of the usual loop, on inputs that are ready."""
    device, dtype, inputs = ours.device, ours.dtype, ours.network.prepare(batch.images)
    inputs = [x.contiguous(memory_format=layout) for x in inputs]
    model.to(device).to(memory_format=layout)  # type: ignore[call-overload]
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-5, momentum=0.9)
    scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)

    def step() -> None:
        optimizer.zero_grad()
        with autocast(device, dtype):
            logits = model(*inputs)
        scaler.scale(ours.loss(logits.float(), batch.targets)).backward()
        scaler.step(optimizer)
        scaler.update()

    step()
    return _per_second(step, len(batch.targets), device)


def _autoencoder_rows(device: torch.device, say: Callable[[str], None]) -> Iterator[_Row]:
    """Time iterations of DSSAE's first stage, which is its longest."""
    count = AUTOENCODER_ROWS[device.type]
    work = f"dssae, first autoencoder, {count:,} rows"

    def stage() -> StageSpec:
        release_memory(device)
        rows = torch.rand(count, 400, generator=torch.Generator().manual_seed(0)).to(device)
        layers = [nn.Linear(400, 300).to(device), nn.Linear(300, 400).to(device)]
        return StageSpec(
            layers=layers, inputs=rows, targets=rows, reconstructs=True, decay=1e-3, sparsity=1.1
        )

    def measure(layers: list[str]) -> float:
        spec, paths = stage(), FastPaths(device)
        paths.given_up = {layer: "" for layer in (HALF, GRAPH, COMPILED) if layer not in layers}
        start = nn.utils.parameters_to_vector(spec.parameters()).detach()
        function = fastest_function(spec, policy, start, paths)
        if layers:
            _require(paths, layers[-1])
        searches = (scaled_conjugate_gradient(function, start.clone()) for _ in itertools.count())
        iterations = itertools.chain.from_iterable(itertools.islice(each, 50) for each in searches)
        next(iterations)
        return _per_second(lambda: next(iterations), count, device)

    def plain() -> float:
        spec = stage()
        model = nn.Sequential(spec.layers[0], nn.Sigmoid(), spec.layers[1], nn.Sigmoid())

        def iteration() -> None:  # Moller's method takes two gradients for each.
            for _ in range(2):
                model.zero_grad()
                nn.functional.mse_loss(model(spec.inputs), spec.targets).backward()

        iteration()
        return _per_second(iteration, count, device)

    policy = PrecisionPolicy.for_device(device, count, 400)
    offered = {HALF: policy.half, GRAPH: device.type == "cuda", COMPILED: policy.compiled}
    in_turn = [layer for layer in offered if offered[layer]]
    for added in range(len(in_turn) + 1):
        path = f"+ {in_turn[added - 1]}" if added else "float32"
        yield _row(work, path, functools.partial(measure, in_turn[:added]), say)
    yield _row(work, f"{PLAIN}, float32", plain, say)
