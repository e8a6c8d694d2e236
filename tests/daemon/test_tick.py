"""The real tick, on the simulated backend and a virtual clock."""

import pytest

from tests.daemon.simulated import START, full_for
from tuiplan.actions import requests
from tuiplan.model.errors import InputError
from tuiplan.model.job import Changes, JobState
from tuiplan.model.plan import Vacancy
from tuiplan.model.requests.actions import Cancel, Resubmit
from tuiplan.model.task import Needs, Setup, Task
from tuiplan.schedulers.nodes import Survey
from tuiplan.schedulers.simulated.runners import SimOutcome
from tuiplan.simulation.job import SimJob
from tuiplan.store.campaigns import submission
from tuiplan.store.graph import dependencies
from tuiplan.store.jobs import jobs


@pytest.mark.parametrize("estimate", [60, 6000 / 2, None])
@pytest.mark.sweep
def test_tasks_finish_whatever_their_estimates(cluster, estimate):
    site = cluster(behaviour=lambda *_: SimOutcome(600))
    site.add(200, estimate)
    assert site.finish() == {"done": 200}
    assert sum(job.node_hours for job in site.jobs()) < 1.35 * 200 / 4 / 6


def test_a_task_that_outlasts_the_longest_job_is_blocked_and_nothing_loops(cluster):
    site = cluster(behaviour=lambda *_: SimOutcome(1e6))
    site.add(1, 60)
    assert site.finish() == {"blocked": 1}
    assert "did not finish in the longest job" in site.task(1).reason
    assert len(site.jobs()) <= 5


def test_a_task_that_is_not_restartable_fails_when_it_is_cut_off(cluster):
    site = cluster(behaviour=lambda *_: SimOutcome(10_000))
    site.add(1, 60, Setup(restartable=False, retries=3))
    assert site.finish() == {"failed": 1}
    assert site.task(1).attempts == 1


def test_a_blocked_task_runs_once_it_is_given_what_fits(cluster):
    site = cluster()
    site.add(1, 7200)
    assert site.finish() == {"blocked": 1}
    site.act(Resubmit, failed=True, changes=Changes(time=60, mem=5000))
    assert site.finish() == {"done": 1}
    assert site.jobs()[0].memory == 5000


@pytest.mark.sweep
def test_an_idle_daemon_asks_once_a_minute(cluster):
    site, polls = cluster(), []
    site.backend.poll = lambda ours=(): polls.append(1) or []
    site.tick(2, times=300)
    assert len(polls) == 10


def test_a_waiting_job_keeps_its_place_until_no_task_needs_it(cluster):
    site = cluster("planning.objective = 'cost'", others=full_for(1500))
    site.add(2, 60)
    site.tick()
    (first,) = site.jobs("pending")
    site.act(Cancel, tasks=[1])
    site.add(1, 60)
    site.tick(times=3)
    assert jobs.get(site.store, first.id).state is JobState.PENDING
    site.act(Cancel, tasks=[2, 3])
    site.tick()
    assert jobs.get(site.store, first.id).state is JobState.CANCELLED
    assert not site.backend.live


def test_work_goes_on_in_narrow_jobs_while_a_wide_one_waits(cluster):
    others = [SimJob("other", START + 5, 2e5, 2e5, 12)]
    site = cluster("planning.objective = 'time'", "exclusive = true", others=others)
    site.ticker.tick(START)
    site.backend.survey = lambda: Survey({"q": Vacancy(4 if site.backend.now < START + 60 else 1)})
    site.backend.advance(START + 6)
    site.add(32)
    assert site.finish() == {"done": 32}
    assert site.backend.now < START + 6000


def test_the_budget_pauses_submission_before_it_is_passed(cluster):
    site = cluster("budget = 3", "max_nodes = 1")
    site.add(200)
    site.finish()
    assert 2 <= sum(job.node_hours for job in site.jobs("completed")) <= 3
    assert "budget" in site.why
    site.home.machine_file.write_text(
        site.home.machine_file.read_text().replace("budget = 3", "budget = 300")
    )
    assert site.finish() == {"done": 200}


@pytest.mark.parametrize(
    ("top", "queue"),
    [("", "standby = 2"), ("classes.one.max_cores = 1", "standby = 'nStandby=1:one:2'")],
)
def test_standby_keeps_so_many_waiting_and_the_rest_planned(cluster, top, queue):
    site = cluster(top, f"max_nodes = 1\n{queue}", others=full_for(1000))
    site.add(200)
    site.tick(times=3)
    assert len(site.jobs("pending")) == 2
    assert "standby" in site.why
    assert site.jobs("planned")


@pytest.mark.sweep
def test_urgent_tasks_go_first_in_the_jobs_that_are_out(cluster):
    site = cluster(queue="max_nodes = 1\nsubmit_limit = 2", others=full_for(1000))
    site.add(200)
    site.tick(times=2)
    site.add(1, priority=1500)
    assert site.finish() == {"done": 201}
    assert site.task(201).started == min(site.task(number).started for number in range(1, 202))


@pytest.mark.sweep
def test_urgent_tasks_of_another_pool_take_the_place_of_a_waiting_job(cluster):
    site = cluster(queue="max_nodes = 1\nsubmit_limit = 2", others=full_for(1000))
    site.add(200)
    site.tick(times=2)
    site.add(1, priority=1500, account="other")
    site.tick(times=3)
    assert site.task(201).state == "queued"
    assert len(site.jobs("cancelled")) == 1
    assert site.finish() == {"done": 201}


def test_labels_choose_among_queues(cluster):
    site = cluster(
        "use_queues = ['q', 'p']", "accepts = 'analysis'\n[queues.p]\naccepts = 'production'"
    )
    for label in ("managed", "user", "other"):
        site.add(1, label=label)
    assert site.finish() == {"done": 2, "blocked": 1}
    assert [jobs.get(site.store, site.task(number).job).queue for number in (1, 2)] == ["p", "q"]


@pytest.mark.parametrize(("count", "paused"), [(19, False), (500, True)])
def test_tasks_that_nearly_all_fail_pause_submission(cluster, count, paused):
    site = cluster(
        queue="max_nodes = 1\nsubmit_limit = 2",
        behaviour=lambda entry, _: SimOutcome(5, int(entry["attempt"] < 3)),
    )
    site.add(count, setup=Setup(retries=1))
    assert ("pending" in site.finish()) == paused
    assert bool(site.why) == paused
    assert len(site.jobs("completed")) <= 4 or not paused
    site.act(Resubmit, failed=True)
    assert not submission.paused(site.store)


def test_jobs_that_keep_ending_with_nothing_done_pause_submission(cluster):
    site = cluster("grace = '10s'")
    site.add(1)
    for _ in range(40):
        site.tick(60)
        for own in list(site.backend.live.values()):
            site.backend.end(own, JobState.CANCELLED)
    assert "4 jobs in a row" in site.why


def test_a_pilot_runs_its_tasks_and_those_of_an_ended_one_are_blocked(cluster):
    site = cluster()
    site.add(1)
    site.tick(30)
    pinned = Setup(pilot=site.jobs()[0].name)
    site.add(1, 5, pinned)
    site.tick(30)
    assert site.finish() == {"done": 2}
    assert len(site.jobs()) == 1
    site.add(1, 5, pinned)
    assert "has ended" in site.task(3).reason


def test_a_failed_parent_blocks_its_descendants_until_it_is_resubmitted(cluster):
    site = cluster(
        behaviour=lambda entry, _: SimOutcome(5, int(entry["task"] == entry["attempt"] == 1))
    )
    site.add(3, group="a")
    site.add(1, name="b1", group="b", after=("a",))
    site.add(2, group="c", after=("b1",))
    assert site.finish() == {"done": 2, "failed": 1, "blocked": 3}
    assert [site.task(number).reason for number in (4, 5)] == [
        "it comes after a, in which a task has failed",
        "it comes after b1, which is blocked",
    ]
    site.act(Resubmit, tasks=[1])
    assert site.finish() == {"done": 6}
    assert site.task(1).ended <= site.task(4).started < site.task(4).ended <= site.task(5).started


def test_cycles_and_unknown_names_are_refused_and_add_nothing(cluster):
    site = cluster()
    site.add(1, group="a")
    site.add(1, group="b", after=("a",))
    with pytest.raises(InputError, match=r"for ever: (a after b after a|b after a after b)"):
        site.add(1, group="a", after=("b",))
    with pytest.raises(InputError, match="no task or group is named 'c'"):
        site.add(1, after=("c",))
    assert site.counts() == {"pending": 2}


def test_checking_a_task_with_many_parents_hashes_each_name_a_few_times(cluster):
    class Counted(str):
        hashed = 0

        def __hash__(self):
            Counted.hashed += 1
            return super().__hash__()

    names = tuple(Counted(f"parent {at}") for at in range(500))
    given = [Task("true", name) for name in names] + [
        Task("true", "child", None, Needs(after=names))
    ]
    dependencies.check_cycles(cluster().store, requests.adding_of(given, "test", START))
    assert Counted.hashed < 20 * len(names)


def test_a_group_after_a_group_is_stored_once(cluster):
    site = cluster()
    site.add(2000, group="a")
    site.add(2000, group="b", after=("a",))
    assert site.store.value("SELECT count(*) FROM waits") == 1


@pytest.mark.sweep
def test_files_grow_with_jobs_and_not_with_tasks(cluster):
    site = cluster()
    site.add(5000, 1)
    assert site.finish() == {"done": 5000}
    files = [path for path in site.home.path.rglob("*") if path.is_file()]
    assert len(files) <= 20 + 20 * sum(job.nodes for job in site.jobs())


def test_a_clock_that_jumps_twice_does_not_make_a_running_job_lost(cluster):
    site = cluster()
    site.add(1)
    site.tick(times=4)
    for jump in (3600, 86400):
        site.ticker.tick(site.backend.now + jump)
    assert site.counts() == {"running": 1}
    assert len(site.jobs(JobState.RUNNING)) == 1


@pytest.mark.parametrize("seconds", [60, None])
def test_a_job_is_cut_to_the_part_of_a_node_that_is_free(cluster, seconds):
    site = cluster(others=full_for(36_000, cores=13))
    site.add(100, seconds)
    assert site.finish() == {"done": 100}
    assert site.backend.now < START + 2500
    assert {job.cores for job in site.jobs() if job.claimed} <= {1, 2, 3}
