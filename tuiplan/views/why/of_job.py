"""Why a job waits, or ended as it did."""

from collections import Counter
from collections.abc import Sequence

from tuiplan.model.job import Changes, Job, JobCause, JobState, Phase
from tuiplan.model.requests.selection import Selection
from tuiplan.model.site.limits import UNLIMITED, Scope
from tuiplan.model.text import plural, sentence, tally
from tuiplan.model.units import day_and_time, format_duration
from tuiplan.rules import admission, asking, limits
from tuiplan.store.jobs import jobs
from tuiplan.store.queries import root_causes
from tuiplan.views.why import holdups, last_words, symptoms
from tuiplan.views.why.answer import Answer, Fix, Remedy, Sources
from tuiplan.views.why.holdups import WAIT, job_name
from tuiplan.views.why.symptoms import Symptoms

_WAITS_SHOWN = 10
_ELSEWHERE = Remedy(
    "Nothing is wrong: other jobs run whatever is left. To see how far the work is:",
    "tuiplan status",
)
_TRY_A_JOB = Remedy("A small test job shows what goes wrong on the nodes.", "tuiplan doctor --job")
_UP_TO_THE_SCHEDULER = Remedy("It is up to the scheduler. To follow it:", "tuiplan jobs")
_ENDED_WELL = Remedy("Nothing is wrong. To see what it cost:", "tuiplan report --by job")

# What each last step of a job of ours means, and what to do if nothing more is known.
STEPS: dict[JobCause, tuple[str, Remedy]] = {
    JobCause.SUBMITTING: (
        "may or may not have been submitted, so tuiplan is looking for it in the queue",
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
    JobCause.MADE_WAY: (
        "was withdrawn to make room under the submit limit for urgent tasks, "
        "or for a job in another queue",
        _ELSEWHERE,
    ),
    JobCause.BRAKED: (
        "was withdrawn, as nearly all tasks were failing",
        Remedy("To see why they fail:", "tuiplan why --state failed"),
    ),
    JobCause.STUCK: (
        "was withdrawn, as the scheduler would never have started it",
        Remedy("Read the queue's limits again.", "tuiplan queues --refresh"),
    ),
    JobCause.NEVER_SUBMITTED: ("was never submitted, as tuiplan was stopped just then", _ELSEWHERE),
    JobCause.NEVER_STARTED: ("left the queue without starting any task", _TRY_A_JOB),
    JobCause.FOUND_WITHDRAWN: (
        "had already been withdrawn by an earlier run of tuiplan",
        _ELSEWHERE,
    ),
    JobCause.RUNNERS_LEFT: ("ended normally, once it had no more tasks to start", _ENDED_WELL),
    JobCause.LEFT_THE_QUEUE: ("ended unexpectedly", _ELSEWHERE),
    JobCause.FELL_SILENT: (
        "was abandoned, as it showed no sign of life long after its time limit",
        _TRY_A_JOB,
    ),
}
_WITH_A_REASON = (
    JobCause.SUBMITTING,
    JobCause.STUCK,
    JobCause.NEVER_STARTED,
    JobCause.LEFT_THE_QUEUE,
)


def why_job(sources: Sources, job: Job) -> Answer:
    answer = explained(sources, job)
    if job.is_going:
        answer = holdups.with_staleness(sources, answer)
    return answer._replace(state=job.state, job=answer.job or job.id)


def why_array(sources: Sources, elements: Sequence[Job]) -> Answer:
    """Explain an array by an element that did not succeed, with a remedy for all of those."""
    counts = Counter[str]()
    for job in elements:
        counts[job.state] += job.elements
    first = min(elements, key=lambda job: (job.state is JobState.COMPLETED, job.live))
    answer = why_job(sources, first).after(f"Array {first.array} has {tally(counts)}.")
    if not (action := answer.remedy.action) or action.verb != "resubmit":
        return answer
    fix = Fix(
        f"{answer.remedy.advice} This resubmits every element that did not succeed:", action.changes
    )
    everyone = Selection(jobs=[job.id for job in elements])
    return answer._replace(remedy=fix.applied(everyone, ["--job", f"{first.array}_*"]))


def explained(sources: Sources, job: Job) -> Answer:
    if job.state is JobState.PENDING and job.live and not job.withdrawn:
        return _in_the_queue(sources, job)
    return _ours(sources, job) if job.managed else _ordinary(sources, job)


def _in_the_queue(sources: Sources, job: Job) -> Answer:
    opening = sentence(
        f"{job_name(job)} has waited in queue {job.queue} for {sources.age(job.submitted)}"
    )
    if job.own_wait and job.reason and (held := _own_wait(sources, job)):
        return held.after(opening)
    chain = [opening, f"The scheduler says that {job.reason}." if job.reason else ""]
    past = jobs.waits(sources.store, sources.now)
    waits = [wait.seconds for wait in past if wait.started and wait.queue == job.queue]
    if job.expected_start and job.expected_start > sources.now:
        chain.append(f"It expects to start it at {day_and_time(job.expected_start)}.")
    elif latest := waits[:_WAITS_SHOWN]:
        least, most = (format_duration(round(wait)) for wait in (min(latest), max(latest)))
        span = most if least == most else f"from {least} to {most}"
        chain.append(f"Your last {plural(len(latest), 'job')} there waited {span}.")
    remedy = WAIT if job.managed else _UP_TO_THE_SCHEDULER
    return Answer(job.state, list(filter(None, chain)), remedy, job=job.id)


def _own_wait(sources: Sources, job: Job) -> Answer | None:
    """Explain a job that waits for a limit, and not for nodes."""
    if full := admission.why_not_started(job, sources.live, sources.machine, sources.now):
        return holdups.limit(sources, full)
    queue = sources.machine.queues.get(job.queue or "")
    if not queue or not job.managed:  # an ordinary job may also wait for a time or another job
        return None
    queue = asking.narrowed(sources.machine, queue, job.account)
    shared = [
        str(limit)
        for limit in limits.applying(sources.machine, queue)
        if limit.scope in (Scope.ACCOUNT, Scope.QUEUE)
        if not limit.queued and limit.value < UNLIMITED
    ]
    if not shared:
        return None
    chain = [
        f"The scheduler says that {job.reason}.",
        "Your own jobs do not fill any limit, so other users' jobs must be filling a limit that "
        f"you share: {'; '.join(shared)}.",
    ]
    return Answer(job.state, chain, WAIT)


def _ours(sources: Sources, job: Job) -> Answer:
    cause = root_causes.job_cause(sources.store, job.id)
    if job.phase is Phase.PLANNED:
        size = plural(job.tasks or 0, "task")
        what = STEPS[cause][0] if cause else f"is planned for about {size}"
        return holdups.unsubmitted(sources, job).after(sentence(f"{job_name(job)} {what}"))
    assert cause, "only a planned job has taken no step"
    what, remedy = STEPS[cause]
    reason = f": {job.reason}" if job.reason and cause in _WITH_A_REASON else ""
    answer = Answer(job.state, [sentence(f"{job_name(job)} {what}{reason}")], remedy)
    if job.started:
        answer.chain.append(_its_run(sources, job))
    if job.state not in (JobState.COMPLETED, JobState.RUNNING):
        answer = answer._replace(log=last_words.of_job(sources, job))
    if held := root_causes.holdings(sources.store, job.id):
        answer.chain.append(f"Tasks that were last in this job: {tally(held)}.")
    if held.get("failed"):
        advice = "Some of its tasks have failed. To see the causes of all failures:"
        answer = answer._replace(remedy=Remedy(advice, "tuiplan why --state failed"))
    return answer


def _its_run(sources: Sources, job: Job) -> str:
    assert job.started
    took = format_duration(round(max(0, (job.ended or sources.now) - job.started)))
    limit = f" of the {format_duration(job.walltime)} that it asked for" if job.walltime else ""
    hosts = f", on {job.hosts[:80]}" if job.hosts else ""
    return f"It {'ran' if job.ended else 'has run'} for {took}{limit}{hosts}."


def _ordinary(sources: Sources, job: Job) -> Answer:
    what = {
        JobState.RUNNING: "is running",
        JobState.COMPLETED: "completed",
        JobState.TIMEOUT: "was stopped at its time limit",
        JobState.CANCELLED: "was cancelled",
        JobState.FAILED: "failed",
    }.get(job.state, "is in no known state")
    code = f"exit code {job.exit_code}" if job.exit_code else ""
    if meant := symptoms.meaning(job.exit_code):
        code += f" ({meant})"
    reason = f": {cause}" if (cause := job.reason or code) else ""
    chain = [sentence(f"{job_name(job)} {what}{reason}")]
    if job.started:
        chain.append(_its_run(sources, job))
    if job.state is JobState.COMPLETED:
        return Answer(job.state, chain, _ENDED_WELL)
    if job.live:
        remedy = Remedy("Nothing is wrong. To see its log:", f"tuiplan logs --job {job.id}")
        return Answer(job.state, chain, remedy)
    said = last_words.of_job(sources, job)
    memory_of_a_node = job.memory and job.memory / (job.nodes or 1)
    fix = _fix_for(sources, job, Symptoms(job.exit_code, said.lines, memory_of_a_node))
    remedy = fix.applied(Selection(jobs=[job.id]), ["--job", str(job.id)])
    return Answer(job.state, chain, remedy, said)


def _fix_for(sources: Sources, job: Job, signs: Symptoms) -> Fix:
    if job.state is JobState.TIMEOUT and job.walltime:
        queue = sources.machine.queues.get(job.queue or "")
        most = limits.in_force(sources.machine, queue).get("max_time") if queue else None
        longest = most.value if most else UNLIMITED
        if job.walltime >= longest:
            return Fix(
                f"Queue {job.queue} allows no longer time limit. Make the job quicker, or choose "
                "another queue with --queue."
            )
        return Fix(
            "Give it a longer time limit.", Changes(time=min(longest, symptoms.twice(job.walltime)))
        )
    if job.out_of_memory:
        return symptoms.more_memory(sources.machine, signs.memory, "It ran out of memory.")
    if job.node_failed or job.state is not JobState.FAILED:
        return Fix("Submit it again.")
    return symptoms.fix_for(signs, sources.machine)
