"""Whose failures count: for a brake, for the counts, and for a cancelled job."""

import contextlib

import pytest

from tests.daemon.simulated import Cluster, full_for
from tests.support import until
from tuiplan.model.requests.actions import Cancel, Pause
from tuiplan.schedulers.protocol import Rejected


def lines(project, name, verb, count):
    project.write(name, "".join(f"{verb} {number}\n" for number in range(count)))
    return name


def counts(project):
    return {state: count for state, count in project.json("status")["tasks"].items() if count}


@pytest.mark.parametrize("bad_by", [["add"], ["make", "--no-wait"]])
def test_the_failures_of_one_file_do_not_pause_anothers_make(project, bad_by):
    project.tuiplan(*bad_by, lines(project, "bad.sh", "false", 150), "--time", "30s")
    project.finish()
    project.tuiplan("make", "--no-wait", lines(project, "good.sh", "true", 3))
    assert project.finish() == ["true 0", "true 1", "true 2"]
    assert "tasks failed" in project.json("status")["waiting_because"]
    project.tuiplan("resume", "--campaign", "rna")
    assert project.finish()


def test_anothers_failure_does_not_count_towards_max_failures(project):
    good = lines(project, "good.sh", "true", 30)
    project.tuiplan("make", "--no-wait", good, "--max-failures", 1, "--max-running", 10)
    project.tuiplan("add", "--", "false")
    assert len(project.finish()) == 31


@pytest.mark.parametrize("named", [{"name": "fit"}, {}])
def test_a_mended_failure_counts_nowhere(project, named):
    project.add([{"command": "false", **named}, {"command": "true"}])
    project.finish()
    told = project.directory / "told"
    project.add([{"command": "fixed", **named}, {"command": "true"}], "--on-end", "env > told")
    project.finish()
    assert counts(project) == {"done": 2}
    assert project.json("campaigns")[0]["tasks"]["failed"] == 0
    assert "No task is failed" in project.tuiplan("why").stdout
    assert project.json("resubmit", "--failed")["tasks"] == 0
    assert "TUIPLAN_EVENT=done" in until(lambda: told.exists() and told.read_text())
    assert "later version" in project.tuiplan("why", 1).stdout
    assert project.tuiplan("logs", 1).stdout == "false"


def test_a_file_that_is_reused_for_other_work_hides_no_failure(project):
    project.add([{"command": "false a"}, {"command": "true b"}])
    project.finish()
    project.add([{"command": "true c"}, {"command": "true d"}])
    project.finish()
    assert counts(project) == {"done": 3, "failed": 1}


def test_a_failed_line_that_was_only_deleted_still_counts(project):
    project.add([{"command": "false"}, {"command": "true"}])
    project.finish()
    project.add([{"command": "true"}])
    assert counts(project) == {"done": 1, "failed": 1}


@pytest.fixture
def busy_site():
    with contextlib.ExitStack() as held:
        yield Cluster(held, "planning.objective = 'time'", others=full_for(1500))


@pytest.mark.sweep
def test_cancelling_one_waiting_job_of_several_cancels_no_task(busy_site):
    busy_site.add(200)
    busy_site.tick()
    one, _, *_ = busy_site.jobs("pending")
    result = busy_site.act(Cancel, jobs=[one.id])
    assert result.jobs == 1
    assert busy_site.finish() == {"done": 200}


def test_a_late_cancellation_of_a_planned_job_hits_no_other(busy_site):
    busy_site.act(Pause)
    busy_site.add(1)
    busy_site.tick()
    seen = [job.id for job in busy_site.jobs("planned")]
    busy_site.act(Cancel, tasks=[1])
    busy_site.add(1)
    busy_site.tick()
    assert busy_site.act(Cancel, jobs=seen).count == 0


def test_cancel_names_the_job_by_both_ids(project):
    project.tuiplan("add", "--", "true")
    project.site.tick()
    (job,) = project.site.jobs()
    said = project.tuiplan("cancel", "--job", job.scheduler_id).stdout
    assert f"Job {job.id} (id {job.scheduler_id})" in said


def test_a_refusal_of_one_commands_account_pauses_no_other(project, monkeypatch):
    submit = project.site.backend.submit
    monkeypatch.setattr(
        project.site.backend,
        "submit",
        lambda request: Rejected("no such account") if request.shape.account else submit(request),
    )
    project.tuiplan("make", "--no-wait", "--account", "typo", "--", "true", "a")
    project.finish()
    project.tuiplan("add", "--", "true", "b")
    assert project.finish() == ["true b"]
    assert "no such account" in project.json("status")["waiting_because"]


@pytest.mark.sweep
def test_one_commands_pause_is_not_announced_while_its_campaign_goes_on(project):
    good = lines(project, "good.sh", "true", 30)
    project.tuiplan("make", "--no-wait", good, "--max-running", 1)
    project.tuiplan("make", "--no-wait", lines(project, "bad.sh", "false", 150), "--time", "30s")
    while not project.json("campaigns")[0]["paused"]:
        project.site.tick(30)
    assert project.site.store.value("SELECT told FROM campaigns") is None
