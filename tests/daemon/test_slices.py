"""Tasks longer than any job, and estimates that must not be cut, on the simulated cluster."""

import pytest

from tuiplan.model.task import Setup, TaskCause
from tuiplan.rules import attempts
from tuiplan.schedulers.simulated.runners import SimOutcome

HOUR = 3600


@pytest.mark.parametrize("estimate", [10 * HOUR, HOUR / 2, None])
@pytest.mark.sweep
def test_a_task_of_ten_hours_finishes_in_jobs_of_one_whatever_its_estimate(cluster, estimate):
    site = cluster(behaviour=lambda *_: SimOutcome(10 * HOUR))
    site.add(4, estimate, Setup(restartable=False), checkpoint=60)
    assert site.finish() == {"done": 4}
    assert 11 <= site.task(1).attempts <= 13


@pytest.mark.sweep
def test_a_task_that_never_gets_on_is_blocked_at_max_slices(cluster):
    site = cluster(behaviour=lambda *_: SimOutcome(1e9))
    site.add(1, None, Setup(max_slices=21), checkpoint=60)
    assert site.finish() == {"blocked": 1}
    assert site.task(1).attempts == 21
    assert "21 slices" in site.task(1).reason


def test_a_task_that_needs_longer_to_save_than_a_job_lasts_is_blocked_untried(cluster):
    site = cluster()
    site.add(1, checkpoint=2 * HOUR)
    assert site.finish() == {"blocked": 1}
    assert site.jobs() == []
    assert "checkpoint of 2h" in site.task(1).reason


@pytest.mark.parametrize(
    ("slices", "restartable", "cause"),
    [
        ("unsaved unsaved sliced unsaved unsaved", True, TaskCause.SLICED),
        ("sliced unsaved unsaved unsaved", True, TaskCause.NEVER_SAVES),
        ("unsaved", False, TaskCause.NOT_RESTARTABLE),
    ],
)
def test_a_task_that_ignores_its_warning_has_three_slices_in_a_row(slices, restartable, cause):
    ended = attempts.Ended("unsaved", "", 0, False, restartable, 0, tuple(slices.split()), 100)
    assert attempts.judge(ended).cause is cause


@pytest.mark.parametrize(
    ("seconds", "restartable", "by_another"),
    [(600, True, True), (3000, True, False), (600, False, False), (None, False, True)],
)
def test_what_unlike_tasks_taught_cuts_no_task_off(cluster, seconds, restartable, by_another):
    takes = (seconds or 600) - 10
    site = cluster(behaviour=lambda entry, _: SimOutcome(1 if entry["task"] <= 12 else takes))
    site.add(12, 600)
    site.finish()
    site.add(1, seconds, Setup(restartable=restartable), adder=int(by_another))
    assert site.finish() == {"done": 13}
    assert site.task(13).attempts == 1


def test_like_tasks_still_shorten_an_estimate(cluster):
    site = cluster("planning.margin = 0.1", behaviour=lambda *_: SimOutcome(100))
    for _ in range(2):
        site.add(12, 3000)
        site.finish()
    first, last = min(site.jobs(), key=lambda job: job.id), max(site.jobs(), key=lambda job: job.id)
    assert last.walltime < first.walltime / 3
