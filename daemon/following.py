"""Following our own jobs through their directories, and settling those that have ended."""

from tuiplan.daemon import restraint
from tuiplan.daemon.context import Context
from tuiplan.model.job import ENDED, Job, JobState
from tuiplan.model.text import plural
from tuiplan.protocol import jobdir
from tuiplan.store import changes, jobs, journals, work

_WAITING_LOOKED_AT = 50  # in one tick; each look is a call to the file system
_FIRST_LOOKS = (3, 15)  # seconds after submission, to see one that dies on arrival
_OVERDUE = 600
_SILENCE = 180  # runners write at least each minute
_LOOK_COUNTS = 30  # towards that silence at most, however far the clock has moved since the last


def read_journals(context: Context, turn: int) -> int:
    """Returns the number of records. Waiting jobs are looked at in turns."""
    store, records = context.store, 0
    ours = [job for job in jobs.watched(store) if job.open]
    waiting = [job.id for job in ours if job.state is JobState.PENDING and job.gone is None]
    turns = 1 + len(waiting) // _WAITING_LOOKED_AT
    skipped = set(waiting) - set(waiting[turn % turns :: turns])
    for job in ours:
        if job.id not in skipped and (job.claimed or _look_for_claim(context, job)):
            records += journals.read(store, context.home, job)
    return records


def _look_for_claim(context: Context, job: Job) -> bool:
    claim = jobdir.read_claim(str(context.home.job(job.name)))
    if claim and claim["by"] == "job":
        fields: dict[str, object] = {"claimed": claim["at"], "started": job.started or claim["at"]}
        if job.state not in ENDED:
            fields |= {"state": JobState.RUNNING, "reason": None}
        if not job.scheduler_id and "scheduler_id" in claim:
            fields["scheduler_id"] = claim["scheduler_id"]
        jobs.update(context.store, job.id, **fields)  # type: ignore[arg-type]
        return True
    if claim:  # we took it, and were stopped before we could record that
        _record_withdrawal(context, job, "it was withdrawn")
    return False


def take_claim(context: Context, job: Job) -> bool:
    """If this wins, the job can never run a task."""
    directory = context.home.job(job.name)
    context.store.check_claim()
    directory.mkdir(mode=0o700, exist_ok=True)
    if jobdir.take_claim(str(directory), {"by": "daemon", "at": context.now}):
        return True
    claim = jobdir.read_claim(str(directory))
    return claim is not None and claim["by"] == "daemon"


def withdraw(context: Context, job: Job, reason: str) -> bool:
    """Give up a job that has not started, and free its tasks. False if it has started."""
    if job.claimed or not take_claim(context, job):
        return False
    _record_withdrawal(context, job, reason)
    return True


def _record_withdrawal(context: Context, job: Job, reason: str) -> None:
    store = context.store
    with store.transaction():
        state = job.state if job.state in ENDED else JobState.CANCELLED
        jobs.update(
            store,
            job.id,
            withdrawn=True,
            state=state,
            reason=reason,
            ended=job.ended or context.now,
        )
        journals.close(store, job)
        if job.live:
            changes.post_for_scheduler(store, job.id)
        context.event(f"Job {job.id} was given up: {reason}")


def settle(context: Context) -> None:
    for job in jobs.watched(context.store):
        if job.open and job.claimed:
            _settle_started(context, job)
        elif job.open:
            _settle_unstarted(context, job)
        elif job.managed and not job.live and job.state not in ENDED:
            _name_the_end(context, job)


def _settle_unstarted(context: Context, job: Job) -> None:
    directory = context.home.job(job.name)
    if job.attached:
        if context.since(job.submitted) > _OVERDUE:
            withdraw(context, job, "its runner never started")
    elif job.state is JobState.UNKNOWN and not (directory / jobdir.MANIFEST).exists():
        if withdraw(context, job, "tuiplan was stopped before it could submit it"):
            jobs.update(context.store, job.id, live=False)
    elif not job.live and (
        job.state in ENDED or context.since(job.gone) >= context.machine.grace or job.seen is None
    ):
        said = _last_words(context, job)
        if not job.scheduler_id:
            reason = f"its submission failed: {job.reason}"
        elif job.state is JobState.CANCELLED:
            reason = job.reason or "it was cancelled before it started"
        else:
            reason = "; ".join(
                filter(None, ("it ended without starting its runner", job.reason, said))
            )
        if withdraw(context, job, reason):
            ran = (
                job.state in (JobState.FAILED, JobState.COMPLETED, JobState.TIMEOUT)
                and "node failed" not in reason
            )
            restraint.note_fruitless(
                context, job, reason, on_arrival=ran or bool(said and job.state not in ENDED)
            )


def _last_words(context: Context, job: Job) -> str | None:
    try:
        with (context.home.job(job.name) / jobdir.OUTPUT).open("rb") as file:
            file.seek(max(0, file.seek(0, 2) - 400))
            said = " ".join(file.read().decode(errors="replace").split())
    except OSError:
        return None
    return f"it said: {said}" if said else None


def _settle_started(context: Context, job: Job) -> None:
    store = context.store
    _, heard, all_left = journals.runners(store, job)
    ended = not job.live and not job.attached and context.since(job.gone) >= context.machine.grace
    if not (all_left or ended or _stays_silent(context, job, heard)):
        return
    with store.transaction():
        journals.read(store, context.home, job, last=True)
        _, heard, all_left = journals.runners(store, job)
        reason = job.reason or {
            JobState.TIMEOUT: "the job's time was up",
            JobState.CANCELLED: "the job was cancelled",
        }.get(job.state, "its runner was lost")
        booked = None
        if job.out_of_memory:  # any of them may be to blame
            entries = jobdir.read_entries(str(context.home.job(job.name)))
            booked = {entry["task"]: entry.get("booking", {}).get("mem", 0) for entry in entries}
        journals.interrupt(store, job, reason, booked=booked)
        unfinished = work.has_live_tasks(store, job.id)
        journals.close(store, job)
        if job.state not in ENDED:
            state = JobState.COMPLETED if all_left else JobState.LOST
            jobs.update(store, job.id, state=state, ended=max(heard or 0, job.started or 0))
        if journals.was_fruitful(store, job.id):
            store.set("fruitless", None)
        elif unfinished or store.get("returned"):
            restraint.note_fruitless(
                context, job, "; ".join(filter(None, (reason, _last_words(context, job))))
            )
        if not all_left:
            context.event(
                f"Job {job.id} ended with {plural(journals.shares(job), 'runner')} "
                f"not all heard from: {reason}",
                "warning",
            )


def _stays_silent(context: Context, job: Job, heard: float | None) -> bool:
    """Long past its deadline, and watched for a while since: it may be our clock that jumped."""
    assert job.claimed
    late = job.walltime is not None and context.now > job.claimed + job.walltime + _OVERDUE
    if not late and not (job.attached and context.now > (heard or job.claimed) + _OVERDUE):
        return False
    noticed = context.store.get("overdue", {})
    last_heard, looked, watched = noticed.get(job.name, (heard, context.now, 0))
    watched = watched + min(context.since(looked), _LOOK_COUNTS) if last_heard == heard else 0
    kept = {name: entry for name, entry in noticed.items() if context.since(entry[1]) < 86400}
    context.store.set("overdue", kept | {job.name: [heard, context.now, watched]}, notable=False)
    return watched >= max(context.machine.grace, _SILENCE)


def _name_the_end(context: Context, job: Job) -> None:
    """A poll showed it running after it was settled, and now it has gone with no record."""
    _, heard, all_left = journals.runners(context.store, job)
    state = (
        JobState.CANCELLED if job.withdrawn else JobState.COMPLETED if all_left else JobState.LOST
    )
    jobs.update(context.store, job.id, state=state, ended=job.ended or heard or job.gone)


def has_news_due(context: Context, polled: float | None) -> bool:
    """Whether a poll would tell of a job that we are done with, or have just submitted."""
    for job in jobs.watched(context.store):
        if job.managed and job.live and not job.open and context.since(job.ended) < 30:
            return True
        looks = [(job.submitted or 0) + delay for delay in _FIRST_LOOKS]
        if job.open and not job.claimed and any((polled or 0) < at <= context.now for at in looks):
            return True
    return False
