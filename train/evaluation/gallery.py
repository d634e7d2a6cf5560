"""Grad-CAM's pictures as one figure, for print."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from numpy.typing import NDArray

from cxrprep.train.evaluation.drawing import short

HEAT_COLOURS = "turbo"
_ACROSS = 3
_OUTLINED = 0.5


class Overlay(NamedTuple):
    """One explained image."""

    name: str
    finding: str
    picture: NDArray[np.uint8]
    """The image, and beside it the image under its heat."""
    heat: NDArray[np.float32]


class MeanHeat(NamedTuple):
    """The mean picture, heat and lung mask of some explained images, and a sentence on them."""

    finding: str
    picture: NDArray[np.floating]
    heat: NDArray[np.floating]
    lungs: NDArray[np.floating]


def mean_map(figure: Figure, mean: MeanHeat) -> None:
    """Draw the mean picture beside the mean heat, each with the outline of the mean lungs."""
    figure.set_size_inches(6, 2.7)
    left, right = figure.subplots(1, 2, subplot_kw={"xticks": [], "yticks": [], "frame_on": False})
    left.imshow(mean.picture, cmap="gray")
    heat = right.imshow(mean.heat, cmap=HEAT_COLOURS, vmin=0)
    for axes, title in ((left, "Mean image"), (right, "Mean Grad-CAM")):
        axes.set_title(title)
        if mean.lungs.min() < _OUTLINED < mean.lungs.max():
            axes.contour(mean.lungs, [_OUTLINED], colors="white", linewidths=1)
    figure.colorbar(heat, ax=[left, right], label="Heat (each image's highest is 1)")


def gallery(figure: Figure, cases: Sequence[Overlay]) -> None:
    """Draw each picture over its finding, with an outline that shows the heat in grey too.

    The images' names are left out, since a file's name may identify a patient.
    """
    rows, (height, width, _) = -(-len(cases) // _ACROSS), cases[0].picture.shape
    figure.set_size_inches(6.6, rows * (2 * height / width + 0.35))
    figure.subplots_adjust(0, 0, 0.92, 1, wspace=0.04, hspace=0.25)
    for index, case in enumerate(cases):
        axes = figure.add_subplot(rows, _ACROSS, index + 1, xticks=[], yticks=[], frame_on=False)
        axes.imshow(case.picture, interpolation="none", extent=(0, 2, 1, 0))
        if case.heat.min() < _OUTLINED < case.heat.max():
            down, across = ((np.arange(size) + 0.5) / size for size in case.heat.shape)
            axes.contour(1 + across, down, case.heat, [_OUTLINED], colors="black", linewidths=0.7)
        axes.set_xlabel(textwrap.fill(short(case.finding, 110), 40), fontsize=7)
    scale = ScalarMappable(cmap=HEAT_COLOURS)
    scale.set_clim(0, 1)
    figure.colorbar(scale, figure.add_axes((0.94, 0.05, 0.015, 0.9)), label=f"Heat (outlined at {_OUTLINED})")
