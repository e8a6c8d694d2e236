"""The job ids that tasks have in place of their shared job's.

Slurm's own ids end at 67,108,863, so `scancel` of one of these can harm no job. Batch scripts get
theirs from `OF_SCRIPTS` when they are added. Any other task's is worked out from its number, so
nothing needs to be stored. Such a task keeps its id while it goes on from where it was, and gets
a new one when it starts afresh, as a job would.
"""

import zlib

OF_SCRIPTS = range(100_000_000, 1_000_000_000)
OF_TASKS = range(1_000_000_000, 2_000_000_000)  # all fit into a signed 32-bit integer
_TASKS = 10_000_000  # that have different ids, in each of a hundred runs


def seed_of(home_id: str) -> int:
    """Return where a home's ids begin, so that two homes do not name their files alike."""
    return zlib.crc32(home_id.encode())


def of_task(seed: int, task: int, first_attempt: int) -> int:
    return OF_TASKS[(seed + task + first_attempt * _TASKS) % len(OF_TASKS)]


def task_of(seed: int, job_id: int, newest_task: int) -> int:
    """Return the newest task that may have this id. If none may, the result is below 1."""
    return newest_task - (newest_task - (job_id - seed)) % _TASKS


def as_name(job_id: int) -> str:
    """Return the one name by which a task is waited for, whichever of its ids is given."""
    return str(OF_TASKS[job_id % _TASKS])


def is_name_of_a_task(name: str) -> bool:
    return len(name) == 10 and name.isdecimal() and as_name(int(name)) == name


FIRST_AND_LAST_NAME = as_name(0), as_name(-1)
