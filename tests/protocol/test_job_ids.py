"""A task's job id leads back to that task."""

import pytest

from tuiplan.protocol import job_ids

SEED = job_ids.seed_of("a home")


@pytest.mark.parametrize("task", [1, 9_999_999, 10_000_000, 10_000_001, 345_678_901])
@pytest.mark.parametrize("later_tasks", [0, 9_999_999])
def test_in_a_home_of_any_size(task, later_tasks):
    job_id = job_ids.of_task(SEED, task, first_attempt=3)
    assert job_ids.task_of(SEED, job_id, newest_task=task + later_tasks) == task


def test_the_id_of_a_task_that_is_still_to_come_is_nobodys():
    assert job_ids.task_of(SEED, job_ids.of_task(SEED, 6, 1), newest_task=5) < 1
