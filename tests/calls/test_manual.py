import pytest

from tests.calls.manual import examples

# The search is left to the lab, as scikit-learn is slow to import.
EXAMPLES = [*examples("python.md"), *examples("joblib.md")[1:]]
SWEPT = [
    EXAMPLES[0],
    *(pytest.param(*example, marks=pytest.mark.sweep) for example in EXAMPLES[1:]),
]


@pytest.mark.parametrize(("code", "output"), SWEPT, ids=range(len(EXAMPLES)))
def test_an_example_prints_what_the_manual_says(local, capsys, code, output):
    exec(code, {"__name__": "__main__"})
    assert capsys.readouterr().out == output
