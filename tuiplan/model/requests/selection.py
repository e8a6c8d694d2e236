"""Which tasks a command, a key of the dashboard or a call of the API is about."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from tuiplan.model.task import TaskState


class Selection(Struct, frozen=True):
    """The tasks that pass all of the filters, if there are any, and also those that are named.

    `campaigns` and `only_states` narrow all of that, or else all tasks.
    With an empty selection, a listing shows every task and an action changes none.
    """

    # Filters. A task passes one if it has any of its values.
    states: Sequence[str] = ()
    groups: Sequence[str] = ()
    in_jobs: Sequence[int] = ()
    hosts: Sequence[str] = ()
    exit_codes: Sequence[int] = ()
    reasons: Sequence[str] = ()
    names: Sequence[str] = ()  # patterns
    words: Sequence[str] = ()  # all of them must be in its name, command or reason
    # Named outright.
    tasks: Sequence[int | str] = ()  # ids, ranges such as "10-20", names and patterns
    jobs: Sequence[int | str] = ()  # each with its tasks: by our id, the scheduler's, or a name
    everything: bool = False
    campaigns: Sequence[str] = ()
    only_states: Sequence[str] = ()
    may_be_new: bool = False  # a campaign that is not there has no tasks, and is no error

    def __bool__(self) -> bool:
        return any(getattr(self, name) for name in self.__struct_fields__)

    @property
    def filters(self) -> "Selection":
        return replace(self, tasks=(), jobs=(), everything=False)

    @property
    def is_narrowed(self) -> bool:
        return bool(self.campaigns or self.only_states)


UNSUCCESSFUL = (TaskState.FAILED, TaskState.BLOCKED)

EVERYTHING = Selection(everything=True)
ALL_FAILED = Selection(states=UNSUCCESSFUL)
