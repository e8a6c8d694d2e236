"""A task that runs alone is the only task of its job, which is of its own size."""

from collections import Counter

import pytest

from tests.daemon.simulated import full_for
from tuiplan.actions import machines
from tuiplan.demo.campaign import add_tasks
from tuiplan.model.task import Needs, Setup, Task
from tuiplan.planning import tuning
from tuiplan.planning.notes import notes_on
from tuiplan.planning.planner import plan
from tuiplan.schedulers.simulated.runners import SimOutcome
from tuiplan.store.db.database import Store
from tuiplan.store.export import exports
from tuiplan.store.planning import planner_input

REASON = "it uses a directory that only the site makes"


def tasks_by_job(site):
    ran = {}
    for job, task in site.store.rows("SELECT job, task FROM attempts"):
        ran.setdefault(job, set()).add(task)
    return ran


def company_of(site, task):
    return set().union(*(tasks for tasks in tasks_by_job(site).values() if task in tasks)) - {task}


@pytest.mark.parametrize("seconds", [60, pytest.param(None, marks=pytest.mark.sweep)])
@pytest.mark.parametrize(
    "queue", ["", "exclusive = true", "min_nodes = 2", "submit_limit = 3"], ids=repr
)
def test_no_other_task_enters_its_job_before_or_after(cluster, queue, seconds):
    site = cluster(queue=queue)
    site.add(12, seconds, alone=True)
    site.add(40, seconds)
    assert site.finish() == {"done": 52}
    assert not any(company_of(site, task) for task in range(1, 13))
    assert len(tasks_by_job(site)) < 12 + 20


def test_each_job_has_the_size_of_its_task_and_none_is_spare(cluster):
    site = cluster(others=full_for(5000))
    site.add(3, alone=True, threads=3, mem=500)
    site.add(3, alone=True, mem=100)
    site.add(1, alone=True, ranks=8, mpi=True, mem=800)
    assert site.finish() == {"done": 7}
    sizes = {(job.id, job.cores, job.memory) for job in site.jobs()}
    asked = 3 * [(3, 500)] + 3 * [(1, 100)] + [(8, 800)]
    assert sizes == {(site.task(task).job, *size) for task, size in enumerate(asked, 1)}


def test_its_job_ends_with_it(cluster):
    site = cluster()
    site.add(1, 60, name="first", alone=True)
    site.add(1, 60, after=("first",), alone=True)
    site.finish()
    first = next(job for job in site.jobs() if job.id == site.task(1).job)
    assert first.ended == site.task(1).ended


def test_parents_and_children_wait_for_one_another_and_share_no_job(cluster):
    site = cluster()
    chain = [
        Task("sleep 5", f"t{at}", 5, Needs(alone=alone, after=(f"t{at - 1}",) * bool(at)))
        for at, alone in enumerate([False, True, True, False, False])
    ]
    add_tasks(site.home, chain, "test", site.backend.now)
    assert site.finish() == {"done": 5}
    assert all(site.task(at + 1).started >= site.task(at).ended for at in range(1, 5))
    assert sorted(map(sorted, tasks_by_job(site).values())) == [[1], [2], [3], [4, 5]]


def test_its_retries_run_in_its_job(cluster):
    site = cluster(behaviour=lambda entry, _: SimOutcome(10, int(entry["attempt"] < 3)))
    site.add(2, setup=Setup(retries=2), alone=True)
    assert site.finish() == {"done": 2}
    assert len(site.jobs()) == 2


@pytest.mark.sweep
def test_more_of_them_than_one_plan_takes_get_one_job_each(cluster, monkeypatch):
    monkeypatch.setattr(tuning, "MOST_OWN_JOBS", 7)
    site = cluster()
    site.add(60, 60, alone=True)
    assert site.finish() == {"done": 60}
    assert Counter(job.tasks for job in site.jobs()) == {1: 60}


@pytest.fixture
def handed_back(cluster):
    """A site on which a runner has found that its last task needs a job of its own."""
    site = cluster(queue="submit_limit = 1\nmax_cores = 1")
    site.add(3, 60, tag="together")
    site.tick(times=3)
    (runner,) = [runner for job in site.backend.live.values() for runner in job.runners]
    runner.share.dispatcher.hand_back(3)
    runner.share.dispatcher.records[-1]["alone"] = REASON
    runner.share.report()
    site.tick(1)
    return site


def test_a_task_that_a_runner_hands_back_as_unsafe_gets_its_own_job(handed_back):
    assert handed_back.finish() == {"done": 3}
    assert company_of(handed_back, 3) == set()
    assert handed_back.task(3).attempts == 1


def test_the_plan_gives_the_runners_reason(handed_back):
    ready = planner_input.backlog(handed_back.store, handed_back.backend.now)
    notes = notes_on(plan(ready, machines.known(handed_back.home)))
    assert f"Task 3 runs alone in a job of its own: {REASON}." in notes


def test_an_export_keeps_the_reason(handed_back):
    restored = Store(None)
    exports.restore(restored, b"".join(exports.export(handed_back.store)), "{}", 0)
    assert restored.column("SELECT alone FROM tasks") == [None, None, REASON]
