"""What the daemon makes of ends that an exit status does not decide."""

import json

import pytest

from tests.daemon.simulated import START
from tuiplan.model.job import JobState
from tuiplan.model.task import Setup
from tuiplan.protocol import reserve
from tuiplan.store.queries import tasks

REQUEUED = {"outcome": "sliced", "reason": "it asked to be requeued"}


def runners(site):
    return [runner for job in site.backend.live.values() for runner in job.runners]


def end_attempts(site, facts, count, after):
    """Let so many attempts end in this way, each once it has run for about so many seconds."""
    while count:
        assert site.backend.now < START + 86400
        site.tick(90)
        for runner in runners(site):
            for running in list(runner.running.values()):
                if site.backend.now - running.began >= after:
                    runner._end(running, site.backend.now, dict(facts))
                    count -= 1
    site.tick()


@pytest.mark.sweep
def test_a_task_that_requeues_itself_may_take_longer_in_all_than_any_job(cluster):
    site = cluster()
    site.add(1, 3000, Setup(restartable=False))
    end_attempts(site, REQUEUED, 3, after=2500)
    assert site.finish() == {"done": 1}


@pytest.mark.sweep
def test_requeues_do_not_lengthen_the_estimates_of_other_tasks(cluster):
    site = cluster()
    for _ in range(6):
        site.add(1, 3000)
        end_attempts(site, REQUEUED, 1, after=2900)
        site.finish()
    assert site.counts() == {"done": 6}


def test_a_task_that_requeues_itself_for_ever_is_blocked(cluster):
    site = cluster()
    site.add(1, 600, Setup(max_slices=3))
    end_attempts(site, REQUEUED, 3, after=0)
    assert site.finish() == {"blocked": 1}
    assert (
        site.task(1).reason
        == "it has asked to be requeued 3 times, the most that `max_slices` allows"
    )


@pytest.mark.parametrize(
    ("unwritten", "outcomes"), [(False, ["done"]), (True, ["interrupted", "done"])]
)
def test_a_success_that_survives_only_in_the_reserve_needs_its_output(cluster, unwritten, outcomes):
    site = cluster()
    site.add(1)
    site.tick(times=4)
    (job,) = site.backend.live.values()
    end = {"e": "end", "t": site.backend.now, "task": 1, "attempt": 1, "outcome": "done"}
    with open(reserve.path_of(str(job.request.directory), 0), "w") as file:  # noqa: PTH123
        print(json.dumps(end | {"unwritten": unwritten}), file=file)
    site.backend.end(job, JobState.FAILED)
    site.finish()
    assert [attempt.outcome for attempt in tasks.attempts(site.store, 1)] == outcomes


def booked_next(site):
    site.tick(90)
    (runner,) = runners(site)
    (running,) = runner.running.values()
    return running.start.entry["booking"]["mem"]


def test_a_task_that_was_seen_far_over_its_booking_gets_enough_in_one_step(cluster):
    site = cluster()
    site.add(1, mem=100)
    end_attempts(site, {"outcome": "memory", "mem": 100, "rss": 408}, 1, after=0)
    assert booked_next(site) == 816


def test_each_retry_of_a_task_that_was_refused_memory_has_more(cluster):
    site = cluster()
    site.add(1, setup=Setup(retries=2), mem=100)
    for booked in (100, 200):
        end_attempts(site, {"outcome": "failed", "exit_code": 1, "mem": booked}, 1, after=0)
        assert booked_next(site) == 2 * booked
    end_attempts(site, {"outcome": "failed", "exit_code": 1, "mem": 400}, 1, after=0)
    assert site.finish() == {"failed": 1}


def test_a_task_that_says_it_lacks_memory_keeps_its_retries_where_there_is_no_more(cluster):
    site = cluster()
    site.add(1, setup=Setup(retries=1), mem=8192)
    end_attempts(site, {"outcome": "failed", "exit_code": 1, "mem": 8192}, 1, after=0)
    assert site.finish() == {"done": 1}
