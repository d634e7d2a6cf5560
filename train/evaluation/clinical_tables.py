"""Tables of a summary's thresholds, recalibration, subgroups and curves. Each is absent if its key is."""

from collections.abc import Sequence

import numpy as np

from cxrprep.train.evaluation.intervals import Json
from cxrprep.train.evaluation.measures import BINARY_MEASURES, TITLES
from cxrprep.train.evaluation.operating import AT_THRESHOLD
from cxrprep.train.evaluation.tables import MISSING, UNKNOWN, Table, number, with_interval
from cxrprep.train.evaluation.thresholds import Target


def asked_tables(summary: Json) -> list[Table]:
    """Return the tables of what ``evaluate`` was asked for."""
    kind = _kind(summary)
    tables = [_thresholds(summary["thresholds"], kind)] if "thresholds" in summary else []
    if "thresholds" in (shipped := summary.get("ensemble", {})):
        tables.append(_thresholds(shipped["thresholds"], kind, f"{shipped['model'].capitalize()}, at"))
    if "recalibration" in summary:
        tables.append(_recalibration(summary["overall"], summary["recalibration"]))
    for column, subgroups in summary.get("subgroups", {}).items():
        by_class = _findings_of_subgroups if summary.get("multi_label") else _classes_of_subgroups
        tables += [*_subgroups(column, subgroups), by_class(column, subgroups)]
    return tables


def curve_tables(summary: Json) -> list[Table]:
    """Return each class's average precision and calibration."""
    if "precision_recall" not in summary:
        return []
    header = [_kind(summary), "Average precision", "Share", "Mean score", "Brier score", "Calibration error"]
    after = summary.get("recalibration", {}).get("class_calibration")
    rows = []
    for label, curve in summary["precision_recall"].items():
        calibration = summary["class_calibration"][label]
        values = [curve["prevalence"], *(calibration[name] for name in ("mean_score", "brier", "ece"))]
        values += [after[label]["ece"]] if after else []
        rows.append(
            [
                label,
                with_interval("auc", curve["average_precision"]),
                *(number("ece", each) for each in values),
            ]
        )
    title = f"Average precision (95% interval) and calibration, by {header[0].lower()}"
    return [Table(title, header + ["Recalibrated"] * bool(after), rows)]


def _kind(summary: Json) -> str:
    return "Finding" if summary.get("multi_label") else "Class"


def _thresholds(points: Json, kind: str, opening: str = "At") -> Table:
    rows = [
        [label, _range(each["thresholds"]), *(with_interval(name, each[name]) for name in AT_THRESHOLD)]
        for label, each in points["classes"].items()
    ]
    title = f"{opening} thresholds for {Target(**points['target'])}, chosen on {points['learnt_on']} (%, 95% interval)"
    return Table(title, [kind, "Threshold", *AT_THRESHOLD.values()], rows)


def _range(thresholds: Sequence[float | None]) -> str:
    chosen = [each for each in thresholds if each is not None]
    if not chosen:
        return MISSING
    ends = (
        np.format_float_positional(end, 4, fractional=False, trim="-") for end in (min(chosen), max(chosen))
    )
    return " to ".join(dict.fromkeys(ends))


def _recalibration(before: Json, effect: Json) -> Table:
    rows = [
        [
            TITLES[name],
            with_interval(name, before[name]),
            with_interval(name, after),
            with_interval(name, effect["change"][name]) if name in effect["change"] else MISSING,
        ]
        for name, after in effect["overall"].items()
    ]
    title = f"Recalibration, learnt on {effect['learnt_on']} (accuracies in %, 95% interval)"
    return Table(title, ["Measure", "Before", "After", "Change"], rows)


def _subgroups(column: str, subgroups: Json) -> list[Table]:
    groups, reference = subgroups["groups"], subgroups["reference"]
    shown = list(groups[reference]["overall"])
    titles = [TITLES[m] for m in shown]
    scale, gap_scale = ("%, except AUC; ", "points, except AUC; ") if "top1_accuracy" in shown else ("", "")
    scores = [
        [name, f"{each['images']:,}", *(with_interval(m, each["overall"][m]) for m in shown)]
        for name, each in groups.items()
    ]
    gaps = [
        [name, *(with_interval(m, each["overall"][m]["gap"]) for m in shown)]
        for name, each in groups.items()
        if name != reference
    ]
    tables = [Table(f"By {column} ({scale}95% interval)", [column, "Images", *titles], scores)]
    title = f"By {column}, the gap from {reference} ({gap_scale}95% interval of each gap alone)"
    return tables + [Table(title, [column, *titles], gaps)] * bool(gaps)


def _classes_of_subgroups(column: str, subgroups: Json) -> Table:
    groups, reference, shown = subgroups["groups"], subgroups["reference"], ("sensitivity", "specificity")
    classes, rows = groups[reference]["classes"], []
    for label in classes:
        for name, group in groups.items():
            own = group["classes"][label]
            measures = own.get("at_threshold", own)
            cells = [with_interval(m, each) for m in shown for each in (measures[m], measures[m]["gap"])]
            rows.append([f"{label}, {name}", f"{own['images']:,}", *cells])
    rule = (
        "at the thresholds"
        if any("at_threshold" in each for each in classes.values())
        else "by the highest score"
    )
    return Table(
        f"By class and {column}, {rule}, with the gap from {reference} (%, 95% interval)",
        [f"Class, {column}", "Images", "Sensitivity", "Gap", "Specificity", "Gap"],
        rows,
    )


def _findings_of_subgroups(column: str, subgroups: Json) -> Table:
    groups, reference, rows = subgroups["groups"], subgroups["reference"], []
    for label in groups[reference]["classes"]:
        for name, group in groups.items():
            own = group["classes"][label]
            measures = own | own.get("at_threshold", {})
            shown = {m: BINARY_MEASURES[m] for m in ("auc", "sensitivity", "specificity") if m in measures}
            cells = [
                cell
                for m in shown
                for cell in (with_interval(m, measures[m], UNKNOWN), with_interval(m, measures[m]["gap"]))
            ]
            rows.append([f"{label}, {name}", f"{own['images']:,}", *cells])
    at = "; at the thresholds, in %" * (len(shown) > 1)
    return Table(
        f"By finding and {column}, with the gap from {reference} (95% interval{at})",
        [f"Finding, {column}", "Present", *(title for each in shown.values() for title in (each, "Gap"))],
        rows,
    )
