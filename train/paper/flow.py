"""The flow of a run's images: how many were found, left out and used."""

import textwrap
from typing import Any

from matplotlib.figure import Figure

from cxrprep.manifests.wording import counted
from cxrprep.train.evaluation.drawing import short
from cxrprep.train.evaluation.figures import MOST_CURVES
from cxrprep.train.evaluation.tables import Table
from cxrprep.train.paper.cohort import use_of, used_images
from cxrprep.train.paper.results import set_name
from cxrprep.train.runs.plan import HELD_OUT, Plan

_PLAINER = {"trained on": "patient or copy trained on", "pre-trained on": "patient or copy pre-trained on"}
_LINE = 0.17
"""Inches."""
_WIDTH = 2.6
"""Of the main column, in inches. The file grows to hold what lies beside it."""
_BOX: Any = {"boxstyle": "square,pad=0.55", "facecolor": "white", "edgecolor": "black", "linewidth": 0.8}
_ARROW: Any = {"arrowstyle": "-|>", "color": "black", "linewidth": 0.8, "shrinkA": 0, "shrinkB": 0}


def left_out(plan: Plan, test_set: str) -> dict[str, int]:
    """Return how many of a set's images were left out for each reason, in a reader's words."""
    return {_PLAINER.get(reason, reason): count for reason, count in plan.flow(test_set)["left_out"].items()}


def flow_table(plan: Plan) -> Table:
    """Return the images found, left out for each reason and used, with a column for each set."""
    sets = [HELD_OUT, *plan.external]
    flows, gone = [plan.flow(name) for name in sets], [left_out(plan, name) for name in sets]
    reasons = dict.fromkeys(reason for each in gone for reason in each)
    rows = [
        ["Found in the cache", *(f"{flow['found']:,}" for flow in flows)],
        *([f"Left out: {reason}", *(f"{each.get(reason, 0):,}" for each in gone)] for reason in reasons),
        ["Used", *(f"{flow['used']:,}" for flow in flows)],
    ]
    header = ["Images", *(f"{set_name(plan, name)} ({'external' if name else 'folds'})" for name in sets)]
    return Table("Flow of images (each is counted under the first reason that applies)", header, rows)


def flow_diagram(figure: Figure, plan: Plan, test_set: str) -> None:
    """Draw a set's images as they were found, those that were left out to the side, and those that were used."""
    flow, gone = plan.flow(test_set), left_out(plan, test_set)
    sizes = {label: size for label, size in plan.sizes(used_images(plan, test_set)).items() if size}
    found = [
        *textwrap.wrap(short(set_name(plan, test_set), 90), 36),
        f"{counted(flow['found'], 'image')} in the cache",
    ]
    side = [f"{sum(gone.values()):,} left out", *(f"   {count:,} {reason}" for reason, count in gone.items())]
    used = [f"{counted(flow['used'], 'image')} used", use_of(plan, test_set)]
    if len(sizes) <= MOST_CURVES:
        used += [
            f"{size:,} {'with ' * plan.config.multi_label}{short(label, 28)}" for label, size in sizes.items()
        ]

    found_ends = _LINE * (len(found) + 1)
    used_starts = found_ends + _LINE * (len(side) + 3)
    height = used_starts + _LINE * (len(used) + 1)
    figure.set_size_inches(_WIDTH, height)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, _WIDTH), ylim=(height, 0))
    axes.set_axis_off()
    centre, middle, pad = 1.3, (found_ends + used_starts) / 2, 0.07
    axes.text(centre, found_ends - pad, "\n".join(found), ha="center", va="bottom", bbox=_BOX)
    axes.text(centre + 0.9 + pad, middle, "\n".join(side), ha="left", va="center", bbox=_BOX)
    axes.text(centre, used_starts + pad, "\n".join(used), ha="center", va="top", bbox=_BOX)
    axes.annotate("", (centre, used_starts), (centre, found_ends), arrowprops=_ARROW)
    axes.annotate("", (centre + 0.9, middle), (centre, middle), arrowprops=_ARROW)
