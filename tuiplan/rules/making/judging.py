"""Decides which tasks of a file must run, and why."""

import math
from collections.abc import Collection, Container, Mapping, Sequence
from typing import NamedTuple, Protocol

from tuiplan.model.paths import fixed_part, upwards
from tuiplan.model.requests.making import FileRecord, FileTask, Maker, Repeat, Step, StoredTask
from tuiplan.model.task import UNFINISHED, TaskState
from tuiplan.rules.graphs import Graph, ScopedName, names_of
from tuiplan.rules.making.matching import Pairing, change, is_alike, names_of_stored

_UNSUCCESSFUL = {
    TaskState.FAILED: "it failed",
    TaskState.CANCELLED: "it was cancelled",
    TaskState.BLOCKED: "it was blocked",
}
_BEFORE_ALL_ELSE = 0.0  # as a moment

_Node = int | ScopedName  # a task's position, or a name that tasks wait for


class FileFacts(Protocol):
    """What the files say. Each task is asked about after its parents."""

    def absent_temporaries(self, new: FileTask) -> list[str]:
        """Return the keys of its temporary outputs that are not there."""

    def why_stale(self, new: FileTask, old: StoredTask) -> str | None:
        """Say which of its files is not as its last attempt found or left it."""

    def why_no_repeat(self, new: FileTask, repeat: Repeat) -> str | None:
        """Say which of its inputs is not as the run that it stands for found it."""

    def made_at(self, new: FileTask) -> float | None:
        """Return the time of its outputs, if all are whole and none is older than an input."""

    def is_whole(self, new: FileTask, vouched_for: bool) -> bool:
        """Tell whether its outputs are there, and unless `vouched_for` that none is unfinished."""

    def note_up_to_date(self, new: FileTask, old: StoredTask | None) -> None:
        """Let its children be judged by what it made, though that is gone or was made again."""


class Orders(NamedTuple):
    always: bool = False  # run every task
    touch: bool = False
    named: Collection[int] = ()  # the tasks that were asked for by name or by output
    kept: Container[str] = ()  # temporary outputs that must be there in the end


def _moment(old: StoredTask) -> float:
    """Return the time before which nothing can have used the task's result."""
    if old.repeats is not None:
        return old.repeats.began
    if old.state in (TaskState.PENDING, TaskState.QUEUED):
        return math.inf
    return old.started or -math.inf


def _known_good_at(old: StoredTask) -> float:
    """Return the last time at which a task is known to have agreed with its parents, or 0."""
    record = old.record or FileRecord()
    return max(old.started or 0, record.taken_at or 0, record.confirmed_at or 0)


class Judge:
    """Decides on each task, after its parents."""

    def __init__(
        self,
        graph: Graph,
        pairing: Pairing,
        makers: Mapping[str, Maker],
        evidence: FileFacts,
        orders: Orders,
    ) -> None:
        self._graph, self._olds, self._makers = graph, pairing.olds, makers
        self._evidence, self._orders = evidence, orders
        self._steps: dict[int, Step] = {}
        self._reruns: dict[_Node, str] = {}  # why the children of a task or a name must run
        self._changes: dict[_Node, str] = {}  # the same, but only for children that are stored
        self._moments: dict[_Node | str, tuple[float, str]] = {}
        self._settled: set[int | str] = set()  # makers whose files show all that a child must know
        self._absent: dict[int, list[str]] = {}  # temporary outputs, by task
        self._temporaries_made = {
            path: _moment(maker.stored)
            for path, maker in makers.items()
            if maker.stored.task.setup.temporary
        }
        self._note_other_tasks(pairing)
        self._note_lost_names(pairing)
        for node in graph.order:
            if isinstance(node, int):
                self._steps[node] = self._step(node)
            else:
                self._gather(node)

    def _note(self, key: _Node | str, moment: float, label: str) -> None:
        self._moments[key] = max(self._moments.get(key, (-math.inf, "")), (moment, label))

    def _note_other_tasks(self, pairing: Pairing) -> None:
        for old in pairing.others:
            for key in names_of_stored(old):
                self._note(key, _moment(old), old.task.name or f"task {old.id}")
        for path, maker in self._makers.items():
            old = maker.stored
            if maker.claimed and old.id not in pairing.leaving and path not in self._graph.makers:
                self._note(path, _moment(old), f"task {old.id}")
                if old.state is TaskState.DONE:
                    self._settled.add(path)

    def _note_lost_names(self, pairing: Pairing) -> None:
        left = [(old, names_of_stored(old)) for old in pairing.removed if not old.aside]
        for was, new in zip(self._olds, self._graph.wanted, strict=True):
            name, group = new.task.name, new.task.needs.group
            if was and (was.task.name, was.task.needs.group) != (name, group):
                kept = names_of(name, group, new.campaign)
                left.append((was, [key for key in names_of_stored(was) if key not in kept]))
        for old, lost in left:
            why = f"it came after {old.task.name or f'task {old.id}'}, which was removed"
            self._changes.update(dict.fromkeys(lost, why))

    def _gather(self, key: ScopedName) -> None:
        for at in self._graph.bearers.get(key, ()):
            for facts in (self._reruns, self._changes):
                if at in facts:
                    facts.setdefault(key, facts[at])
            self._note(key, *self._moments[at])

    def _step(self, at: int) -> Step:
        new, old = self._graph.wanted[at], self._olds[at]
        step = Step(new, old, None, False, not (old and self._is_as_stored(new, old)))
        follows = self._follows(at) if self._reruns else None
        if old:
            why = self._why_again(at, old, follows, step)
        else:
            why = "it is new" if follows or not self._is_made(at) else None
            step.adopted = not why
        if why and self._orders.touch and not follows and self._can_touch(at):
            why, step.adopted = None, True
        if why := why or ("--again was given" if self._orders.always else None):
            step.why, step.afresh, step.adopted = why, True, False
            self._reruns[at] = f"it comes after {new.label}, which is to run"
            self._moments[at] = (math.inf, new.label)
        else:
            self._leave_as_it_is(at, step)
        return step

    def _follows(self, at: int) -> str | None:
        parents = self._graph.parents(at)
        return next((self._reruns[key] for key in parents if key in self._reruns), None)

    def _is_as_stored(self, new: FileTask, old: StoredTask) -> bool:
        if not (old.own and old.here) or old.aside or not is_alike(old.task, new.task):
            return False
        return all(map(self._makers.__contains__, new.outputs))  # a link may have changed

    def _leave_as_it_is(self, at: int, step: Step) -> None:
        new, old = step.wanted, step.stored
        if (not old or old.aside) and not self._orders.touch:
            self._changes[at] = f"it comes after {new.label}, which is new"
        self._moments[at] = (_moment(old) if old and not step.adopted else -math.inf, new.label)
        if old and old.state in UNFINISHED and not step.adopted:
            step.why, step.repeats = f"it is still {old.state}", old.repeats
        elif new.task.setup.temporary and (absent := self._evidence.absent_temporaries(new)):
            self._absent[at] = absent
            if not old:  # it stands for its inputs
                self._moments[at] = (self._evidence.made_at(new) or -math.inf, new.label)
        else:
            self._settled.add(at)
        if old and old.repeats and step.adopted:  # what that run read no longer counts
            step.repeats = Repeat(old.repeats.began)
        if self._temporaries_made and old and not (step.why or step.adopted):
            step.must_store_confirmation = self._reads_newer_temporaries(at, old)
        self._evidence.note_up_to_date(new, old)

    def _reads_newer_temporaries(self, at: int, old: StoredTask) -> bool:
        inputs = self._graph.wanted[at].inputs
        paths = {*self._graph.reads[at], *(up for key in inputs for up in upwards(fixed_part(key)))}
        made = (self._temporaries_made[path] for path in paths if path in self._temporaries_made)
        return bool(old.record) and any(_known_good_at(old) < moment < math.inf for moment in made)

    def _why_again(self, at: int, old: StoredTask, follows: str | None, step: Step) -> str | None:
        new = step.wanted
        if step.differs and (field := change(old.task, new.task) if old.here else "directory"):
            return f"its {field} changed"
        if why := _UNSUCCESSFUL.get(old.state) or old.outdated:
            return why
        is_done = old.state is TaskState.DONE
        if is_done and new.task.needs.fans_out:
            return follows or "its tasks are not known yet"
        for key in self._graph.parents(at) if self._changes else ():
            # The files of a new parent would show that it is new, unless they are absent.
            if key in self._changes and (not isinstance(key, int) or key in self._absent):
                step.must_store_reason = True
                return follows or self._changes[key]
        if why := follows or (self._lost_an_output(new, old) if is_done else None):
            return why
        has_begun = old.state not in (TaskState.PENDING, TaskState.QUEUED)
        if not (has_begun or is_alike(old.task, new.task)):
            return "its settings changed"
        if old.repeats and (why := self._evidence.why_no_repeat(new, old.repeats)):
            return why
        if has_begun or (old.record and old.task.needs.checkpoint):
            return self._evidence.why_stale(new, old) or self._overtaken(at, old, has_begun)
        return None

    def _lost_an_output(self, new: FileTask, old: StoredTask) -> str | None:
        for path, name in zip(new.outputs, new.task.setup.outputs, strict=True):
            if (maker := self._makers.get(path)) and maker.stored.id != old.id:
                return f"its output {name} now belongs to task {maker.stored.id}"
        return None

    def _overtaken(self, at: int, old: StoredTask, has_begun: bool) -> str | None:
        """Name a parent that has run, or is to, since a task began."""
        if not has_begun:
            return None
        new, record = self._graph.wanted[at], old.record
        began = _known_good_at(old) or self._evidence.made_at(new) or math.inf
        for key in (*self._graph.parents(at), *new.inputs):
            if key in self._moments and not (record and key in self._settled):
                moment, label = self._moments[key]
                if moment > began:
                    when = "is to" if moment == math.inf else "has since"
                    return f"it comes after {label}, which {when} run"
        return None

    def _is_made(self, at: int) -> bool:
        """Whether a new task's outputs are up to date, and not another command's or a failure's."""
        new = self._graph.wanted[at]
        if not new.outputs or new.task.needs.fans_out:
            return False
        for path in new.outputs:
            old = self._makers[path].stored if path in self._makers else None
            if old and (old.state is not TaskState.DONE or change(old.task, new.task)):
                return False
        if (made := self._evidence.made_at(new)) is None:
            return False
        parents = (*self._graph.parents(at), *new.inputs)
        return not any(self._moments.get(key, (0,))[0] > made for key in parents)

    def _can_touch(self, at: int) -> bool:
        new, old = self._graph.wanted[at], self._olds[at]
        if new.task.needs.fans_out or (old and old.state in (TaskState.QUEUED, TaskState.RUNNING)):
            return False
        is_done, is_named = bool(old and old.state is TaskState.DONE), at in self._orders.named
        may_have_failed = bool(old and not is_done and old.started)
        if (may_have_failed and not is_named) or not (new.outputs or is_done):
            return False
        return self._evidence.is_whole(new, vouched_for=is_named)

    def steps(self, chosen: Container[int] | None = None) -> Sequence[Step]:
        """Return every step, once the temporary outputs that the chosen tasks need are seen to."""
        if self._absent and not self._orders.touch:
            self._bring_back(chosen)
        return [self._steps[at] for at in range(len(self._steps))]

    def _bring_back(self, chosen: Container[int] | None) -> None:
        graph = self._graph
        needed: dict[_Node | str, str] = {}  # a task, a name or an output -> who needs it
        awaited: set[_Node] = set()
        trusted: set[_Node] = set()  # the parents of what is up to date
        for node in reversed(graph.order):
            awaited.update(graph.parents(node))
            if not isinstance(node, int):
                if node in trusted:
                    trusted.update(graph.parents(node))
                if node in needed:
                    needed.update(dict.fromkeys(graph.parents(node), needed[node]))
                continue
            if chosen is not None and node not in chosen:
                continue
            step, why = self._steps[node], None
            for path in self._absent.get(node, ()):
                name = step.wanted.task.setup.outputs[step.wanted.outputs.index(path)]
                if reader := needed.get(path) or needed.get(node):
                    why = f"its temporary output {name} is needed by {reader}"
                elif path in self._orders.kept or (node not in awaited and not step.stored):
                    why = f"its output {name} is missing"
            if why:
                _repeat(step, why, is_trusted=node in trusted)
            if step.why:
                needs = (*graph.names.get(node, ()), *graph.reads[node])
                needed.update(dict.fromkeys(needs, step.wanted.label))
            if not step.why or step.repeats is not None:
                trusted.update(graph.parents(node))


def _repeat(step: Step, why: str, *, is_trusted: bool) -> None:
    """Run a task only for its temporary outputs, so that its children stay up to date."""
    step.why, step.afresh, step.adopted = why if step.stored else "it is new", True, False
    if old := step.stored:
        began = max(_BEFORE_ALL_ELSE, _moment(old))
        step.repeats = old.repeats or Repeat(began, old.record.read if old.record else {})
    elif is_trusted:
        step.repeats = Repeat(_BEFORE_ALL_ELSE)
