"""Giving back the nodes whose runners have left, so that a straggler holds only its own."""

from tuiplan.daemon.context import Context
from tuiplan.model.errors import SchedulerError
from tuiplan.model.job import Job, Phase
from tuiplan.model.notes import BackOff
from tuiplan.model.text import plural
from tuiplan.rules import timing
from tuiplan.store.attempts import attempts
from tuiplan.store.db import settings
from tuiplan.store.jobs import jobs


def shrink(context: Context) -> None:
    store = context.store
    if not context.machine.traits.gives_nodes_back or settings.POLLS.read(store).failures:
        return
    wide = [job for job in jobs.out(store, Phase.STARTED) if job.shares > 1 and not job.attached]
    known = settings.SHRINKS.read(store)
    tried = {job.name: known[job.name] for job in wide if job.name in known}
    for job in wide:
        last = tried.get(job.name)
        is_due = last is None or context.since(last.at) >= last.after
        if is_due and job.live and job.scheduler_id and (keep := _hosts_to_keep(context, job)):
            tried[job.name] = _give_back(context, job, keep, last)
    if tried != known:
        settings.SHRINKS.write(store, tried)


def _hosts_to_keep(context: Context, job: Job) -> list[str]:
    """Return the busy hosts and the script's, or none if there is nothing more to give back."""
    kept = [
        runner.host
        for runner in attempts.runners(context.store, job)
        if runner.node == 0
        or runner.left_at is None
        or context.since(runner.left_at) < timing.SHRINK_AFTER
    ]
    hosts = [host for host in kept if host]
    # A runner that has not yet named its host could be on any of the others.
    return hosts if len(hosts) == len(kept) < job.shares - job.given_back else []


def _give_back(context: Context, job: Job, keep: list[str], last: BackOff | None) -> BackOff:
    context.store.check_claim()
    try:
        context.scheduler.shrink(job.ref, keep)
    except SchedulerError as error:
        if not (last and last.reason):
            context.event(f"Job {job.id} could not give back its idle nodes: {error}", "warning")
        return timing.backed_off(last, context.machine, context.now, str(error))
    total = job.shares - len(keep)
    freed = total - job.given_back
    at = (job.given_back * (job.given_back_at or 0) + freed * context.now) / total
    jobs.update(context.store, job.id, given_back=total, given_back_at=at)
    context.event(f"Job {job.id} gave back {plural(freed, 'idle node')}")
    return BackOff(context.now, timing.shrink_interval(context.since(job.claimed)), "")
