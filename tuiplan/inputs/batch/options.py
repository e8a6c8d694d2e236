"""Reads the options of sbatch. Those of qsub are translated into them."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from tuiplan.getopt import scanner
from tuiplan.getopt.sbatch import GRAMMAR
from tuiplan.inputs import borrowed_options
from tuiplan.inputs.text import values
from tuiplan.model.errors import InputError
from tuiplan.model.site.directives import MEMORY_FLAGS

_T = TypeVar("_T")

# These say what one run of the script needs, or how it starts.
_OF_THE_TASK = scanner.names(
    """account array chdir cpus-per-gpu cpus-per-task dependency error exclusive export gpus
    gpus-per-node gpus-per-task gres input job-name mem mem-per-cpu mem-per-gpu mincpus no-requeue
    nodes ntasks ntasks-per-node open-mode output partition requeue time tmp wrap"""
)
_OF_THE_COMMAND = scanner.names("ignore-pbs parsable quiet verbose wait")
# These go to the job that runs it, as they are.
OF_THE_JOB = scanner.names(
    """acctg-freq comment constraint contiguous cpu-freq delay-boot exclude gpu-freq gres-flags hint
    licenses mail-type mail-user mcs-label network nice power prefer priority profile qos
    reservation switches threads-per-core wckey"""
)
_SHARED = "tasks share their job's nodes"
_IN_SRUN = "give it to srun in the script"
_OTHERS = GRAMMAR.names - _OF_THE_TASK - _OF_THE_COMMAND - OF_THE_JOB
REFUSED = {
    **dict.fromkeys(_OTHERS, "a task has nothing like it"),
    **dict.fromkeys(("begin", "deadline", "hold"), "`tuiplan pause` and `resume` hold work back"),
    **dict.fromkeys(("clusters", "cluster-constraint"), "the machine file names the cluster"),
    **dict.fromkeys(("nodelist", "nodefile"), "tuiplan chooses how many nodes a job has"),
    **dict.fromkeys(("distribution", "gpu-bind", "mem-bind", "overcommit"), _IN_SRUN),
    **dict.fromkeys(("ntasks-per-socket", "ntasks-per-gpu", "gpus-per-socket"), _IN_SRUN),
    **dict.fromkeys(("cores-per-socket", "sockets-per-node", "extra-node-info"), _SHARED),
    **dict.fromkeys(("core-spec", "thread-spec", "oversubscribe", "reboot", "no-kill"), _SHARED),
    **dict.fromkeys(("bb", "bbf", "container", "batch", "spread-job", "use-min-nodes"), _SHARED),
    **dict.fromkeys(("uid", "gid"), "tasks run as the user who adds them"),
    **dict.fromkeys(("export-file", "get-user-env"), "use --export"),
    **dict.fromkeys(("time-min", "signal"), "`--set checkpoint=2m` warns a task, and continues it"),
    "ntasks-per-core": "each rank takes whole cores",
    "propagate": "the site's own setting applies",
    "kill-on-invalid-dep": "a task whose parent has failed is blocked",
    "wait-all-nodes": "a task starts when its own nodes are ready",
    "test-only": "`tuiplan plan SCRIPT` shows what would be submitted",
}
UNKNOWN = "is not an option of sbatch that tuiplan knows"

# A variable is SBATCH_ and its option's name, but for the first five.
_VARIABLES = {
    "ARRAY_INX": "array",
    "TIMELIMIT": "time",
    "MEM_PER_NODE": "mem",
    "REQ_SWITCH": "switches",
    "BURST_BUFFER": "bb",
} | {
    name.upper().replace("-", "_"): name
    for name in """account acctg-freq batch clusters constraint container core-spec cpus-per-gpu
    delay-boot distribution error exclusive export get-user-env gpus gpus-per-node gpus-per-task
    gpu-bind gpu-freq gres gres-flags hint ignore-pbs input job-name mem-bind mem-per-cpu
    mem-per-gpu network no-kill no-requeue open-mode output overcommit partition power profile qos
    requeue reservation signal spread-job threads-per-core thread-spec use-min-nodes wait
    wait-all-nodes wckey""".split()  # noqa: SIM905
}
_RIVALS = ([flag[2:] for flag in MEMORY_FLAGS], ["requeue", "no-requeue"])


class ScriptOption(NamedTuple):
    name: str  # sbatch's long one, where it has one
    value: str
    spelt: str
    place: str
    native: str | None = None  # the directive of qsub that it came from

    @property
    def bare(self) -> str:
        """The word by which `--ignore` names it: `p` for `-p`, and `place` for `-l place`."""
        return self.spelt.lstrip("-").rpartition(" ")[2]

    def error(self, cause: object) -> InputError:
        return InputError(f"{self.place}: {self.spelt}: {cause}")

    def refusal(self, why: str) -> InputError:
        return InputError(
            f"{self.place}: {self.spelt} cannot be honoured: {why}. Take it out, or leave it "
            f"out with `tuiplan sbatch --ignore={shlex.quote(self.bare)}`"
        )


class ScriptOptions(dict[str, ScriptOption]):
    """The options that count, by their names."""

    @classmethod
    def of(cls, given: Iterable[ScriptOption], ignored: Iterable[str] = ()) -> "ScriptOptions":
        """Collect options, of which a later one replaces an earlier one or its rival."""
        options, left_out = cls(), {word.lstrip("-") for word in ignored}
        for option in given:
            if left_out.isdisjoint((option.name, option.bare)):
                for rival in next((names for names in _RIVALS if option.name in names), ()):
                    options.pop(rival, None)
                options[option.name] = option
        return options

    def text(self, name: str, default: str = "") -> str:
        return self[name].value if name in self else default

    def read(self, name: str, convert: Callable[[str], _T]) -> _T | None:
        try:
            return convert(self[name].value) if name in self else None
        except InputError as error:
            raise self[name].error(error) from error


def placed(options: Iterable[scanner.Option], place: str) -> list[ScriptOption]:
    return [ScriptOption(option.name, option.value or "", option.flag, place) for option in options]


def of_directive(line: str, place: str) -> list[ScriptOption]:
    try:
        options, rest = borrowed_options.read(shlex.split(line, comments=True), GRAMMAR, UNKNOWN)
    except ValueError as error:
        raise InputError(f"{place}: {error}") from error
    if rest and rest[0] in ("hetjob", "packjob"):
        raise InputError(f"{place}: {rest[0]} cannot be honoured: a task has one shape")
    if rest:
        raise InputError(f"{place}: {values.shown(rest[0])} is neither an option nor its value")
    return placed(options, place)


def of_environment(environment: Mapping[str, str]) -> Iterator[ScriptOption]:
    for ending, name in _VARIABLES.items():
        if (value := environment.get(variable := f"SBATCH_{ending}")) is None:
            continue
        if name in GRAMMAR.valued:
            if value:
                yield ScriptOption(name, value, f"--{name}", f"${variable}")
        elif value.lower() not in ("0", "no"):
            scope = value if value in ("user", "mcs") else ""  # of --exclusive
            yield ScriptOption(name, scope, f"--{name}", f"${variable}")
