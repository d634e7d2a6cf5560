import csv

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cxrprep.manifests import tables
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.tables import read_table, write_csv


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.text("a1e.=+-@',;|\" \t\né", max_size=6).map(str.strip), min_size=1, max_size=4))
def test_what_is_written_is_read_back(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"

    write_csv(pd.DataFrame({"id": "row", "text": cells}), path)

    assert read_table(path, ["id"])["text"].tolist() == cells


def test_text_is_never_a_formula_and_numbers_stay_numbers(tmp_path):
    write_csv(
        pd.DataFrame({"=a": ["=1+1", "@x", "-1", "-600/1500"], "p": [-0.5, 1, 2, 3]}), tmp_path / "t.csv"
    )

    with (tmp_path / "t.csv").open() as stream:
        first, second = zip(*csv.reader(stream), strict=True)
    assert first == ("'=a", "'=1+1", "'@x", "-1", "'-600/1500")
    assert second[1] == "-0.5"


def test_a_huge_table_and_a_false_workbook_are_refused(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as stream:
        stream.truncate(tables.MAX_BYTES + 1)
    (tmp_path / "false.xlsx").write_text("id\n1\n")

    with pytest.raises(InputError, match="limit"):
        read_table(tmp_path / "huge.csv", ["id"])
    with pytest.raises(InputError, match="not a readable xlsx"):
        read_table(tmp_path / "false.xlsx", ["id"])


def test_a_real_workbook_with_its_header_on_the_second_row(shared):
    table = read_table(
        next((shared / "data/tcia/clinical").glob("*.xlsx")), ["patient id"], ["age", "sex", "race"]
    )

    assert len(table) == 105
    assert table["PATIENT_ID"].str.startswith("COVID-19-AR-").all()
