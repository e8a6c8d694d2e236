"""The files of the user's ordinary Slurm jobs, and the lines that submit them again."""

import os
import shlex

import pytest

from tuiplan.home.paths import Home
from tuiplan.model.job import Changes, Job, JobReport, JobState
from tuiplan.schedulers.slurm import files, jobs, resubmit
from tuiplan.views.jobs.job_files import files_of

ELEMENT = {"jobid": "2_1", "jobidraw": "9", "user": "ann", "jobname": "a.sh", "workdir": "/w"}
PLAIN = ELEMENT | {"jobid": "3", "jobidraw": "3"}


@pytest.mark.parametrize(
    ("row", "given", "path"),
    [  # as Slurm 22.05 made them
        (ELEMENT, "/w/slurm-9.out", "/w/slurm-2_1.out"),
        (ELEMENT, "/w/log-%u-%3a.out", "/w/log-ann-001.out"),
        (ELEMENT, "e-%j-%x-%n-%t-%s-%J-%5j", "/w/e-9-a.sh-0-0-batch-9-00009"),
        (PLAIN, "/w/b-%A-%a-%%-%q.out", "/w/b-3-4294967294-%-%q.out"),
        (PLAIN, "/w/c\\%j.out", "/w/c%j.out"),
        (PLAIN, "/w/slurm-3.out", "/w/slurm-3.out"),
        (ELEMENT | {"jobid": "2_[3-4%2]"}, "/w/slurm-2.out", None),
    ],
)
def test_a_logs_pattern_is_filled_in_as_slurm_does(row, given, path):
    assert files.stream_of(row | {"stdout": given}, "stdout") == path


def ordinary(**fields):
    return Job(id=1, name="a", state=JobState.FAILED, managed=False, live=False, **fields)


def test_a_log_named_after_its_host_is_found_by_that_name_or_else_by_its_time(tmp_path):
    for name, written in {"[n1]": 150, "[old]": 50, "[real]": 199, "[later]": 900}.items():
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (written, written))
    for hosts, name in (("n[1-4]", "[n1]"), ("alias", "[real]")):
        job = ordinary(log=f"{tmp_path}/[%N]", hosts=hosts, started=100, ended=200)
        assert files_of(Home(tmp_path), job).log == tmp_path / name


def test_a_script_is_told_from_its_arguments(tmp_path):
    (tmp_path / "my job.sh").touch()
    job = ordinary(script=f"{tmp_path}/my job.sh one {'x' * 5000}")
    assert files_of(Home(tmp_path), job).script == tmp_path / "my job.sh"


@pytest.fixture
def work(tmp_path):
    (tmp_path / "a.sh").write_text("#!/bin/sh\n##SBATCH -a 1-9%9\n#SBATCH -J x -a 1-12%4 # a few\n")
    return tmp_path


@pytest.mark.parametrize(
    ("kept", "elements", "line"),
    [
        ("a.sh", "7_2 7_9 7_3", "--array=2-3,9%4 a.sh"),
        ("--array=1-12%2 -c 2 a.sh x", "7_5", "-c 2 --array=5%2 a.sh x"),
        ("-a 1-12 a.sh", "7_1 7_[5-11:2%3]", "--array=1,5-11:2 a.sh"),
        ("-d afterok:1 --wait -J n a.sh", "", "-J n a.sh"),
        ("--propagate a.sh", "", "--propagate a.sh"),
        ("--oom-kill-step -HQ a.sh", "", "--oom-kill-step -H -Q a.sh"),
        ("--dep=afterok:1 -Wc2 a.sh", "", "-c2 a.sh"),
        ("--arr 1-12%3 a.sh", "7_5", "--array=5%3 a.sh"),
        ("--of-a-plugin x a.sh", "", "--of-a-plugin x a.sh"),
    ],
)
def test_a_line_keeps_its_options_and_its_throttle(work, kept, elements, line):
    found = resubmit.recovered(f"sbatch {kept}", work, elements.split(), None)
    assert str(found) == f"sbatch {line}"
    assert found.doubt is None


@pytest.mark.parametrize(
    ("kept", "doubt"),
    [
        ("sbatch a.sh one two", "several arguments"),
        ("sbatch -J two words a.sh", "no script words"),
        ("sbatch -c 2", "standard input"),
        ("sbatch --wrap sleep 3 -c 2", "--wrap"),
        ("srun a.sh", "not by sbatch"),
    ],
)
def test_a_line_that_could_be_read_in_two_ways_is_in_doubt(work, kept, doubt):
    assert doubt in resubmit.recovered(kept, work, (), None).doubt


def test_a_job_that_changed_its_directory_is_submitted_from_where_it_was(work):
    found = resubmit.recovered("sbatch -D sub/dir a.sh", work / "sub/dir", (), None)
    assert found.directory == str(work)
    assert found.doubt is None


def test_changes_win_over_the_options_and_leave_the_scripts_arguments_alone():
    given = shlex.split("-t 5 --mem-per-cpu=1G a.sh --mem-per-thing 'x y'")
    changed = resubmit.with_changes(given, Changes(time=600, mem=100))
    assert shlex.join(changed) == "-t 5 --time=10 --mem=100M a.sh --mem-per-thing 'x y'"


def test_a_record_that_accounting_has_not_named_yet_is_left_for_the_next_poll():
    early = JobReport(scheduler_id="37", name="allocation", state=JobState.FAILED)
    assert jobs.whole_records([early], {"mine"}) == []
    assert jobs.whole_records([early], {"allocation"}) == [early]
