from cxrprep.train.evaluation.tables import Table

TABLE = Table("50% & more", ["Class", "n"], [["a|b <i>\n\\input{x}", "1 ± 2"], ["covid_19", "30"]])


def test_markdown_keeps_each_cell_as_text():
    assert TABLE.markdown().splitlines()[4:] == [r"| a\|b \<i\> \\input{x} | 1 ± 2 |", "| covid_19 | 30 |"]


def test_latex_keeps_each_cell_as_text():
    lines = TABLE.latex().splitlines()

    assert r"\caption{50\% \& more}" in lines
    assert r"a$|$b $<$i$>$ \textbackslash{}input\{x\} & 1 $\pm$ 2 \\" in lines


def test_text_is_aligned():
    assert len({len(line) for line in TABLE.text().splitlines()[1:]}) == 1
