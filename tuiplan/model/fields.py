"""The one table of a task's fields, and the rule that says which of them make its result.

The readers, the commands' flags, `add`, `make` and the manual's reference all take their lists
from here. A new field is a row in this table, and an attribute of `Needs` or `Setup`.
"""

from collections.abc import Hashable
from enum import Enum
from operator import attrgetter
from typing import NamedTuple, get_args

import msgspec
from msgspec.structs import replace

from tuiplan.model.site.machine import Objective
from tuiplan.model.task import Needs, Setup, Task


class Kind(Enum):
    """How a field is read, in the manual's words. `inputs.records.fields` reads each kind."""

    COMMAND = "a line of bash"
    STEPS = "a line of bash, or a list of them"
    PATH = "a path"  # it may hold variables that only the job knows
    FILES = "paths"  # these may not, since `make` looks at them before there is a job
    STAGING = "staging directives"
    WORDS = "words"
    VARIABLES = "variables"
    COUNTS = "names, each with a whole number"
    NAME = "a name"
    NAMES = "names"
    SCHEDULER_NAME = "a name without spaces or quotes"
    SCHEDULER_NAMES = "a name without spaces or quotes, or several"
    TAG = "a name, or a map with `colocate`"
    DIRECTIVES = "options of the scheduler"
    DURATION = "a duration"
    TIME_LIMIT = "a duration with its unit"
    SIZE = "a size"
    NUMBER = "a number"
    WHOLE = "a whole number"
    TRUTH = "true or false"
    CHOICE = "a choice"
    SIGNAL = "a signal"
    JSON = "any JSON"


class Field(NamedTuple):
    name: str
    kind: Kind | None  # None: only tuiplan sets it
    decides_result: bool = False  # with another value, a finished task is no longer done
    stored_as: str | None = None  # the attribute that it goes into, if that has another name
    bounds: tuple[int, int] = (0, 1_000_000)  # of a number
    choices: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()  # mostly RADICAL-Pilot's names
    rival: str | None = None  # a default for either field gives way to a value for the other
    flag: tuple[str, str] | None = None  # the placeholder and the help of its own option
    not_for_calls: str | None = None  # why an Executor refuses it


_OWN_COMMAND = "a Python call has no shell command"
_SHARED_INTERPRETER = "many calls run in one Python process"
_PRINTS_TO_THE_LOG = "`tuiplan logs` shows what a call prints"
_SAME_FILES = "all calls would name the same files"
_ONE_PROCESS = "a call is one process: use `threads`"

# fmt: off
_TABLE = (
    # What runs
    Field("command", Kind.COMMAND, decides_result=True, not_for_calls=_OWN_COMMAND),
    Field("executable", Kind.PATH, decides_result=True, stored_as="argv",
          not_for_calls=_OWN_COMMAND),
    Field("arguments", Kind.WORDS, decides_result=True, stored_as="argv",
          not_for_calls=_OWN_COMMAND),
    Field("kernel", Kind.NAME, decides_result=True, stored_as="command",
          not_for_calls=_OWN_COMMAND),
    Field("calls", None, decides_result=True),
    Field("is_call", None),
    Field("environment", Kind.VARIABLES, decides_result=True),
    Field("cwd", Kind.PATH, decides_result=True),
    Field("container", Kind.PATH, decides_result=True,
          not_for_calls="calls use your script's Python, so start the script in the container"),
    Field("pre_launch", Kind.STEPS, decides_result=True, not_for_calls=_SHARED_INTERPRETER),
    Field("pre_exec", Kind.STEPS, decides_result=True),
    Field("post_exec", Kind.STEPS, decides_result=True, not_for_calls=_SHARED_INTERPRETER),
    Field("post_launch", Kind.STEPS, decides_result=True, not_for_calls=_SHARED_INTERPRETER),
    Field("stdout", Kind.PATH, decides_result=True, not_for_calls=_PRINTS_TO_THE_LOG),
    Field("stderr", Kind.PATH, decides_result=True, not_for_calls=_PRINTS_TO_THE_LOG),

    # Resources
    Field("time", Kind.DURATION,
          flag=("DURATION",
                "How long a task should take: 90s, 5m, 2h. It is an estimate, not a limit.")),
    Field("timeout", Kind.TIME_LIMIT, flag=("DURATION", "Kill a task after this long.")),
    Field("kill_after", Kind.TIME_LIMIT),
    Field("notice", None),
    Field("checkpoint", Kind.TIME_LIMIT,
          not_for_calls="a call that is interrupted starts again from its beginning"),
    Field("checkpoint_signal", Kind.SIGNAL),
    Field("max_slices", Kind.WHOLE, bounds=(1, 100_000)),
    Field("ranks", Kind.WHOLE, decides_result=True, bounds=(0, 10_000_000),
          aliases=("cpu_processes", "cores"), not_for_calls=_ONE_PROCESS,
          flag=("N", "MPI ranks for a task. With 0, it gets as many nodes as its memory needs, "
                     "and as many ranks as fit on them.")),
    Field("ranks_per_node", Kind.WHOLE, bounds=(1, 1_000_000), not_for_calls=_ONE_PROCESS),
    Field("mpi", Kind.TRUTH, aliases=("cpu_process_type", "use_mpi"), not_for_calls=_ONE_PROCESS),
    Field("threads", Kind.WHOLE, bounds=(1, 1_000_000), aliases=("cpu_threads", "cores_per_rank"),
          flag=("N", "Threads for each rank.")),
    Field("gpus", Kind.NUMBER, flag=("N", "GPUs for a task. With a fraction, tasks share a GPU.")),
    Field("gpus_per_rank", Kind.NUMBER, stored_as="gpus", rival="gpus", aliases=("gpu_processes",)),
    Field("gpu_model", Kind.SCHEDULER_NAME,
          flag=("NAME", "The type of GPU, as the scheduler names it.")),
    Field("mem", Kind.SIZE, flag=("SIZE", "Memory for a task: 500M, 4G.")),
    Field("mem_per_rank", Kind.SIZE, rival="mem", aliases=("mem_per_process",)),
    Field("mem_per_core", Kind.SIZE),
    Field("right_size", Kind.TRUTH,
          flag=("", "Reserve only the memory that similar tasks have used, up to --mem.")),
    Field("lfs", Kind.SIZE),
    Field("lfs_per_rank", Kind.SIZE, stored_as="lfs", rival="lfs", aliases=("lfs_per_process",)),
    Field("uses", Kind.COUNTS),

    # Where
    Field("queue", Kind.SCHEDULER_NAMES, aliases=("partition",),
          flag=("NAME", "The queue to use. With a,b, whichever starts first.")),
    Field("account", Kind.SCHEDULER_NAMES,
          flag=("NAME", "The account to charge. With a,b, whichever starts first.")),
    Field("directives", Kind.DIRECTIVES),
    Field("objective", Kind.CHOICE, choices=get_args(Objective)),
    Field("alone", Kind.TRUTH),
    Field("pilot", Kind.NAME),
    Field("tag", Kind.TAG, aliases=("tags",)),

    # Names
    Field("campaign", Kind.NAME),
    Field("group", Kind.NAME,
          flag=("NAME", "A name for a set of similar tasks. Default: the file's name.")),
    Field("name", Kind.NAME, aliases=("uid",),
          flag=("NAME", "A task's name, such as 'fit-{sample}'."),
          not_for_calls="calls are named after their functions. `group` names them all"),
    Field("metadata", Kind.JSON),

    # When
    Field("retries", Kind.WHOLE, bounds=(0, 1000),
          flag=("N", "Retry a failed task up to N times.")),
    Field("restartable", Kind.TRUTH),
    Field("requeue_status", None),
    Field("priority", Kind.WHOLE, bounds=(-(10**9), 10**9),
          flag=("N", "Higher numbers run first. At 1500 or more, tuiplan may cancel one of its "
                     "own waiting jobs to make room.")),
    Field("after", Kind.NAMES, flag=("NAMES", "Tasks or groups that must be done first.")),
    Field("after_any", Kind.NAMES,
          flag=("NAMES", "Tasks or groups that must end first, even if they fail.")),
    Field("after_ends", None),
    Field("inputs", Kind.FILES, decides_result=True, not_for_calls=_SAME_FILES,
          flag=("PATHS", "Files that a task reads. It comes after the tasks that make them.")),
    Field("outputs", Kind.FILES, decides_result=True, not_for_calls=_SAME_FILES,
          flag=("PATHS", "Files that a task must make, such as 'out/{sample}.bam'.")),
    Field("temporary", Kind.FILES, not_for_calls=_SAME_FILES),
    Field("strict", Kind.TRUTH, not_for_calls=_OWN_COMMAND),
    Field("also_reads", None),
    Field("template", None),
    Field("fans_out", None),
    Field("label", Kind.NAME, aliases=("task_type",),
          flag=("LABEL", "Sends a task to the machine file's analysis or production queues.")),
    Field("green", Kind.DURATION, stored_as="start_by",
          flag=("DURATION", "Wait up to this long for cleaner electricity.")),

    # Staging
    Field("input_staging", Kind.STAGING, decides_result=True, not_for_calls=_SAME_FILES),
    Field("output_staging", Kind.STAGING, decides_result=True, not_for_calls=_SAME_FILES),
    Field("sandbox", Kind.PATH, decides_result=True, not_for_calls=_SAME_FILES),
    Field("cleanup", Kind.TRUTH, decides_result=True),
    Field("stage_on_error", Kind.TRUTH),
)
# fmt: on

# Those that a user may give.
FIELDS = {field.name: field for field in _TABLE if field.kind}
# The attributes of `Task`, `Needs` and `Setup` that hold fields, and whether each decides.
DECIDES_RESULT = {field.stored_as or field.name: field.decides_result for field in _TABLE}


def of_kind(*kinds: Kind) -> tuple[str, ...]:
    """Return the names of the fields that are read in any of these ways."""
    return tuple(field.name for field in _TABLE if field.kind in kinds)


SHELL_FIELDS = of_kind(Kind.COMMAND, Kind.STEPS)
PATH_FIELDS = of_kind(Kind.PATH, Kind.FILES, Kind.STAGING)

_MAPS = of_kind(Kind.VARIABLES, Kind.JSON)
_OF_NEEDS = [name for name in Needs.__struct_fields__ if DECIDES_RESULT.get(name)]
_OF_SETUP = [name for name in Setup.__struct_fields__ if DECIDES_RESULT.get(name)]
_deciding_needs, _deciding_setup = attrgetter(*_OF_NEEDS), attrgetter(*_OF_SETUP)


def setup_key(setup: Setup) -> Hashable:
    """Return a key that is equal for equal setups. Their JSON may differ, and so is no key."""
    maps = {name: msgspec.json.encode(getattr(setup, name), order="sorted") for name in _MAPS}
    return replace(setup, **maps)


def result_key(needs: Needs, setup: Hashable) -> Hashable:
    """Return a key that is equal for two tasks of one command if they make the same result.

    `setup` is what `setup_key` has returned.
    """
    return _deciding_needs(needs), _deciding_setup(setup)


def changed_result(old: Task, new: Task) -> str | None:
    """Return the first field that differs, of those that decide the result."""
    if old.command != new.command:
        return "command"
    for before, after, names in (
        (old.needs, new.needs, _OF_NEEDS),
        (old.setup, new.setup, _OF_SETUP),
    ):
        if before != after:
            for name in names:
                if getattr(before, name) != getattr(after, name):
                    return name
    return None
