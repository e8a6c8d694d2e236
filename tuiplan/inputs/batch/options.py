"""The options of sbatch. Those of qsub are translated into them."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from tuiplan.inputs import getopt, values
from tuiplan.model.directives import MEMORY_FLAGS
from tuiplan.model.errors import InputError

_T = TypeVar("_T")

# These say what one run of the script needs, or how it starts.
_OF_THE_TASK = """array chdir cpus-per-gpu cpus-per-task dependency error export gpus gpus-per-node
    gpus-per-task gres input job-name mem mem-per-cpu mem-per-gpu mincpus nodes ntasks
    ntasks-per-node open-mode output partition account tasks-per-node time tmp wrap"""
# These go to the job that runs it, as they are.
OF_THE_JOB = frozenset(
    """acctg-freq comment constraint contiguous cpu-freq delay-boot exclude gpu-freq gres-flags hint
    licenses mail-type mail-user mcs-label network nice power prefer priority profile qos
    reservation switches threads-per-core wckey""".split()  # noqa: SIM905
)
_SHARED = "tasks share their job's nodes"
_IN_SRUN = "give it to srun in the script"
REFUSED = {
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
_OPTIONAL = ("exclusive", "nice", "get-user-env", "propagate", "no-kill")
_FLAGS = """contiguous hold ignore-pbs no-requeue overcommit oversubscribe parsable quiet reboot
    requeue spread-job test-only use-min-nodes verbose wait"""
_FLAG_NAMES = {*_FLAGS.split(), *_OPTIONAL}
_SHORT = """a:array A:account b:begin B:extra-node-info c:cpus-per-task C:constraint d:dependency
    D:chdir e:error F:nodefile G:gpus H:hold i:input J:job-name k:no-kill L:licenses m:distribution
    M:clusters n:ntasks N:nodes o:output O:overcommit p:partition q:qos Q:quiet s:oversubscribe
    S:core-spec t:time v:verbose w:nodelist W:wait x:exclude"""
GRAMMAR = getopt.Grammar(
    valued={*_OF_THE_TASK.split(), *OF_THE_JOB, *REFUSED} - _FLAG_NAMES,
    flags=_FLAG_NAMES,
    short={pair[0]: pair[2:] for pair in _SHORT.split()},
    optional=_OPTIONAL,
    unknown="is not an option of sbatch that tuiplan knows",
)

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


class Option(NamedTuple):
    name: str  # sbatch's long one, where it has one
    value: str
    spelt: str
    place: str
    native: str | None = None  # the directive of qsub that it came from

    def error(self, cause: object) -> InputError:
        return InputError(f"{self.place}: {self.spelt}: {cause}")

    def refusal(self, why: str) -> InputError:
        word = shlex.quote(self.spelt.lstrip("-").rpartition(" ")[2])
        return InputError(
            f"{self.place}: {self.spelt} cannot be honoured: {why}. Take it out, or leave it "
            f"out with `tuiplan sbatch --ignore={word}`"
        )


class Options(dict[str, Option]):
    """The one that counts, of each name."""

    @classmethod
    def of(cls, given: Iterable[Option], ignored: Iterable[str] = ()) -> "Options":
        """A later one wins."""
        found, left_out = cls(), {word.lstrip("-") for word in ignored}
        for option in given:
            if left_out.isdisjoint((option.name, option.spelt.lstrip("-").rpartition(" ")[2])):
                for rival in next((names for names in _RIVALS if option.name in names), ()):
                    found.pop(rival, None)
                found[option.name] = option
        return found

    def text(self, name: str, default: str = "") -> str:
        return self[name].value if name in self else default

    def read(self, name: str, convert: Callable[[str], _T]) -> _T | None:
        try:
            return convert(self[name].value) if name in self else None
        except InputError as error:
            raise self[name].error(error) from error


def placed(found: Iterable[getopt.Found], place: str) -> list[Option]:
    same = {"tasks-per-node": "ntasks-per-node"}
    return [Option(same.get(name, name), value or "", spelt, place) for name, value, spelt in found]


def of_directive(line: str, place: str) -> list[Option]:
    try:
        found, rest = getopt.scan(shlex.split(line, comments=True), GRAMMAR)
    except ValueError as error:
        raise InputError(f"{place}: {error}") from error
    if rest and rest[0] in ("hetjob", "packjob"):
        raise InputError(f"{place}: {rest[0]} cannot be honoured: a task has one shape")
    if rest:
        raise InputError(f"{place}: {values.shown(rest[0])} is neither an option nor its value")
    return placed(found, place)


def of_environment(environment: Mapping[str, str]) -> Iterator[Option]:
    for ending, name in _VARIABLES.items():
        if (value := environment.get(variable := f"SBATCH_{ending}")) is None:
            continue
        if name in GRAMMAR.valued:
            if value:
                yield Option(name, value, f"--{name}", f"${variable}")
        elif value.lower() not in ("0", "no"):
            yield Option(
                name, value if value in ("user", "mcs") else "", f"--{name}", f"${variable}"
            )
