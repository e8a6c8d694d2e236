"""All that a user can change, as data: it is written to the inbox before it is acknowledged."""

from collections.abc import Sequence

import msgspec
from msgspec import Raw, Struct, field
from msgspec.structs import replace

from tuiplan.model.campaign import Controls
from tuiplan.model.job import Changes, JobReport
from tuiplan.model.machine import Objective
from tuiplan.model.task import Needs, Setup, Task
from tuiplan.model.versions import LATEST, version_of


class Action(
    Struct,
    tag_field="action",
    tag=str.lower,
    omit_defaults=True,
    forbid_unknown_fields=True,  # to drop a field could turn one cancel into another
    kw_only=True,
):
    at: float
    version: int = field(default_factory=lambda: 1)  # a plain default would never be written


class Add(Action):
    """Tasks in columns. An empty column stands for None, or for 0, throughout."""

    source: str
    origin: str  # JSON of the directory and environment, whose bytes may not be UTF-8
    commands: list[str]
    variants: list[tuple[Needs, Setup]]
    names: list[str | None] = []
    times: list[float | None] = []
    kinds: list[int] = []  # index into `variants`
    again: bool = False
    campaign: str | None = None  # for tasks that name none; None: that of the directory
    controls: Controls = Controls()
    parameters: list[str | None] = []


class Revise(Action):
    """What `make` has decided from the files, or a resubmission with other fields."""

    tasks: Add  # those that are new, or differ from what is stored
    ids: list[int] = []  # for each of them, the stored task that it becomes; 0 for a new one
    made: list[int] = []  # positions of new ones whose outputs are there already
    redo: list[int] = []  # stored tasks that are to start afresh
    retire: list[int] = []  # no longer wanted, and not done
    drop: list[int] = []  # no longer wanted, and done
    keep_origins: bool = False
    seen: dict[str, int] = {}  # each campaign's edits, when all this was decided
    serials: list[int] = []  # once applied: for `redo`, and then for `retire`


class Forget(Action):
    tasks: list[int]
    serials: list[int] = []  # once applied


class Cancel(Action):
    tasks: list[int] = []
    groups: list[str] = []
    jobs: list[int] = []
    everything: bool = False
    serials: list[int] = []  # once applied: the last attempt of each task that it covers


class Resubmit(Action):
    tasks: list[int] = []
    groups: list[str] = []  # with `failed`, those to look in
    jobs: list[int] = []
    failed: bool = False
    changes: Changes = Changes()
    serials: list[int] = []  # once applied: each task's last attempt that no longer counts
    environment: str | None = None  # JSON; this and the next are for ordinary jobs
    line: list[str] = []


class Refresh(Action):
    """Poll the scheduler as soon as the limits on polling allow."""


class Inquire(Action):
    """Ask the scheduler how these ordinary jobs, which take one submission, were submitted."""

    jobs: list[int]


class Pause(Action):
    campaigns: list[str] = []  # none: the whole home


class Resume(Action):
    campaigns: list[str] = []


class Choose(Action):
    objective: Objective | None  # None: the machine file's


class Attach(Action):
    """A job that the user started, whose runners wait to be given tasks."""

    name: str


class Record(Action):
    """Past jobs."""

    jobs: list[JobReport]


class Restore(Action):
    export: Raw
    environment: str  # JSON; an export holds none


AnyAction = (
    Add | Revise | Forget | Cancel | Resubmit | Pause | Resume | Choose | Attach | Record | Restore
) | (Refresh | Inquire)


def in_columns(action: Add, tasks: Sequence[Task]) -> Add:
    """The action with these tasks."""
    numbers: dict[tuple[int, int], int] = {}
    variants: list[tuple[Needs, Setup]] = []
    kinds = []
    for task in tasks:
        if (key := (id(task.needs), id(task.setup))) not in numbers:
            numbers[key] = len(variants)
            variants.append((task.needs, task.setup))
        kinds.append(numbers[key])
    names, times = [task.name for task in tasks], [task.time for task in tasks]
    parameters = [task.parameters for task in tasks]
    return replace(
        action,
        commands=[task.command for task in tasks],
        variants=variants,
        names=names if any(names) else [],
        times=times if times.count(None) < len(times) else [],
        kinds=kinds if len(variants) > 1 else [],
        parameters=parameters if any(parameters) else [],
    )


def encode(action: Action) -> bytes:
    return msgspec.json.encode(replace(action, version=version_of(action)))


def decode(data: bytes) -> AnyAction | None:
    """None if it has a version, a field or a value that only a later release knows."""
    try:
        action: AnyAction = msgspec.json.decode(data, type=AnyAction)
    except msgspec.ValidationError:
        return None
    return action if action.version <= LATEST else None


class Result(Struct, omit_defaults=True, kw_only=True):
    """What an action did."""

    count: int = 0  # tasks or jobs changed
    first: int | None = None  # the ids of the tasks added
    last: int | None = None
    known: int = 0  # those that were there already
    changed: int = 0  # of those, the ones that got new needs
    jobs: int = 0
    error: str | None = None
    overtaken: bool = False  # by another edit, so it must be decided anew
    waiting: bool = False  # it is safe in the inbox, for the host that owns the home
