"""Several runs side by side, on each test set that two or more of them have."""

from collections.abc import Mapping

from cxrprep.manifests.errors import InputError
from cxrprep.train.evaluation import comparison_figures
from cxrprep.train.evaluation.drawing import Plot
from cxrprep.train.evaluation.figures import MOST_CURVES
from cxrprep.train.evaluation.measures import BINARY_MEASURES, OVERALL
from cxrprep.train.evaluation.summary import Json
from cxrprep.train.evaluation.tables import Table, with_interval
from cxrprep.train.paper.contents import FOLDS, Section
from cxrprep.train.paper.finding_plots import auc_plot
from cxrprep.train.paper.results import Results, set_name
from cxrprep.train.runs.comparison import compare, comparison_tables

_HEADLINE_MEASURES = ("balanced_accuracy", "top1_accuracy", "auc")
_NO_ESTIMATE = {"value": None, "sd": None, "interval": [None, None]}
_CLASS_MEASURES = ("sensitivity", "specificity", "precision", "auc")


def comparison_sections(runs: Mapping[str, Results]) -> tuple[list[Section], bool]:
    """Return a section for each shared test set, and whether any difference was tested."""
    found, tested = [], False
    for test_set in dict.fromkeys(name for results in runs.values() for name in results.summaries):
        having = {name: results for name, results in runs.items() if test_set in results.summaries}
        if len(having) < 2:
            continue
        summaries = {name: results.summaries[test_set] for name, results in having.items()}
        where = test_set or "the held-out folds"
        data = {name: set_name(results.run.plan, test_set) for name, results in having.items()}
        if any(each.get("multi_label") for each in summaries.values()):
            tables, plots = _by_finding(summaries, where)
        else:
            plots = _plots(having, test_set, where)
            tables = [_scores(f"Scores, on {where}", summaries, data, "")]
            tables += [
                _scores(f"{label} against the rest, on {where}", summaries, data, label)
                for label in _labels(summaries)
            ]
        try:
            comparison = compare(
                {name: results.run for name, results in having.items()}, test_dataset=test_set
            )
        except InputError as error:
            text = [f"No difference is tested: {str(error).splitlines()[0]}"]
        else:
            tested, text = True, [pair["conclusion"] for pair in comparison["pairs"]]
            tables += comparison_tables(comparison)[1:]
        text += [
            f"{name} is a control: {each.run.plan.control}."
            for name, each in having.items()
            if each.run.plan.control
        ]
        found.append(
            Section(
                prefix=f"runs {test_set or FOLDS}",
                heading=f"The runs side by side, on {where}",
                text=text,
                tables=tables,
                plots=plots,
            )
        )
    return found, tested


def _by_finding(summaries: Mapping[str, Json], where: str) -> tuple[list[Table], list[Plot]]:
    """Return each run's AUC of each finding. A run of classes has those of its classes that are named alike."""
    findings = dict.fromkeys(
        name for each in summaries.values() if each.get("multi_label") for name in each["classes"]
    )
    aucs = [
        (run, {name: each["classes"].get(name, {"auc": _NO_ESTIMATE})["auc"] for name in findings})
        for run, each in summaries.items()
    ]
    rows = [[name, *(with_interval("auc", own[name]) for _, own in aucs)] for name in findings]
    title = f"AUC by finding, on {where} (95% intervals in brackets)"
    return [Table(title, ["Finding", *summaries], rows)], [auc_plot("auc by finding", f"{title}.", aucs)]


def _labels(summaries: Mapping[str, Json]) -> list[str]:
    """Return the classes that all the runs have and were tested on; of two, just the positive one."""
    first = next(iter(summaries.values()))
    labels = [first["positive_class"]] + (list(first["classes"]) if len(first["classes"]) > 2 else [])
    return [
        label
        for label in dict.fromkeys(labels)
        if all(label in each["classes"] and each["classes"][label]["images"] for each in summaries.values())
    ][:MOST_CURVES]


def _scores(title: str, summaries: Mapping[str, Json], data: Mapping[str, str], label: str) -> Table:
    """Return each run's measures of one class, or of all together."""
    titles, measures = (BINARY_MEASURES, _CLASS_MEASURES) if label else (OVERALL, _HEADLINE_MEASURES)
    rows = []
    for name, summary in summaries.items():
        estimates = summary["classes"][label] if label else summary["overall"]
        images = estimates["images"] if label else summary["images"]
        rows.append(
            [name, data[name], f"{images:,}", *(with_interval(each, estimates[each]) for each in measures)]
        )
    header = ["Run", "Data", "Images", *(titles[each] for each in measures)]
    return Table(f"{title} (%, except AUC; 95% intervals in brackets)", header, rows)


def _plots(runs: Mapping[str, Results], test_set: str, where: str) -> list[Plot]:
    summaries = {name: results.summaries[test_set] for name, results in runs.items()}
    curves = {name: (summaries[name], results.predictions[test_set]) for name, results in runs.items()}
    caption = f"Measures of all classes together on {where}, with 95% intervals."
    plots = [Plot("error bars", caption, comparison_figures.overall_error_bars, (summaries,))]
    labels = _labels(summaries)
    repeated = not test_set and all(len(each["repeats"]) > 1 for each in summaries.values())
    for label in labels:
        of = f"of {label} against the rest on {where}"
        if any(each["classes"][label]["auc"]["value"] is not None for each in summaries.values()):
            plots.append(
                Plot(f"roc {label}", f"ROC curves {of}.", comparison_figures.roc_curves, (curves, label))
            )
        bars = comparison_figures.error_bars
        plots.append(
            Plot(f"error bars {label}", f"Measures {of}, with 95% intervals.", bars, (summaries, label))
        )
        if repeated and label == labels[0]:
            caption = f"Measures {of}: mean and standard deviation over the repeats, which all score the same patients."
            plots.append(Plot(f"deviations {label}", caption, bars, (summaries, label, "sd")))
    return plots
