"""Telling the runners of `run --here` to leave, once their pool has nothing more for them."""

from tuiplan.daemon.context import Context
from tuiplan.model.job import Job, Phase
from tuiplan.planning.fit.job_space import Space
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
    if pilots.has_work_in_hand(store, job.pool or job.name):
        return False
    space = Space.of(job, context.machine, context.now)
    return not any(
        not bundle.gated and space.takes(bundle.bookings, bundle.longest)
        for bundle in bundles.on_offer(store, job.pool)
    )
