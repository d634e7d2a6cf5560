"""Train the segmenter, write it over the package's weights, and print its Dice on the patients that were held out."""

import itertools
import time
from collections.abc import Iterator
from pathlib import Path

import click
import cv2
import numpy as np
import onnx
import onnxscript.optimizer
import pandas as pd
import torch
from numpy.typing import NDArray
from torch.nn import functional
from torch.utils.data import DataLoader, IterableDataset

from cxrprep.cache.lungs import SIDE
from cxrprep.pipeline import lung_mask, read_image
from cxrprep.pipeline.features.lungs.segmenter import WEIGHTS, network_input
from cxrprep.pipeline.phantoms import LABELS, phantom
from cxrprep.pipeline.resize import resize
from cxrprep.train.fitting.hardware import working_dtype
from tools.segmenter.augment import acquire, chest
from tools.segmenter.negatives import negative
from tools.segmenter.network import Segmenter

BATCH = 32
NEGATIVES = 6
"""In each batch. It also has one synthetic chest, so that the demo's pictures pass for chests."""
ADULT_SHARE = 0.5
"""Of the films drawn, though a tenth of the films are adults'."""
HELD_OUT = {True: 0.25, False: 0.05}
"""The share of adult patients, and of children."""
CREDIT = (
    "Trained on lung masks by V7 Labs and CloudFactory (CC BY 4.0), of radiographs from Kermany, Zhang and "
    "Goldbaum (CC BY 4.0), Winther et al. (CC BY 3.0) and Cohen et al. (CC BY). See CREDIT.md."
)


def read_pairs(table: Path) -> tuple[pd.DataFrame, NDArray[np.uint8]]:
    """Return the table with ``adult`` and ``held_out``, and each film with its mask in channels 0 and 1 of four."""
    rows = pd.read_csv(table).assign(adult=lambda rows: rows["origin"] != "kermany", held_out=False)
    for adult, share in HELD_OUT.items():
        patients = rows.loc[rows["adult"] == adult, "patient_id"].drop_duplicates().sort_values()
        rows["held_out"] |= rows["patient_id"].isin(patients.sample(frac=share, random_state=0))
    pairs = np.zeros((len(rows), 192, 192, 4), np.uint8)  # OpenCV warps four channels faster than two.
    for channel, column in enumerate(["path", "mask"]):
        for pair, path in zip(pairs, rows[column], strict=True):
            pair[..., channel] = np.rint(255 * resize(read_image(table.parent / path), pair.shape[:2]))
    pairs[:, [0, -1], :, 1] = pairs[:, :, [0, -1], 1] = 0  # No lung continues where a border is repeated.
    return rows, pairs


class Batches(IterableDataset):
    """Endless inputs, each with the masks of the real chests that it begins with. The negatives come last."""

    def __init__(self, pairs: NDArray[np.uint8], adult: NDArray[np.bool_], seed: int) -> None:
        self.pairs, self.seed = pairs, seed
        self.chances = np.where(adult, ADULT_SHARE / adult.sum(), (1 - ADULT_SHARE) / (~adult).sum())

    def __iter__(self) -> Iterator[tuple[NDArray[np.float32], NDArray[np.float32]]]:
        """Yield (BATCH, 2, SIDE, SIDE) and (chests, SIDE, SIDE)."""
        rng = np.random.default_rng(self.seed)
        for synthetic in itertools.cycle([phantom(rng, LABELS[index % 3], SIDE) for index in range(200)]):
            drawn = [self.pairs[index] for index in rng.choice(len(self.pairs), BATCH - 1, p=self.chances)]
            films, masks = zip(*(chest(rng, pair) for pair in drawn[NEGATIVES:]), strict=True)
            pictures = [*films, synthetic, *(negative(rng, pair) for pair in drawn[:NEGATIVES])]
            yield np.stack([network_input(acquire(rng, each)) for each in pictures]), np.stack(masks)


def train(network: Segmenter, batches: Batches, steps: int) -> None:
    """Fit the network, with Muon for the kernels and AdamW for the rest."""
    kernels = [parameter for parameter in network.parameters() if parameter.ndim == 2]
    others = [parameter for parameter in network.parameters() if parameter.ndim != 2]
    optimisers = [
        torch.optim.Muon(kernels, 0.015, weight_decay=0.03),
        torch.optim.AdamW(others, 0.005, fused=True),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(each, lambda step: min((step + 1) / 30, 1 - step / steps))
        for each in optimisers
    ]
    is_frontal = (torch.arange(BATCH) < BATCH - NEGATIVES).float()
    network.train().to(memory_format=torch.channels_last)
    has_bfloat16 = working_dtype("auto", torch.device("cpu")) == torch.bfloat16
    recent = []
    for step, (batch, masks) in zip(
        range(1, steps + 1), DataLoader(batches, None, num_workers=1), strict=False
    ):
        with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16):
            lungs, frontal = network(batch.contiguous(memory_format=torch.channels_last))
        lungs, truth = lungs[: len(masks), 0].float(), functional.avg_pool2d(masks, 2)
        found = lungs.sigmoid()
        dice = (2 * (found * truth).sum((1, 2)) / (found.square() + truth.square()).sum((1, 2))).mean()
        judged = functional.binary_cross_entropy_with_logits(frontal.float().flatten(), is_frontal)
        (functional.binary_cross_entropy_with_logits(lungs, truth) + 1 - dice + 0.2 * judged).backward()
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
        recent.append([dice.item(), judged.item()])
        if step % 200 == 0:
            means = np.mean(recent[-200:], axis=0)
            click.echo(
                f"{step} {time.process_time():.0f} s: Dice {means[0]:.4f}, frontal {means[1]:.4f}", err=True
            )


def export(network: Segmenter, out: Path) -> None:
    """Write the network as ONNX, with its credit and without the exporter's notes on this machine's files."""
    example = (torch.zeros(1, 2, SIDE, SIDE),)
    network.eval().to(memory_format=torch.contiguous_format)
    program = torch.onnx.export(
        network, example, output_names=["lungs", "frontal"], opset_version=18, verbose=False
    )
    # The exporter's own limit would leave each kernel to be reshaped and normalised for every image.
    model = onnxscript.optimizer.optimize(
        program.model_proto, input_size_limit=1 << 20, output_size_limit=1 << 20
    )
    graph = model.graph
    for part in [graph, *graph.node, *graph.input, *graph.output, *graph.initializer, *graph.value_info]:
        part.ClearField("metadata_props")
    model.doc_string = CREDIT
    onnx.save(model, out)


def score(rows: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """Return the rows with the Dice of `lung_mask` on each film, at its true mask's size."""

    def dice(path: str, mask: str) -> float:
        truth = read_image(folder / mask) > 0.5
        found = resize(lung_mask(read_image(folder / path)), truth.shape) > 0.5
        return 2 * (found & truth).sum() / (found.sum() + truth.sum())

    return rows.assign(dice=list(map(dice, rows["path"], rows["mask"])))


@click.command()
@click.argument("table", type=click.Path(exists=True, path_type=Path))
@click.option("--steps", default=6000, show_default=True, help="With 0, only score the package's weights.")
@click.option("--seed", default=0, show_default=True)
def main(table: Path, steps: int, seed: int) -> None:
    """Train on TABLE, which has the columns path, mask, patient_id and origin (kermany for the children)."""
    cv2.setNumThreads(1)
    torch.manual_seed(seed)
    rows, pairs = read_pairs(table)
    if steps:
        network, used = Segmenter(), ~rows["held_out"].to_numpy()
        train(network, Batches(pairs[used], rows["adult"].to_numpy()[used], seed), steps)
        export(network, WEIGHTS)
    scores = score(rows[rows["held_out"]], table.parent).groupby("adult")
    summary = (
        scores["dice"].agg(["count", "mean", "std", "min"]).assign(patients=scores["patient_id"].nunique())
    )
    click.echo(summary.round(4).to_string())


if __name__ == "__main__":
    main()
