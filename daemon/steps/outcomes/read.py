"""Reading what our jobs have written: their claims, and their runners' journals."""

from tuiplan.daemon.context import Context
from tuiplan.daemon.steps.jobs.withdraw import record_withdrawal
from tuiplan.home import journals
from tuiplan.model.job import Job, JobCause, JobState
from tuiplan.store.jobs import jobs

_WAITING_LOOKED_AT = 50  # in one tick; each look is a call to the file system


def read_journals(context: Context, turn: int) -> None:
    """Read what each job has written. Waiting jobs take turns, by the tick's number."""
    out = jobs.out(context.store)
    waiting = [job.id for job in out if job.state is JobState.PENDING and job.gone is None]
    turns = 1 + len(waiting) // _WAITING_LOOKED_AT
    skipped = set(waiting) - set(waiting[turn % turns :: turns])
    for job in out:
        if job.id not in skipped:
            with context.apart(job):
                _read(context, job)


def _read(context: Context, job: Job) -> None:
    claim = journals.catch_up(context.store, context.home, job)
    if claim and claim["by"] == "daemon":  # we took it, and were stopped before we recorded that
        record_withdrawal(context, job, JobCause.FOUND_WITHDRAWN)
