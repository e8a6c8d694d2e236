"""Jobs that ended early under their tasks, for no reason that the scheduler owns up to."""

from collections.abc import Sequence

from tuiplan.model.plan import Apart
from tuiplan.rules.deaths import Death
from tuiplan.store.campaigns import submission
from tuiplan.store.db.database import Store

# The attempts that such a death has ended, since their tasks were last resubmitted. A job's record
# may come long after its end, so it is looked at anew each time.
_VICTIMS = """
    attempts a CROSS JOIN tasks t ON t.id = a.task CROSS JOIN jobs j ON j.id = a.job
    WHERE a.job_died AND a.number > t.floor
      AND NOT j.node_failed AND j.state != 'timeout' AND NOT j.preempted
"""


def under(store: Store, task: int) -> list[Death]:
    """Return the deaths that have cut a task off, oldest first."""
    query = f"""
        SELECT j.id, j.shape LIKE '%"alone":true%', j.out_of_memory
        FROM {_VICTIMS} AND a.task = ? ORDER BY a.number
    """
    return store.made(Death, query, task)


def victims(store: Store, job: int) -> list[int]:
    """Return the tasks that a job's death has cut off."""
    return store.column(f"SELECT a.task FROM {_VICTIMS} AND a.job = ? ORDER BY a.task", job)


def any_kept_apart(store: Store, tasks: Sequence[int]) -> bool:
    query = "SELECT 1 FROM tasks WHERE id IN ({}) AND coalesce(alone, cohort) IS NOT NULL LIMIT 1"
    return bool(store.rows_among(query, tasks))


def keep_apart(store: Store, apart: dict[int, Apart]) -> None:
    store.change_each(
        "UPDATE tasks SET alone = coalesce(alone, ?), cohort = ? WHERE id = ?",
        ((*how, task) for task, how in apart.items()),
    )
    submission.ask_for_plan(store)  # some may be on offer together again
