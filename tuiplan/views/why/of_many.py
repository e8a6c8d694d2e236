"""Why many tasks have failed, are blocked or wait, grouped by root cause."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from tuiplan.model.requests.selection import Selection
from tuiplan.model.task import TaskState
from tuiplan.model.text import as_ranges, plural, tally
from tuiplan.store.queries import root_causes, tasks
from tuiplan.views.why import failures, holdups, last_words
from tuiplan.views.why.answer import Answer, Remedy, SharedCause, Sources
from tuiplan.views.why.of_task import parent_of, why_task

CAUSES_SHOWN = 8
_LOGS_READ = 2000  # beyond so many failures, their reasons alone tell them apart
_GATES_FOLLOWED = 5000
_KINDS_WAITING = 60
_RANGES_SPELT = 40
# What differs between two tasks that failed alike: quoted words, paths and numbers.
_PARTICULARS = re.compile(r"""(?<!\w)'[^']*'|"[^"]*"|\S*/\S+|\w*\d[\w.]*""")


@dataclass
class _Cause:
    ids: list[int] = field(default_factory=list)
    blocks: int = 0  # tasks that come after these


def why_tasks(scene: Sources, which: Selection) -> list[SharedCause]:
    """Failures first, the commonest leading. It is never empty."""
    found = _failures(scene, which) + _waits(scene, which)
    if found:
        return found
    counts = tasks.counts(scene.store, which)
    text = f"Nothing has failed, is blocked or waits. Tasks: {tally(counts)}."
    remedy = Remedy("Nothing needs mending. To see how far the work is:", "tuiplan status")
    state = next((each for each in ("running", "done", "cancelled") if counts[each]), "done")
    answer = Answer(state, [text], remedy)
    return [
        SharedCause("", 0, holdups.with_staleness(scene, answer) if counts["running"] else answer)
    ]


def _pattern(text: str | None) -> str:
    return _PARTICULARS.sub("#", text or "")


def _failures(scene: Sources, which: Selection) -> list[SharedCause]:
    states = [TaskState.FAILED, TaskState.BLOCKED]
    states += [TaskState.CANCELLED] if TaskState.CANCELLED in which.only_states else []
    alike: dict[object, list[int]] = defaultdict(list)
    for each in root_causes.unsuccessful(scene.store, which, states):
        alike[each.state, each.blocked_by, _pattern(each.reason), each.exit_code] += each.ids
    blocks, unfollowed = _roots(scene, which)
    for root in blocks.keys() - {task for ids in alike.values() for task in ids}:
        task = root_causes.standing(scene.store, root)
        alike[task.state, None, _pattern(task.reason), task.exit_code].append(root)
    causes, reads_left = [], _LOGS_READ
    for ids in sorted(alike.values(), key=len):
        parts = _by_last_words(scene, ids) if len(ids) <= reads_left else [ids]
        reads_left -= len(ids)
        causes += [_Cause(sorted(part), sum(blocks[task] for task in part)) for part in parts]
    causes.sort(key=lambda cause: (-len(cause.ids) - cause.blocks, cause.ids[0]))
    found = [_finding(scene, cause) for cause in causes[:CAUSES_SHOWN]]
    if rest := sum(len(each.ids) + each.blocks for each in causes[CAUSES_SHOWN:]) + unfollowed:
        remedy = Remedy(
            "Ask about any one of them. To list them:", "tuiplan tasks --state failed,blocked"
        )
        answer = Answer("failed", ["They have rarer causes, or were too many to follow."], remedy)
        found.append(SharedCause(f"{plural(rest, 'more task')} failed or blocked", rest, answer))
    return found


def _roots(scene: Sources, which: Selection) -> tuple[Counter[int], int]:
    """How many tasks each root blocks, and how many were not followed to theirs."""
    gates, blocks = root_causes.behind_gates(scene.store, which), Counter[int]()
    root_of: dict[int, int] = {}  # by gate
    for number, count in gates[:_GATES_FOLLOWED]:
        task, passed = root_causes.standing(scene.store, number), []
        while task.needs not in root_of and (parent := parent_of(scene, task)):
            passed.append(task.needs)
            task = root_causes.standing(scene.store, parent.task)
        root = root_of.get(task.needs, task.id)
        root_of |= dict.fromkeys(passed, root)
        blocks[root] += count - (root == number)
    return blocks, sum(count for _, count in gates[_GATES_FOLLOWED:])


def _by_last_words(scene: Sources, ids: Sequence[int]) -> list[list[int]]:
    parts: dict[str, list[int]] = defaultdict(list)
    for task in ids:
        last = ""
        for attempt in tasks.attempts(scene.store, task)[-1:]:
            said = last_words.of_attempt(scene, attempt, tasks.as_given(scene.store, task).setup)
            last = said.lines[-1] if said.lines and said.are_errors else ""
        parts[_pattern(last)].append(task)
    return list(parts.values())


def _finding(scene: Sources, cause: _Cause) -> SharedCause:
    task, count = root_causes.standing(scene.store, cause.ids[0]), len(cause.ids)
    heading = f"{plural(count, 'task')} {task.state}"
    heading += (
        f", which {'blocks' if count == 1 else 'block'} {cause.blocks:,} more"
        if cause.blocks
        else ""
    )
    answer = why_task(scene, task.id)
    if count > 1 and task.cause in failures.DIAGNOSES:
        fix, (words, caveat) = (
            failures.diagnose(scene, task).fix,
            _on_a_command_line(scene, cause.ids),
        )
        remedy = fix._replace(advice=fix.advice + caveat).applied(Selection(tasks=cause.ids), words)
        if fix.needs_editing and "command" in fix.fields:  # each has a command of its own
            advice = "Correct the commands in their file, or the PATH that they were added with."
            remedy = Remedy(f"{advice} Then:", shlex.join(["tuiplan", "make", task.file or "FILE"]))
        first = f"For example, {answer.chain[0][0].lower()}{answer.chain[0][1:]}"
        answer = answer._replace(chain=[first, *answer.chain[1:]], remedy=remedy)
    return SharedCause(heading, count + cause.blocks, answer)


def _on_a_command_line(scene: Sources, ids: Sequence[int]) -> tuple[list[str], str]:
    """Words that select them, and a warning if they may select more."""
    if len(ranges := as_ranges(ids)) <= _RANGES_SPELT:
        return ranges, ""
    homes = sorted(root_causes.homes_of(scene.store, ids))
    campaigns, groups = ({home[at] for home in homes} for at in (0, 1))
    selection = Selection(groups=sorted(groups), campaigns=sorted(campaigns))
    state = root_causes.standing(scene.store, ids[0]).state
    words = [word for name in selection.campaigns for word in ("--campaign", name)]
    words += [word for name in selection.groups for word in ("--group", name)]
    others = tasks.counts(scene.store, selection)[state] - len(ids)
    caveat = f" This also takes in {others:,} that are {state} for other reasons." if others else ""
    return [*words, "--state", state], caveat


def _waits(scene: Sources, which: Selection) -> list[SharedCause]:
    """Tasks that wait for the same thing in the end are told of once."""
    counts, answers = Counter[object](), dict[object, Answer]()
    for number, count in root_causes.waiting_alike(scene.store, which, _KINDS_WAITING):
        answer = why_task(scene, number)
        key = (_pattern(answer.chain[-1]), _pattern(answer.remedy.command))
        counts[key] += count
        if key not in answers or len(answer.chain) < len(answers[key].chain):
            answers[key] = answer
    return [
        SharedCause(f"{plural(count, 'task')} waiting", count, answers[key])
        for key, count in counts.most_common(CAUSES_SHOWN)
    ]
