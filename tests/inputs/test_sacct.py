"""Saved output of sacct gives the same jobs after a spreadsheet, or says what is wrong."""

import pytest

from tuiplan.inputs.past.history import parse_history
from tuiplan.model.errors import InputError

CLEAN = {
    "JobID": "1203",
    "Partition": "main",
    "Start": "1773482400",
    "ElapsedRaw": "3600",
    "NCPUS": "64",
    "NNodes": "4",
}


def read(*changes):
    """Read a row for each of these changes to `CLEAN`. A column that is None is left out."""
    rows = [
        {name: cell for name, cell in (CLEAN | change).items() if cell is not None}
        for change in changes
    ]
    lines = [rows[0], *(row.values() for row in rows)]
    return parse_history("".join(";".join(line) + "\n" for line in lines), "jobs.csv")


@pytest.mark.parametrize(
    "change",
    [
        *({"NNodes": cell} for cell in ("4.0", "4,00", "4E+00", "4.00e+00", "40E-1", "\uff14")),
        *({"JobID": cell} for cell in ("1203.0", "1203,00", "1,203", "1.203E+03", "120\uff13")),
        {"NNodes": "4-8"},
        {"NCPUS": "6.4E+01"},
        {"ElapsedRaw": "3,600.00"},
        {"ElapsedRaw": "3.600,00"},
        {"ElapsedRaw": "3600.000"},
        {name: f"{cell}.0" for name, cell in CLEAN.items() if cell.isdecimal()},
    ],
    ids=str,
)
def test_a_number_in_another_spelling_gives_the_same_job(change):
    assert read(change) == read({})


def test_full_width_digits_are_read_among_the_resources():
    (job,) = read({"NNodes": None, "AllocTRES": "cpu=64,node=\uff14"}).jobs
    assert job.nodes == 4


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("NNodes", "4.5"),
        ("NNodes", "4-many"),
        ("NNodes", "1E+999"),
        ("NCPUS", "64-128"),
        ("NCPUS", "1.28E+03"),  # it may have been 1,284
        ("TotalCPU", "0.0416667"),  # an hour, as a part of a day
    ],
)
def test_a_number_that_is_in_doubt_is_named_with_its_line(column, cell):
    (note,) = read({column: cell}).notes
    assert f"line 2: {cell!r}): {column} cannot be read" in note


def test_a_job_with_a_point_is_told_from_its_first_step_by_its_partition():
    step = {"JobID": "1203.0", "Partition": "", "NCPUS": "1"}
    assert read({"JobID": "1203.0"}, step) == read({})


def test_a_step_is_no_job_where_other_ids_have_no_point():
    history = read({"Partition": None}, {"Partition": None, "JobID": "1204.0"})
    assert [job.scheduler_id for job in history.jobs] == ["1203"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"JobID": "1203.0", "Partition": None}, "JobID '1203.0' may be a job or one of its steps"),
        ({"JobID": "1.23457E+07"}, "JobID '1.23457E.07' has lost digits"),
        ({"NNodes": "4.000"}, "NNodes '4.000' is ambiguous"),
    ],
)
def test_what_a_spreadsheet_has_made_ambiguous_is_refused_with_its_line(change, cause):
    with pytest.raises(InputError, match=f"jobs.csv, line 2: {cause}"):
        read(change)


def test_another_cell_of_its_column_shows_that_a_mark_is_for_thousands():
    history = read({"NCPUS": "4,000"}, {"JobID": "1204"})
    assert [job.cores for job in history.jobs] == [4000, 64]
