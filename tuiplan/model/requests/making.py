"""What `make` compares, and what it decides."""

from msgspec import Struct

from tuiplan.model.campaign import Aside
from tuiplan.model.task import Task, TaskState


class FileTask(Struct, frozen=True, gc=False):
    """A task of the file, with its paths in full."""

    task: Task
    campaign: str
    inputs: list[str]
    outputs: list[str]

    @property
    def label(self) -> str:
        return self.task.name or self.task.command[:60]


class StoredTask(Struct, frozen=True, gc=False):
    id: int
    task: Task
    campaign: str
    state: TaskState
    aside: Aside | None
    own: bool  # it came from the file that is being made
    here: bool  # and from the same directory
    started: float | None  # its last attempt
    ended: float | None


class Maker(Struct, frozen=True, gc=False):
    """The last task to claim a file."""

    stored: StoredTask
    claimed: bool  # it still lists the file among its outputs


class Step(Struct, frozen=True, gc=False):
    """What becomes of one task of the file."""

    wanted: FileTask
    stored: StoredTask | None
    why: str | None  # the reason to run it; None if it is up to date
    afresh: bool  # whatever it has done or is doing no longer counts
    differs: bool  # from what is stored


class Decision(Struct, frozen=True):
    steps: list[Step]  # in the file's order
    removed: list[StoredTask]

    @property
    def to_run(self) -> list[Step]:
        return [step for step in self.steps if step.why]

    @property
    def retired(self) -> list[StoredTask]:
        return [task for task in self.removed if task.state is not TaskState.DONE]
