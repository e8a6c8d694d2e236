"""Any job runs any task: pools, dependencies and retries inside jobs, and provisioning."""

import shutil
from itertools import pairwise

import msgspec
import pytest
from msgspec.structs import replace

from tests.daemon.simulated import START, full_for
from tuiplan.actions import machines
from tuiplan.demo.campaign import add_tasks
from tuiplan.model.requests.actions import Cancel, Pause, Resubmit, Resume
from tuiplan.model.task import Needs, Setup, Task
from tuiplan.schedulers.simulated.runners import SimOutcome
from tuiplan.simulation.job import SimJob
from tuiplan.store.attempts import attempts
from tuiplan.store.db.database import StoreError
from tuiplan.store.queries import tasks
from tuiplan.views.home_view import HomeView
from tuiplan.views.status import status, status_document


def add(site, given):
    add_tasks(site.home, given, "test", site.backend.now)


def chains(count, stages, seconds=None, **setup):
    """Stage k of chain n is named `n-k`, and is in the group `stage k`."""
    return [
        Task(
            f"sleep 5 # {n}-{k}",
            f"{n}-{k}",
            seconds,
            Needs(group=f"stage {k}", after=(f"{n}-{k - 1}",) if k else ()),
            Setup(**setup),
        )
        for k in range(stages)
        for n in range(count)
    ]


def all_tasks(site):
    return tasks.among(site.store, range(1, sum(site.counts().values()) + 1))


def ran(site):
    return [job for job in site.jobs() if job.started is not None]


def test_a_chain_runs_in_one_job_with_no_wait_beside_a_long_task(cluster):
    site = cluster()
    add(site, [*chains(1, 5, 5), Task("sleep 900", None, 900)])
    assert site.finish() == {"done": 6}
    links = all_tasks(site)[:5]
    assert len({task.job for task in links}) == 1
    assert all(child.started == parent.ended for parent, child in pairwise(links))


def test_more_chains_than_cores_take_turns_so_that_none_is_left_to_run_alone(cluster):
    site = cluster()
    add(site, chains(20, 4, 60))
    assert site.finish() == {"done": 80}
    done = all_tasks(site)
    assert max(task.ended for task in done) - min(task.started for task in done) < 7 * 60


def test_a_job_whose_cores_are_all_busy_is_balanced_however_wide_its_tasks(cluster):
    site = cluster(queue="max_nodes = 1\nsubmit_limit = 1")
    site.add(2, 300, threads=4)
    site.add(8, 300)
    assert site.finish() == {"done": 10}
    (job,) = ran(site)
    assert job.actual_imbalance == pytest.approx(1)
    assert HomeView(site.home, site.store).workers(job).imbalance == pytest.approx(1)


def test_after_one_tick_chains_retries_and_a_merge_finish_with_no_daemon(cluster):
    site = cluster(
        behaviour=lambda entry, _: SimOutcome(5, int(entry["attempt"] == entry["task"] % 9))
    )
    merge = Task("merge", None, None, Needs(group="merge", threads=3, after=("stage 2",)))
    add(site, [*chains(40, 3, retries=1), merge])
    site.tick(0)
    site.backend.advance(START + 600)
    assert not site.backend.live
    site.tick(0)
    assert site.counts() == {"done": 121}
    *parents, last = all_tasks(site)
    assert 0 <= last.started - max(task.ended for task in parents) <= 5
    assert {task.attempts for task in parents} == {1, 2}


def test_a_small_trial_goes_wide_with_no_estimates(cluster):
    site = cluster()
    add(site, chains(40, 3))
    site.finish()
    assert sum(job.cores for job in ran(site)) == 16
    assert tasks.last_end(site.store) - START <= 10 + 3 * 15 + 5


@pytest.mark.sweep
def test_tasks_that_are_added_one_by_one_join_a_job_with_idle_cores(cluster):
    site = cluster(queue="exclusive = true", behaviour=lambda entry, _: SimOutcome(entry["time"]))
    site.add(1, 600)
    site.tick(times=3)
    for _ in range(20):
        added = site.backend.now
        site.add(1, 2)
        site.tick(1, times=3)
        assert all_tasks(site)[-1].started - added <= 2
    assert len(site.jobs()) == 1


@pytest.mark.sweep
def test_a_child_that_is_added_later_follows_its_running_parent(cluster):
    site = cluster()
    site.add(1, 600, name="parent")
    site.tick(times=3)
    site.add(1, 5, group="later", after=("parent",))
    site.tick(20, times=28)
    site.tick(1, times=60)
    assert site.counts() == {"done": 2}
    assert len(site.jobs()) == 1


def test_a_child_on_offer_also_waits_for_a_task_that_joins_its_parents_group(cluster):
    site = cluster(behaviour=lambda entry, _: SimOutcome(entry["time"]))
    add(
        site,
        [
            Task("first", None, 100, Needs(group="a")),
            Task("child", None, 5, Needs(group="b", after=("a",))),
        ],
    )
    site.tick(times=3)
    site.add(1, 900, group="a")
    assert site.finish() == {"done": 3}
    assert site.task(2).started >= site.task(3).ended


def test_a_straggler_holds_one_node_and_is_not_cut_off(cluster):
    site = cluster(behaviour=lambda entry, _: SimOutcome(3000 if entry["task"] == 7 else 60))
    site.add(160, 60)
    assert site.finish() == {"done": 160}
    assert site.task(7).attempts == 1
    assert sum(job.node_hours for job in site.jobs()) * 3600 < 3000 + 3 * 900


@pytest.mark.sweep
def test_tasks_that_wait_behind_stragglers_move_to_another_runner(cluster):
    slow = set()

    def behaviour(entry, host):
        if host == "node001" and len(slow) < 4:
            slow.add(entry["task"])
        return SimOutcome(3000 if entry["task"] in slow else 20)

    site = cluster(behaviour=behaviour)
    site.add(400, 20)
    site.tick(8, times=100)
    assert site.counts() == {"done": 396, "running": 4}


@pytest.mark.parametrize("estimate", [pytest.param(3, marks=pytest.mark.sweep), None])
def test_a_gap_before_a_reserved_job_is_used(cluster, estimate):
    others = [SimJob("some", START - 1, 140, 140, 12), SimJob("all", START - 1, 900, 900, 16)]
    site = cluster(others=others)
    add(site, [Task(f"sleep 3 # {n}", None, estimate) for n in range(96)])
    site.tick(1, times=138)
    assert site.counts() == {"done": 96}


@pytest.mark.sweep
def test_a_busy_queue_gets_a_mix_of_shapes_and_none_is_left_behind(cluster):
    site = cluster(queue="submit_limit = 12", others=full_for(2000))
    site.add(2000, 60)
    site.tick()
    assert len({job.walltime for job in site.jobs("pending")}) >= 3
    assert site.finish() == {"done": 2000}
    assert not site.backend.live
    assert sum(job.node_hours for job in site.jobs()) < 1.15 * 2000 / 4 / 60


def test_start_up_is_learnt_unless_the_machine_file_gives_it(cluster):
    def startup_after_a_job(site):
        site.backend.node = replace(site.backend.node, startup=45)
        site.add(1, 60)
        site.finish()
        machine = machines.adjusted(machines.known(site.home), site.store, site.backend.now)
        return machine.queues["q"].nodes[0].startup

    assert startup_after_a_job(cluster()) == 45
    assert startup_after_a_job(cluster(queue="node.startup = '10s'")) == 10


@pytest.mark.sweep
def test_a_pause_lets_jobs_that_are_out_go_on_and_then_leaves_the_rest_pending(cluster):
    site = cluster(queue="max_nodes = 1\nsubmit_limit = 1")
    site.add(200)
    site.tick(times=3)
    site.act(Pause)
    site.tick(600, times=8)
    assert site.counts() == {"done": 20, "pending": 180}
    site.act(Resume)
    assert site.finish() == {"done": 200}


def test_cancelling_a_waiting_job_cancels_the_tasks_that_it_was_for(cluster):
    site = cluster("planning.objective = 'cost'", others=full_for(1500))
    site.add(3, 60)
    site.tick()
    site.act(Cancel, jobs=[site.jobs("pending")[0].id])
    site.tick()
    assert site.counts() == {"cancelled": 3}
    assert not site.backend.live


def test_an_attempt_that_is_slow_to_stop_is_waited_for(cluster):
    site = cluster()
    site.add(1)
    site.tick(times=3)
    (own,) = site.backend.live.values()
    obey, own.runners[0].obey = own.runners[0].obey, lambda _: None
    site.act(Cancel, tasks=[1])
    site.act(Resubmit, tasks=[1])
    site.tick(times=10)
    assert site.task(1).attempts == 1
    assert "earlier attempts to stop" in site.why
    own.runners[0].obey = obey
    assert site.finish() == {"done": 1}
    first, second = tasks.attempts(site.store, 1)
    assert first.ended <= second.started


def test_a_task_for_a_pilot_runs_once_though_the_store_fails_as_it_is_handed_over(cluster):
    starts = []
    site = cluster(
        queue="exclusive = true",
        behaviour=lambda entry, _: starts.append(entry["task"]) or SimOutcome(600),
    )
    site.add(1)
    site.tick(times=3)
    site.add(1, 5, Setup(pilot=site.jobs()[0].name, restartable=False))
    change_each = site.store.change_each

    def full(sql, rows):
        if "'queued'" in sql.partition("WHERE")[0]:
            raise StoreError("database or disk is full")
        return change_each(sql, rows)

    site.store.change_each = full
    with pytest.raises(StoreError):
        site.tick()
    del site.store.change_each
    site.backend.advance(site.backend.now + 5)
    assert starts == [1]
    assert site.finish() == {"done": 2}
    assert starts == [1, 2]


def test_a_job_whose_directory_has_gone_stops_no_other(cluster):
    site = cluster("grace = '10s'")
    site.add(2)
    site.tick(times=3)
    (job,) = site.jobs()
    shutil.rmtree(site.home.job(job.name))
    site.act(Cancel, tasks=[1])
    site.add(1, account="other")
    assert site.finish() == {"cancelled": 1, "blocked": 1, "done": 1}
    assert any("has gone" in text for *_, text in site.store.events(20))


@pytest.mark.sweep
def test_a_job_that_is_suspended_past_its_walltime_is_not_given_up(cluster):
    site = cluster()
    site.add(1)
    site.tick(times=3)
    (own,) = site.backend.live.values()
    own.report = replace(own.report, suspended=True)
    for seconds in range(0, 3 * 3600, 30):
        site.ticker.tick(site.backend.now + seconds)
    assert site.counts() == {"running": 1}


@pytest.mark.parametrize("failing", [range(0, 640, 16), range(40), range(600, 640)], ids=str)
def test_tasks_that_fail_everywhere_get_their_retries_and_no_node_is_blamed(cluster, failing):
    site = cluster(
        behaviour=lambda entry, _: SimOutcome(
            *((0.1, 1) if entry["task"] - 1 in failing else (20,))
        )
    )
    site.add(640, 20, Setup(retries=1))
    assert site.finish() == {"done": 600, "failed": 40}
    assert {site.task(at + 1).attempts for at in failing} == {2}
    assert not status(site.home, site.store).avoided


@pytest.mark.parametrize("retries", [0, 1])
def test_a_node_that_fails_tasks_which_succeed_elsewhere_is_banned_until_resume(cluster, retries):
    site = cluster(
        behaviour=lambda _, host: SimOutcome(1, 1) if host == "node001" else SimOutcome(600)
    )
    site.add(64, setup=Setup(retries=retries))
    assert site.finish() == {"done": 64}
    assert status_document(status(site.home, site.store))["avoided_hosts"] == ["node001"]
    site.act(Resume)
    assert not status(site.home, site.store).avoided


def test_a_bad_node_does_not_eat_the_pool_while_no_daemon_runs(cluster):
    site = cluster(
        behaviour=lambda _, host: SimOutcome(0.01, 1) if host == "node001" else SimOutcome(10)
    )
    site.add(2000, 10)
    site.tick(0)
    site.backend.advance(START + 3000)
    site.ticker.tick(site.backend.now, submit=False)
    assert sum(task.host == "node001" for task in all_tasks(site)) <= 32 + 4


@pytest.mark.sweep
def test_the_work_of_a_tick_follows_what_has_ended_and_not_what_waits(cluster):
    def steps_for_one_end(count):
        site = cluster(queue="max_nodes = 1\nsubmit_limit = 1")
        add(site, chains(count, 4, 5))
        site.tick(0)
        site.tick(6, times=8)
        steps = []
        site.store._connection.set_progress_handler(lambda: steps.append(1), 100)
        site.tick(5)
        return len(steps)

    assert steps_for_one_end(1000) < 2 * steps_for_one_end(100)


def test_a_drop_that_is_read_late_spares_the_attempt_that_another_runner_has_begun(cluster):
    site = cluster(queue="submit_limit = 1\nexclusive = true")
    site.add(16, 600)
    site.tick(times=3)
    task = site.task(1)
    (job,) = ran(site)
    (node,) = [each.node for each in tasks.attempts(site.store, task.id) if each.job == job.id]
    drop = msgspec.convert({"e": "drop", "t": START, "task": 1, "attempt": 1}, attempts.Line)
    with site.store.transaction():
        attempts.take_in(site.store, job, (node + 1) % job.shares, [drop])
    assert site.task(1).state == "running"
    assert site.task(1).attempts == 1
