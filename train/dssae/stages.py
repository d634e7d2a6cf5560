"""The training procedure: each autoencoder in turn, the softmax layer, then all of them together."""

from collections.abc import Callable, Iterator
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from cxrprep.train.dssae.minimise import minimise
from cxrprep.train.dssae.objective import StageSpec
from cxrprep.train.dssae.settings import DssaeSettings
from cxrprep.train.learner import History, OnStep, Step
from cxrprep.train.models.dssae import Dssae, Encoder, initialise

Minimiser = Callable[[StageSpec, int, DssaeSettings, torch.Generator], Iterator[float]]


def train_stages(
    model: Dssae,
    moments: Tensor,
    labels: Tensor,
    settings: DssaeSettings,
    *,
    seed: int,
    done: int = 0,
    progress: OnStep = lambda step: None,
    minimiser: Minimiser = minimise,
) -> Iterator[History]:
    """Train ``model`` in place from stage ``done`` on, yielding each stage's losses when it ends.

    ``moments`` is (images, variants, features), and is overwritten to save a copy of the largest array.
    """
    images, variants, _ = moments.shape
    truth = one_hot(labels, model.classifier.out_features).to(moments).repeat_interleave(variants, dim=0)
    encoders = cast(list[Encoder], list(model.encoders))

    def train(stage: str, spec: StageSpec, generator: torch.Generator) -> History:
        history: History = []
        for step, loss in enumerate(minimiser(spec, images, settings, generator), start=1):
            history.append({"stage": stage, "step": step, "loss": loss})
            progress(Step(stage=stage, done=step, total=settings.epochs, loss=loss))
        return history

    model.requires_grad_(False)
    # Fine-tuning moves the encoders, so after it their ranges must not be taken again.
    if done > len(encoders) + 1:
        return
    inputs = codes = moments.flatten(end_dim=1)
    for index, encoder in enumerate(encoders):
        centred = index == 0 and settings.gain > 0
        if centred:
            encoder.fit_deviation(codes, settings.gain, settings.equalise)
        else:
            encoder.fit_range(codes)
        codes.sub_(encoder.low).div_(encoder.span)
        history: History = []
        if index >= done:
            generator = _generator(seed, index)
            initialise(encoder.linear, generator)
            if settings.pretraining:
                targets = (codes / settings.gain).sigmoid_() if centred else codes
                spec = _autoencoder(encoder.linear, codes, targets, settings, generator)
                history = train(f"autoencoder {index + 1}", spec, generator)
        codes = encoder.linear(codes).sigmoid_()
        if history:
            history[-1] |= {"activation": float(codes.mean()), "spread": float(codes.std(dim=0).mean())}
        if index >= done:
            yield history

    if done <= len(encoders):
        spec = StageSpec(layers=[model.classifier], inputs=codes, targets=truth, decay=settings.tuning_decay)
        yield train("softmax", spec, _generator(seed, len(encoders)))
    spec = StageSpec(
        layers=[*(encoder.linear for encoder in encoders), model.classifier],
        ranges=[(encoder.low, encoder.span) for encoder in encoders[1:]],
        inputs=inputs,
        targets=truth,
        decay=settings.tuning_decay,
    )
    yield train("fine-tuning", spec, _generator(seed, len(encoders) + 1))


def _autoencoder(
    encoder: nn.Linear, inputs: Tensor, targets: Tensor, settings: DssaeSettings, generator: torch.Generator
) -> StageSpec:
    decoder = nn.Linear(encoder.out_features, encoder.in_features).to(inputs).requires_grad_(False)
    initialise(decoder, generator)
    return StageSpec(
        layers=[encoder, decoder],
        inputs=inputs,
        targets=targets,
        reconstructs=True,
        decay=settings.weight_decay,
        sparsity=settings.sparsity,
        activation=settings.activation,
    )


def _generator(seed: int, stage: int) -> torch.Generator:
    """Each stage has its own stream, so a resumed fold draws what an unbroken one would."""
    return torch.Generator().manual_seed(int(np.random.SeedSequence([seed, stage]).generate_state(1)[0]))
