"""What a control run shows."""

from typing import Literal

from cxrprep.train.evaluation.summary import Json
from cxrprep.train.evaluation.tables import number, span
from cxrprep.train.runs.plan import Plan

MARGIN = 0.10
"""A control passes only when its whole interval is less than this far above chance."""

# With unequal classes, a shortcut can be real and still lose to the commonest class in top-1 accuracy.
_MEASURE = "balanced_accuracy"


def control_verdict(score: Json, chance: float) -> Literal["above chance", "near chance", "inconclusive"]:
    """Return what a control's balanced accuracy shows. Failing to beat chance does not show that it is near it."""
    lowest, highest = score["interval"]
    if lowest > chance:
        return "above chance"
    # With one class, chance is 100% and nothing can be above it.
    return "near chance" if highest <= chance + MARGIN < 1 else "inconclusive"


def control_finding(plan: Plan, summary: Json) -> list[str]:
    """Return the verdict on a control, with its figures; nothing for any other run."""
    if not plan.control:
        return []
    measure, title, unit = (
        ("auc", "Mean AUC", "") if plan.config.multi_label else (_MEASURE, "Balanced accuracy", "%")
    )
    score, chance = summary["overall"][measure], summary["baselines"]["chance"][measure]["value"]
    if score["value"] is None:
        return [f"Control: {plan.control}. {title} is unknown."]
    cause = (
        "the split may leak" if plan.config.permute_labels else "something outside them gives the class away"
    )
    near = f"within {100 * MARGIN:.0f} points of chance" if unit else f"within {MARGIN} of chance"
    verdicts = {
        "above chance": f"That is clearly above chance: {cause}.",
        "near chance": f"That is shown to be {near}, or below it, as it should be.",
        "inconclusive": f"That is inconclusive: more patients are needed to show that it is {near}, or above it.",
    }
    return [
        f"Control: {plan.control}. {title} is {number(measure, score['value'])}{unit} (95% interval "
        f"{span(measure, score['interval'])}), where chance is {number(measure, chance)}{unit}. "
        f"{verdicts[control_verdict(score, chance)]}"
    ]
