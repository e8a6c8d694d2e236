"""Telling the runners of `run --here` to leave, once their pool has nothing more for them."""

from tuiplan.daemon.context import Context
from tuiplan.daemon.steps.jobs.submit import has_work_for
from tuiplan.model.job import Job, Phase
from tuiplan.protocol import jobdir
from tuiplan.rules import timing
from tuiplan.store.jobs import jobs
from tuiplan.store.pools import bundled_tasks, bundles, pilots


def dismiss(context: Context) -> None:
    for job in jobs.out(context.store, Phase.STARTED):
        if job.attached and _has_had_all(context, job):
            with context.apart(job):
                jobdir.tell_to_leave(str(context.home.job(job.name)))


def _has_had_all(context: Context, job: Job) -> bool:
    store = context.store
    if not job.fed:
        return context.since(job.claimed) > timing.OVERDUE
    if not jobs.takes_new_bundles(store, job.id):
        has_more = job.pool in bundles.outdated_pools(store)
        return not has_more and not bundled_tasks.holds_live_tasks(store, job.id)
    return not (pilots.has_work_in_hand(store, job.pool or job.name) or has_work_for(context, job))
