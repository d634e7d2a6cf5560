import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from cxrprep.train.evaluation import comparison_figures
from cxrprep.train.evaluation.drawing import line_style, svg, undrawable
from cxrprep.train.evaluation.gallery import Overlay, gallery
from cxrprep.train.evaluation.measures import BINARY_MEASURES
from cxrprep.train.evaluation.summary import summarise
from tests.train.evaluation.made_up import made_up


@pytest.fixture(scope="module")
def runs():
    made = {"_weak": made_up(skill=0.5), "tied": made_up(digits=1, seed=1)}
    return {name: (summarise(each, resamples=50), each) for name, each in made.items()}


def test_each_runs_curve_encloses_its_auc_and_is_in_the_legend(runs):
    comparison_figures.roc_curves(figure := Figure(), runs)

    (axes,) = figure.axes
    for line, text, (name, (_, each)) in zip(axes.lines, axes.get_legend().texts, runs.items(), strict=False):
        auc = roc_auc_score(each.labels == 2, each.scores[:, 2])
        assert np.trapezoid(line.get_ydata(), line.get_xdata()) / 1e4 == pytest.approx(auc, abs=0.002)
        assert text.get_text().startswith(f"{name}: AUC {auc:.3f}")


def test_error_bars_span_the_intervals(runs):
    comparison_figures.error_bars(figure := Figure(), {name: each[0] for name, each in runs.items()})

    for bars, (summary, _) in zip(figure.axes[0].collections, runs.values(), strict=True):
        expected = [summary["classes"]["covid19"][name]["interval"] for name in BINARY_MEASURES]
        assert_allclose(np.array(bars.get_segments())[..., 0] / 100, expected)


def test_lines_differ_without_their_colours():
    assert len({(style["linestyle"], style["marker"]) for style in map(line_style, range(20))}) == 20


def test_the_bundled_font_has_accents_signs_and_cyrillic():
    assert undrawable("aé≥п") == ""


def test_a_gallery_gives_each_finding_and_no_images_name():
    heat = np.linspace(0, 1, 64, dtype=np.float32).reshape(8, 8)
    cases = [
        Overlay("Jane Doe.png", "predicted normal", np.zeros((8, 16, 3), np.uint8), each)
        for each in (heat, 0 * heat)
    ]

    drawn = svg(gallery, cases)

    assert drawn.count(b">predicted normal<") == 2
    assert b"Jane" not in drawn
