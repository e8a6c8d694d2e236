"""Why a task is in its state, followed through the tasks that it comes after."""

from tuiplan.model import paths
from tuiplan.model.campaign import Aside
from tuiplan.model.task import ASKED_TO_BE_ALONE, TaskCause, TaskState
from tuiplan.model.text import plural, sentence
from tuiplan.model.units import format_duration, local_time
from tuiplan.store.queries import root_causes, tasks
from tuiplan.store.queries.root_causes import Parent, TaskStanding
from tuiplan.store.tasks import specs
from tuiplan.views.why import failures, holdups, oversized, running, waiting
from tuiplan.views.why.answer import Answer, Fix, Remedy, Sources

# In the order in which they tell most: a failure is a root, and a pending task is furthest behind.
_HOPELESS = (TaskState.FAILED, TaskState.BLOCKED, TaskState.CANCELLED)
_UNFINISHED = (TaskState.PENDING, TaskState.QUEUED, TaskState.RUNNING)
_LINKS_SHOWN = 3  # at each end of a long chain
_LONGEST_CHAIN = 20_000

# How a task came to wait. What holds it now is found apart.
WAITING: dict[TaskCause, str] = {
    TaskCause.PUBLISHED: "It is ready for a job to take.",
    TaskCause.HANDED_BACK: "It was queued, but was taken back before it started.",
    TaskCause.RETRIED_IN_JOB: "Its last attempt failed ({reason}), and its job will try again.",
    TaskCause.RETRIED_LATER: "Its last attempt failed ({reason}), and it has a retry left.",
    TaskCause.CUT_OFF: "Its last attempt was interrupted ({reason}), without using up a retry.",
    TaskCause.SLICED: "It continues in another attempt, without using up a retry ({reason}).",
    TaskCause.HOST_DOUBTED: "It failed on a host that may be faulty, and will run elsewhere.",
    TaskCause.FITS_AGAIN: "It was blocked, but now there is a queue that can run it.",
    TaskCause.PARENT_FREED: "It was blocked by another task, which has been resubmitted.",
    TaskCause.CHANGED: "It was added again with different resources or settings.",
    TaskCause.RESUBMITTED: "It was resubmitted.",
    TaskCause.ADOPTED: "It was already queued when another host took over this home.",
}


def task_name(task: TaskStanding) -> str:
    return f"task {task.id}" + (f" ({task.name})" if task.name else "")


def parent_of(sources: Sources, task: TaskStanding) -> Parent | None:
    """Return the parent that holds a task back, if any does."""
    if task.cause is TaskCause.PARENT_FAILED:
        return root_causes.parent(sources.store, task.needs, _HOPELESS)
    if task.state in (TaskState.PENDING, TaskState.QUEUED) and task.gate in ("waiting", "blocked"):
        states = _HOPELESS if task.gate == "blocked" else _UNFINISHED
        return root_causes.parent(sources.store, task.needs, states)
    return None


def why_task(sources: Sources, number: int) -> Answer:
    asked = task = root_causes.standing(sources.store, number)
    if task.aside == Aside.MENDED:
        text = f"A later version has replaced {task_name(task)}, so it no longer counts."
        remedy = Remedy(
            "There is nothing to fix. To see its errors:", f"tuiplan logs {number} --stderr"
        )
        return Answer(task.state, [text], remedy)._replace(task=number)
    links = list[str]()
    while len(links) < _LONGEST_CHAIN and (parent := parent_of(sources, task)):
        child, task = task, root_causes.standing(sources.store, parent.task)
        links.append(_link(child, parent, task))
    if len(links) > 2 * _LINKS_SHOWN + 1:
        between = (
            f"The chain continues through {plural(len(links) - 2 * _LINKS_SHOWN, 'more task')}."
        )
        links[_LINKS_SHOWN:-_LINKS_SHOWN] = [between]
    answer = _own_answer(sources, task).after(*links)
    if reason := _why_alone(sources, task):
        answer = answer._replace(chain=[*answer.chain, f"It has a job to itself, as {reason}."])
    if links and task.state in _HOPELESS:
        freed = f"The blocked tasks will run once task {task.id} succeeds."
        remedy = answer.remedy._replace(advice=f"{freed} {answer.remedy.advice}")
        answer = answer._replace(remedy=remedy)
    elif task.state in _UNFINISHED:
        answer = holdups.with_staleness(sources, answer)
    return answer._replace(state=asked.state, task=task.id)


def _why_alone(sources: Sources, task: TaskStanding) -> str | None:
    if task.pilot:
        return None
    is_asked = specs.stored_needs(sources.store, task.needs).alone
    return task.alone or (ASKED_TO_BE_ALONE if is_asked else None)


def _link(child: TaskStanding, parent: Parent, task: TaskStanding) -> str:
    if parent.through == task.name:
        what = f"comes after {task_name(task)}"
    elif parent.through == task.group:
        what = f"comes after group {task.group}, which has {task_name(task)}"
    else:
        what = f"needs {paths.shown(parent.through)}, which {task_name(task)} is to make"
    more = f", and waits for {parent.other_names:,} more" if parent.other_names else ""
    return sentence(f"{task_name(child)} is {child.state}: it {what}{more}")


def _own_answer(sources: Sources, task: TaskStanding) -> Answer:
    name = task_name(task)
    if task.state is TaskState.DONE:
        return _done(sources, task)
    if task.state is TaskState.RUNNING:
        return running.explain(sources, task.id, name)
    if task.cause is TaskCause.PARENT_FAILED:  # by a parent that has since succeeded, or is far off
        fix = Fix("Resubmit it, and the tasks that it comes after will be checked again.")
        text = sentence(f"{name} is blocked: {task.reason}")
        return Answer(task.state, [text], fix.for_task(task.id))
    if task.state in _HOPELESS:
        diagnosis = failures.diagnose(sources, task)
        chain = [sentence(f"{name} {diagnosis.what}"), *filter(None, [diagnosis.details])]
        return Answer(
            task.state, chain, diagnosis.fix.for_task(task.id), diagnosis.log, job=task.job
        )
    past = WAITING[task.cause].format(reason=task.reason) if task.cause else ""
    if task.cause is TaskCause.PUBLISHED and task.reason:
        past = f"Its last attempt did not finish it ({task.reason}), so it is queued again."
    opening = sentence(f"{name} is {task.state}")
    answer = waiting.obstacle(sources, task)
    return answer.after(f"{opening} {past}".strip(), oversized.hint(sources, task.id) or "")


def _done(sources: Sources, task: TaskStanding) -> Answer:
    what, attempts = "is done", tasks.attempts(sources.store, task.id)
    if task.cause is TaskCause.FOUND_MADE:
        what += ": `make` found its outputs up to date, so it did not run"
    elif task.cause is TaskCause.FANNED_OUT:
        what += ": it was a template, and has been expanded into tasks"
    elif attempts and (last := attempts[-1]).ended:
        took = format_duration(last.ended - last.started)
        what += f": it took {took} on {last.host}, and ended at {local_time(last.ended)}"
        what += f", but {last.reason}" if last.reason else ""
    remedy = Remedy("Nothing is wrong. To see its output:", f"tuiplan logs {task.id}")
    return Answer(task.state, [sentence(f"{task_name(task)} {what}")], remedy, job=task.job)
