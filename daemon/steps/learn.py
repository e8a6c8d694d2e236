"""Learning a limit from a job that the scheduler refused."""

from tuiplan.daemon.context import Context
from tuiplan.model.job import Job
from tuiplan.model.notes import LearntLimit
from tuiplan.model.units import format_duration
from tuiplan.rules import refusals
from tuiplan.store import settings, submission


def learn_or_pause(context: Context, job: Job, limit: str | None, reason: str) -> None:
    store, learnt = context.store, settings.LEARNT_LIMITS.read(context.store)
    queue = context.machine.queues.get(job.queue or "")
    guess = refusals.guess(job, queue, limit, learnt, context.now)
    if isinstance(guess, LearntLimit):
        note_limit(context, guess)
    elif guess is refusals.NoGuess.HOPELESS:
        with store.transaction():
            others = tuple(each for each in learnt if each.queue != job.queue)
            settings.LEARNT_LIMITS.write(store, others)  # those guesses did not help
            reason = f"queue {job.queue} refused a job: {reason}. Then `tuiplan resume`"
            submission.pause(store, context.now, reason)


def note_limit(context: Context, new: LearntLimit) -> None:
    store = context.store
    shown = format_duration(new.value) if new.limit == "max_time" else f"{new.value:g}"
    with store.transaction():
        kept = refusals.current(settings.LEARNT_LIMITS.read(store), context.now)
        settings.LEARNT_LIMITS.write(store, (*kept, new))
        submission.ask_for_plan(store)
        context.event(
            f"Queue {new.queue} refused a job, so its {new.limit} is taken to be {shown}", "warning"
        )
