from dataclasses import replace

import numpy as np

from cxrprep.train.paper.cohort import cohort_table
from cxrprep.train.paper.flow import flow_table
from cxrprep.train.runs.plan import HELD_OUT, UNUSED
from tests.train.paper.conftest import AWKWARD


def column(table, heading):
    return {row[0]: row[table.header.index(heading)] for row in table.rows}


def test_the_cohort_counts_what_is_known_and_calls_the_rest_unknown(runs):
    table = cohort_table(runs[0].plan, HELD_OUT)

    everyone = column(table, "All")
    assert (everyone["Images"], everyone["Patients"]) == ("54", "27")
    assert [everyone[f"Sex: {sex}"] for sex in ("female", "male", "unknown")] == [
        "28 (51.9%)",
        "14 (25.9%)",
        "12 (22.2%)",
    ]
    assert everyone["Age in years: median (quartiles)"] == "50 (30 to 80)"
    assert everyone["Age: known only as a band"] == everyone["Age: unknown"] == "6 (11.1%)"
    assert everyone["View"] == everyone["Source"] == "unknown"
    assert column(table, AWKWARD[0])["Patients"] == "9"


def test_images_without_ids_are_not_counted_as_patients(runs):
    everyone = column(cohort_table(runs[0].plan, "far"), "All")

    assert (everyone["Patients"], everyone["Images with no patient id"]) == ("unknown", "18 (100.0%)")


def test_a_quartile_among_the_pooled_ages_is_a_lower_limit(runs):
    plan = runs[1].plan
    plan = replace(plan, images=plan.images.assign(age=["80"] * 27 + ["90+"] * 27))

    assert (
        column(cohort_table(plan, HELD_OUT), "All")["Age in years: median (quartiles)"] == "85+ (80 to 90+)"
    )


def test_the_flow_adds_up_to_the_cohort(runs):
    roles = runs[0].plan.roles.copy()
    roles[..., :4] = UNUSED
    plan = replace(runs[0].plan, roles=roles)

    found, *gone, used = np.array([row[1:] for row in flow_table(plan).rows], int)

    assert (found.tolist(), used.tolist()) == ([60, 24], [50, 18])
    assert (found - sum(gone) == used).all()
    assert column(cohort_table(plan, HELD_OUT), "All")["Images"] == "50"
