"""Asking the scheduler to cancel jobs, or to submit the user's own again."""

from tuiplan.daemon.context import Context
from tuiplan.daemon.steps.withdraw import withdraw
from tuiplan.model.errors import SchedulerError
from tuiplan.model.job import Changes, Job, JobCause
from tuiplan.rules import timing
from tuiplan.schedulers.protocol import Accepted, Rejected
from tuiplan.store import jobs, outbox, settings


def send(context: Context) -> None:
    store = context.store
    if not (messages := outbox.posted(store)):
        return
    store.check_claim()
    known = {job.id: job for job in jobs.among(store, list({each.job for each in messages}))}
    for message in messages:
        if message.again is not None:
            outbox.sent(store, [message])  # first: this one must not go twice
            _submit_again(context, known[message.job], message.again)
    to_cancel = {each.job: known[each.job] for each in messages if each.again is None}
    if to_cancel and context.since(settings.CANCEL_FAILED.read(store)) >= timing.CANCEL_AGAIN:
        _cancel(context, list(to_cancel.values()))


def _cancel(context: Context, unwanted: list[Job]) -> None:
    store = context.store
    for job in unwanted:
        if job.open:
            with context.apart(job):
                withdraw(context, job, JobCause.CANCELLED)
    try:
        context.scheduler.cancel([job.ref for job in unwanted if job.live])
    except SchedulerError as error:
        settings.CANCEL_FAILED.write(store, context.now)
        context.event(f"Jobs could not be cancelled, and will be tried again: {error}", "warning")
    else:
        ids = {job.id for job in unwanted}
        outbox.sent(store, [m for m in outbox.posted(store) if m.job in ids and m.again is None])


def _submit_again(context: Context, job: Job, wanted: Changes) -> None:
    reply = context.scheduler.resubmit(job.ref, wanted)
    what = f"Job {job.scheduler_id} ({job.name})"
    if isinstance(reply, Accepted):
        context.event(f"{what} was submitted again, as {reply.scheduler_id}")
    elif isinstance(reply, Rejected):
        context.event(f"{what} was not submitted again: {reply.reason}", "error")
    else:
        context.event(f"{what} may or may not have been submitted again: {reply.reason}", "error")
