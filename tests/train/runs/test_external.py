import numpy as np
import pandas as pd

from cxrprep.cache import open_dataset
from cxrprep.train.audit.patients import patients_of
from cxrprep.train.runs.exclusions import totals
from cxrprep.train.runs.external import Seen, external_test_set
from cxrprep.train.runs.folder import Run
from tests.train.runs.small import moments, planned, trained


def test_a_finished_plan_gives_the_test_set_that_planning_would_have(tmp_path):
    cache = tmp_path / "cache"
    moments(cache)
    other = moments(
        cache, "other", 6, patient_id=[f"own-p{i // 2}" if i < 4 else f"new{i}" for i in range(12)]
    )
    plan = Run.open(trained(cache, tmp_path / "run", datasets=["own"]).path).plan
    data = open_dataset(plan.cache, *plan.config.datasets)
    seen = Seen(
        data=data,
        patients=patients_of(data)[0],
        trained=np.flatnonzero(pd.Index(data.identities).isin(plan.images["digest"])),
        weights=[],
        classes=plan.classes,
        config=plan.config,
    )

    test, _ = external_test_set(seen, "other", other)

    expected = planned(cache, datasets=["own"], test_datasets=["other"]).plan
    assert test.rows.tolist() == list(range(4, 12))
    assert test.table.to_numpy().tolist() == expected.images[60:].to_numpy().tolist()
    assert totals(test.left_out) == expected.left_out["other"] == {"trained on": 4}
