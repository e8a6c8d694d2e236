"""Why a job waits, or ended as it did."""

from collections import Counter
from collections.abc import Sequence

from tuiplan.model.job import Changes, Job, JobCause, JobState, Phase
from tuiplan.model.requests.selection import Selection
from tuiplan.model.site.limits import UNLIMITED, Scope
from tuiplan.model.text import plural, sentence, tally
from tuiplan.model.units import format_duration, local_time
from tuiplan.rules import admission, asking, limits
from tuiplan.store.jobs import jobs
from tuiplan.store.queries import root_causes
from tuiplan.views.why import holdups, last_words, symptoms
from tuiplan.views.why.answer import Answer, Fix, Remedy, Sources
from tuiplan.views.why.holdups import WAIT, job_name
from tuiplan.views.why.symptoms import Symptoms

_WAITS_SHOWN = 10
_ELSEWHERE = Remedy(
    "Nothing needs mending: other jobs run whatever is left. To see how far the work is:",
    "tuiplan status",
)
_TRY_A_JOB = Remedy("A small test job shows what goes wrong on the nodes.", "tuiplan doctor --job")
_ENDED_WELL = Remedy("Nothing needs mending. To see what it cost:", "tuiplan report --by job")

# What each last step of a job of ours means, and what to do if nothing more is known.
STEPS: dict[JobCause, tuple[str, Remedy]] = {
    JobCause.SUBMITTING: (
        "may or may not have been submitted, and its name is looked for in the queue",
        WAIT,
    ),
    JobCause.REJECTED: ("was refused by the scheduler, and is planned again", WAIT),
    JobCause.ACCEPTED: ("waits in the queue", WAIT),
    JobCause.CLAIMED: ("is running", WAIT),
    JobCause.NEEDLESS: ("was withdrawn before it started, as no work was left for it", _ELSEWHERE),
    JobCause.CANCELLED: (
        "was cancelled by you before it started",
        Remedy("The tasks that it was planned for were cancelled with it.", "tuiplan why"),
    ),
    JobCause.MADE_WAY: ("gave its place in the queue to urgent tasks", _ELSEWHERE),
    JobCause.BRAKED: (
        "was withdrawn, as nearly all tasks were failing",
        Remedy("See what they fail with.", "tuiplan why --state failed"),
    ),
    JobCause.STUCK: (
        "was withdrawn, as the scheduler would never have started it",
        Remedy("Read the queue's limits again.", "tuiplan queues --refresh"),
    ),
    JobCause.NEVER_SUBMITTED: ("was never submitted, as tuiplan was stopped just then", _ELSEWHERE),
    JobCause.NEVER_STARTED: ("left the queue without starting any task", _TRY_A_JOB),
    JobCause.FOUND_WITHDRAWN: ("had been withdrawn by an earlier process of tuiplan's", _ELSEWHERE),
    JobCause.RUNNERS_LEFT: ("ended in good order, once it had no more to start", _ENDED_WELL),
    JobCause.LEFT_THE_QUEUE: ("ended before its runners had left", _ELSEWHERE),
    JobCause.FELL_SILENT: ("was given up, as it was silent long past its time limit", _TRY_A_JOB),
}
_WITH_A_REASON = (
    JobCause.SUBMITTING,
    JobCause.STUCK,
    JobCause.NEVER_STARTED,
    JobCause.LEFT_THE_QUEUE,
)


def why_job(scene: Sources, job: Job) -> Answer:
    found = explained(scene, job)
    found = holdups.with_staleness(scene, found) if job.live or job.open else found
    return found._replace(state=job.state, job=found.job or job.id)


def why_array(scene: Sources, elements: Sequence[Job]) -> Answer:
    """An element that did not succeed stands for it, and the remedy is for all of those."""
    counts = Counter[str]()
    for job in elements:
        counts[job.state] += job.elements
    first = min(elements, key=lambda job: (job.state is JobState.COMPLETED, job.live))
    found = why_job(scene, first).after(f"Array {first.array} has {tally(counts)}.")
    if not (deed := found.remedy.deed) or deed.verb != "resubmit":
        return found
    fix = Fix(f"{found.remedy.advice} This takes every element that did not succeed:", deed.changes)
    everyone = Selection(jobs=[job.id for job in elements])
    return found._replace(remedy=fix.applied(everyone, ["--job", f"{first.array}_*"]))


def explained(scene: Sources, job: Job) -> Answer:
    if job.state is JobState.PENDING and job.live and not job.withdrawn:
        return _in_the_queue(scene, job)
    return _ours(scene, job) if job.managed else _ordinary(scene, job)


def _in_the_queue(scene: Sources, job: Job) -> Answer:
    opening = sentence(
        f"{job_name(job)} has waited in queue {job.queue} for {scene.age(job.submitted)}"
    )
    if job.own_wait and job.reason and (held := _own_wait(scene, job)):
        return held.after(opening)
    chain = [opening, f"The scheduler says that {job.reason}." if job.reason else ""]
    waits = [
        w.seconds for w in jobs.waits(scene.store, scene.now) if w.started and w.queue == job.queue
    ]
    if job.expected_start and job.expected_start > scene.now:
        chain.append(f"It expects to start it at {local_time(job.expected_start)[5:]}.")
    elif latest := waits[:_WAITS_SHOWN]:
        least, most = (format_duration(round(each)) for each in (min(latest), max(latest)))
        span = most if least == most else f"from {least} to {most}"
        chain.append(f"Your last {plural(len(latest), 'job')} there waited {span}.")
    remedy = (
        WAIT if job.managed else Remedy("It is up to the scheduler. To follow it:", "tuiplan jobs")
    )
    return Answer(job.state, list(filter(None, chain)), remedy, job=job.id)


def _own_wait(scene: Sources, job: Job) -> Answer | None:
    """It waits for a limit, and not for nodes."""
    if full := admission.why_not_started(job, scene.live, scene.machine, scene.now):
        return holdups.limit(scene, full)
    queue = scene.machine.queues.get(job.queue or "")
    applying = (
        limits.applying(scene.machine, asking.narrowed(scene.machine, queue, job.account))
        if queue
        else []
    )
    shared = [
        str(each)
        for each in applying
        if each.scope in (Scope.ACCOUNT, Scope.QUEUE) and not each.queued and each.value < UNLIMITED
    ]
    if not job.managed or not shared:  # an ordinary job may also wait for a time or another job
        return None
    chain = [
        f"The scheduler says that {job.reason}.",
        f"Your own jobs do not fill any limit, so other people's hold what you share with them: "
        f"{'; '.join(shared)}.",
    ]
    return Answer(job.state, chain, WAIT)


def _ours(scene: Sources, job: Job) -> Answer:
    cause = root_causes.job_cause(scene.store, job.id)
    if job.phase is Phase.PLANNED:
        what = (
            STEPS[cause][0] if cause else f"is planned for about {plural(job.tasks or 0, 'task')}"
        )
        return holdups.unsubmitted(scene, job).after(sentence(f"{job_name(job)} {what}"))
    assert cause, "only a planned job has taken no step"
    what, remedy = STEPS[cause]
    reason = f": {job.reason}" if job.reason and cause in _WITH_A_REASON else ""
    answer = Answer(job.state, [sentence(f"{job_name(job)} {what}{reason}")], remedy)
    if job.started:
        answer.chain.append(_its_run(scene, job))
    if job.state not in (JobState.COMPLETED, JobState.RUNNING):
        answer = answer._replace(said=last_words.of_job(scene, job))
    if held := root_causes.holdings(scene.store, job.id):
        answer.chain.append(f"Of the tasks that it took last: {tally(held)}.")
    if held.get("failed"):
        advice = "Some of its tasks have failed. To see why:"
        answer = answer._replace(remedy=Remedy(advice, "tuiplan why --state failed"))
    return answer


def _its_run(scene: Sources, job: Job) -> str:
    assert job.started
    took = format_duration(round(max(0, (job.ended or scene.now) - job.started)))
    limit = f" of the {format_duration(job.walltime)} that it asked for" if job.walltime else ""
    hosts = f", on {job.hosts[:80]}" if job.hosts else ""
    return f"It {'ran' if job.ended else 'has run'} for {took}{limit}{hosts}."


def _ordinary(scene: Sources, job: Job) -> Answer:
    what = {
        JobState.RUNNING: "is running",
        JobState.COMPLETED: "ended well",
        JobState.TIMEOUT: "was stopped at its time limit",
        JobState.CANCELLED: "was cancelled",
        JobState.FAILED: "failed",
    }.get(job.state, "is in no known state")
    meant = symptoms.meaning(job.exit_code)
    code = f"exit code {job.exit_code}" + f" ({meant})" * bool(meant) if job.exit_code else None
    reason = f": {cause}" if (cause := job.reason or code) else ""
    chain = [sentence(f"{job_name(job)} {what}{reason}")]
    chain += [_its_run(scene, job)] if job.started else []
    if job.state is JobState.COMPLETED:
        return Answer(job.state, chain, _ENDED_WELL)
    if job.live:
        remedy = Remedy("Nothing needs mending. To see its log:", f"tuiplan logs --job {job.id}")
        return Answer(job.state, chain, remedy)
    said = last_words.of_job(scene, job)
    fix = _fix_for(scene, job, Symptoms(job.exit_code, said.lines, _memory_of_a_node(job)))
    return Answer(
        job.state, chain, fix.applied(Selection(jobs=[job.id]), ["--job", str(job.id)]), said
    )


def _memory_of_a_node(job: Job) -> float | None:
    return job.memory and job.memory / (job.nodes or 1)


def _fix_for(scene: Sources, job: Job, found: Symptoms) -> Fix:
    if job.state is JobState.TIMEOUT and job.walltime:
        queue = scene.machine.queues.get(job.queue or "")
        most = limits.in_force(scene.machine, queue).get("max_time") if queue else None
        longest = most.value if most else UNLIMITED
        if job.walltime >= longest:
            return Fix(f"Queue {job.queue} allows no longer. Make it quicker, or add --queue.")
        return Fix("Give it longer.", Changes(time=min(longest, symptoms.twice(job.walltime))))
    if job.out_of_memory:
        return symptoms.more_memory(scene.machine, found.memory, "It ran out of memory.")
    if job.node_failed or job.state is not JobState.FAILED:
        return Fix("Submit it again.")
    return symptoms.fix_for(found, scene.machine)
