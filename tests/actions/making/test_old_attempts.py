"""A task waits for an attempt that is no longer wanted, and may still write its files."""

import pytest

from tests.actions.project import SECONDS, step
from tuiplan.actions import upkeep
from tuiplan.schedulers.simulated.runners import SimRunner
from tuiplan.store.attempts import brake_evidence

OLD, NEW = step("old", "1", "out/x"), step("new", "2", "out/x")


@pytest.fixture(autouse=True)
def deaf_runners(monkeypatch):
    """An attempt that is told to stop runs on to its end, and succeeds."""
    monkeypatch.setattr(SimRunner, "obey", lambda *_: None)


def start(project, *records):
    project.add(records)
    project.tick_until_it_has_started("old")


def make(project, *records, file="work.jsonl", flags=()):
    project.tasks_file(records, file)
    project.tuiplan("make", file, "--no-wait", *flags)


def gap(project):
    """The seconds from the end of the old attempt to the start of the new one."""
    project.finish()
    starts = {name: start for start, _, name in reversed(project.spans)}
    return starts["new"] - starts["old"] - SECONDS


def forget_and_make(project):
    project.tuiplan("cancel", 1)
    project.tuiplan("forget", 1)
    make(project, NEW)


def cancel_and_add(project):
    project.tuiplan("cancel", 1)
    project.add([NEW])


def make_in_another_campaign(project):
    project.tuiplan("cancel", 1)
    make(project, NEW, file="other.jsonl", flags=("--campaign", "other"))


def take_over_meanwhile(project):
    forget_and_make(project)
    upkeep.recover(project.site.home).close()


@pytest.mark.parametrize(
    "put_aside", [forget_and_make, cancel_and_add, make_in_another_campaign, take_over_meanwhile]
)
def test_it_waits_however_the_old_task_was_put_aside(project, put_aside):
    start(project, OLD)
    put_aside(project)
    assert gap(project) >= 0


def test_it_waits_for_an_attempt_whose_task_has_other_outputs_by_now(project):
    start(project, OLD)
    make(project, step("old", "1", "out/y"))
    project.add([NEW])
    assert gap(project) >= 0


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"outputs": "out"}, {"outputs": "out/deep/x"}),
        ({"outputs": "out/deep/x"}, {"outputs": "out"}),
        ({"stdout": "out/x"}, {"outputs": "x", "cwd": "out"}),
        ({"outputs": "out"}, {"stderr": "out/x"}),
    ],
)
def test_it_waits_for_one_that_make_retires_and_takes_none_of_its_files_as_made(project, old, new):
    project.write("out/x", "half")
    project.write("out/deep/x", "half")
    start(project, {"name": "old", "command": "one", **old})
    make(project, {"name": "new", "command": "two", **new})
    assert gap(project) >= 0


def test_a_version_from_add_waits_for_the_earlier_one_with_the_same_stdout(project):
    start(project, {"name": "old", "command": "one", "stdout": "log"})
    project.add([{"name": "old", "command": "two", "stdout": "log"}])
    project.finish()
    assert project.most_at_once() == 1


@pytest.mark.parametrize(
    ("old", "new"), [("out/x", "out/xy"), ("/dev/null",) * 2, ("$TUIPLAN_TASK_ID.log",) * 2]
)
def test_it_does_not_wait_for_one_that_writes_elsewhere(project, old, new):
    start(project, {"name": "old", "command": "one", "stdout": old})
    make(project, {"name": "new", "command": "two", "stdout": new})
    assert gap(project) < 0


def test_why_names_the_old_task_and_the_file(project):
    start(project, OLD)
    forget_and_make(project)
    project.site.tick(1)
    said = " ".join(project.tuiplan("why", 2).stdout.split())
    assert f"task 1, in job 1, may still write {project.directory.resolve()}/out/x" in said


def test_a_late_success_of_the_old_attempt_leaves_the_new_task_to_run(project):
    start(project, OLD)
    forget_and_make(project)
    project.tuiplan("pause")
    project.site.tick(SECONDS, times=2)
    assert project.states() == [("new", "pending")]


def test_a_resubmitted_task_cannot_take_a_file_that_another_is_making(project):
    start(project, OLD)
    make_in_another_campaign(project)
    refusal = project.tuiplan("resubmit", 1, status=2).stderr
    assert "is also to be made by task 2" in refusal


def test_what_a_resubmitted_task_writes_over_is_no_longer_up_to_date(project):
    start(project, OLD)
    make_in_another_campaign(project)
    project.finish()
    project.tuiplan("resubmit", 1)
    project.finish()
    stale = project.json("make", "other.jsonl", "-n", "--campaign", "other")["run"]
    assert [task["why"] for task in stale] == ["its output out/x now belongs to task 1"]


def test_the_victim_of_a_bad_host_is_not_tried_again_once_another_has_its_output(project):
    project.add([step("old", "typo", "out/x"), step("kept", "typo", "out/y")])
    project.finish()
    project.tasks_file([NEW], "other.jsonl")
    project.tuiplan("add", "other.jsonl")
    host = project.json("tasks", 1)[0]["host"]
    assert brake_evidence.failed_on(project.site.store, host, depth=10) == [2]
