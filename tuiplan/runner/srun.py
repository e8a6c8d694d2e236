"""The `srun` that a task finds first. It starts the real one within the task's booking.

Slurm knows only the shared job. Left alone, a step would wait for CPUs that the runners' own step
holds, or take those of every other task.
"""

import contextlib
import fcntl
import json
import os
import re
import shlex
import signal
import sys
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple, NoReturn, NotRequired, TypedDict

from tuiplan.resources.gpus import GPU_VARIABLES
from tuiplan.resources.hostlist import expand_hosts

BOOKING = "TUIPLAN_TASK_BOOKING"
_CPUS_OF_A_RANK = ("SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_TRES_PER_TASK")

_SHORT = {
    **{"n": "ntasks", "c": "cpus-per-task", "N": "nodes", "w": "nodelist", "x": "exclude"},
    **{"m": "distribution", "r": "relative", "G": "gpus", "F": "nodefile"},
    **{"O": "overcommit", "V": "version", "h": "help"},
}
_SHORT_FLAGS = "EHOQVXZhlsuv"  # they take no value
_SHORT_OPTIONAL = "IKk"  # only one that is attached
_FLAGS = frozenset(
    """bcast compress contiguous disable-status exact exclusive external-launcher help hold
    immediate interactive kill-on-bad-exit label multi-prog nice no-allocate no-kill oom-kill-step
    overcommit overlap oversubscribe preserve-env propagate pty quiet quit-on-interrupt reboot
    resv-ports send-libs spread-job stepmgr test-only unbuffered usage use-min-nodes verbose
    version whole x11""".split()  # noqa: SIM905
)
_LAYS_OUT = {"nodelist", "nodefile", "relative", "exclude"}
# Each starts all of a node's ranks. Open MPI names no nodes when it wants all of the task's.
_MPI_DAEMONS = {"orted", "prted"}
_OF_SHARING = {"exact", "exclusive", "overlap", "whole"}
_OF_GPUS = re.compile(r"gres(-flags)?|gpus(-per-\w+)?|gpu-bind|(cpus|mem|ntasks)-per-gpu")


class Booking(TypedDict):
    job: NotRequired[str]
    all: NotRequired[str]  # the job's nodes, as Slurm lists them
    nodes: list[tuple[str, int, int, int]]  # a host, and the task's cores, GPUs and MB there
    cpus: list[int]  # if it is pinned, the same number for each of its cores
    is_held: bool  # its cores are a runner's, so that Slurm cannot give a step its own
    books_memory: bool
    binds: bool  # Slurm can bind a step to cores
    lock: str  # a file with one byte for each core, which the task's steps take turns at


def variables(
    booking: Booking, directory: str, of_task: Mapping[str, str], of_job: Mapping[str, str]
) -> dict[str, str]:
    """What makes a task find the stand-in, which is in `directory`."""
    job = {"job": of_job.get("SLURM_JOB_ID", ""), "all": of_job.get("SLURM_JOB_NODELIST", "")}
    return {
        "PATH": f"{directory}:{of_task.get('PATH', os.defpath)}",
        BOOKING: json.dumps({**booking, **job}, separators=(",", ":")),
        "SLURM_OVERLAP": "1",  # so that an srun which is called by its path does not hang
    }


def stand_in() -> str:
    runner = shlex.join([sys.executable, "-I", "-S", os.path.abspath(sys.argv[0]), "srun"])
    # Python may have a library path of its own, which the task's must not replace.
    own = shlex.quote(os.environ.get("LD_LIBRARY_PATH", ""))
    return (
        '#!/bin/sh\nexport TUIPLAN_TASK_LIBRARIES="${LD_LIBRARY_PATH+=$LD_LIBRARY_PATH}"\n'
        f'LD_LIBRARY_PATH={own} exec {runner} "${{0%/*}}" "$@"\n'
    )


class Option(NamedTuple):
    name: str
    value: str
    words: list[str]


def split(words: list[str]) -> tuple[list[Option], list[str]]:
    """srun's options, and the program that follows them."""
    options, rest = [], list(words)
    while rest and rest[0].startswith("-") and (word := rest.pop(0)) != "--":
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            takes_next = not equals and name not in _FLAGS
        else:
            flags = word[1:].removesuffix(word[1:].lstrip(_SHORT_FLAGS))
            options += [Option(_SHORT.get(flag, flag), "", [f"-{flag}"]) for flag in flags]
            if not (tail := word[1 + len(flags) :]):
                continue
            name, value, word = _SHORT.get(tail[0], tail[0]), tail[1:], f"-{tail}"
            takes_next = not value and tail not in _SHORT_OPTIONAL
        more = [rest.pop(0)] if takes_next and rest else []
        options.append(Option(name.replace("_", "-"), more[0] if more else value, [word, *more]))
    return options, rest


class Step(NamedTuple):
    ranks: int
    cpus: int  # for each rank
    nodes: int | None


def _asked(given: dict[str, str], booking: Booking) -> Step:
    def number(option: str, variable: str = "") -> int | None:
        digits = re.match(r"\d+", given.get(option) or os.environ.get(variable, ""))
        return int(digits[0]) or None if digits else None

    nodes, each = number("nodes"), number("ntasks-per-node")
    ranks = number("ntasks") or (each and each * (nodes or len(booking["nodes"])))
    ranks = ranks or number("", "SLURM_NTASKS") or 1
    cores = sum(cores for _, cores, _, _ in booking["nodes"])
    # Where only the script's header names threads, more ranks than it names get fewer.
    cpus = number("cpus-per-task", "SRUN_CPUS_PER_TASK") or max(
        1, min(number("", "SLURM_CPUS_PER_TASK") or 1, cores // ranks)
    )
    return Step(ranks, cpus, nodes or (each and -(-ranks // each)))


def lay_out(step: Step, free: Counter[str]) -> list[str] | None:
    """The host of each rank, given the free cores. None if they do not fit."""
    room = {host: cores // step.cpus for host, cores in free.items() if cores >= step.cpus}
    if step.nodes:
        roomiest = sorted(room, key=room.__getitem__, reverse=True)[: min(step.nodes, step.ranks)]
        if len(roomiest) < min(step.nodes, step.ranks):
            return None
        turns = [host for turn in range(step.ranks) for host in roomiest if turn < room[host]]
        hosts = sorted(turns[: step.ranks], key=list(room).index)
    else:
        hosts = [host for host, ranks in room.items() for _ in range(ranks)][: step.ranks]
    return hosts if len(hosts) == step.ranks else None


def _take_turn(step: Step, booking: Booking, lock: int) -> tuple[list[str], list[int]]:
    """Wait for cores, as in a job of the task's own. They stay locked until srun has ended."""
    owners = [host for host, cores, _, _ in booking["nodes"] for _ in range(cores)]
    if lay_out(step, Counter(owners)) is None:
        _fail(
            f"this step asks for {step.ranks} x {step.cpus} CPUs"
            + (f" on {step.nodes} nodes" if step.nodes and step.nodes > 1 else "")
            + f", and the task has {len(owners)} on {len(booking['nodes'])}: "
            "add it with more --ranks or --threads"
        )
    while True:
        fcntl.lockf(lock, fcntl.LOCK_EX, 1, len(owners))  # one chooses at a time
        free = []
        for core in range(len(owners)):
            with contextlib.suppress(BlockingIOError, PermissionError):
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, core)
                free.append(core)
        hosts, taken = lay_out(step, Counter(owners[core] for core in free)), []
        wanted = Counter((hosts or []) * step.cpus)
        for core in free:
            wanted[owners[core]] -= 1
            if wanted[owners[core]] >= 0:
                taken.append(core)
            else:
                fcntl.lockf(lock, fcntl.LOCK_UN, 1, core)
        if hosts:
            fcntl.lockf(lock, fcntl.LOCK_UN, 1, len(owners))
            return hosts, taken
        time.sleep(0.1)  # it keeps its place, so the others wait without looking


def _masks(booking: Booking, cores: Iterable[int], ranks: int) -> str:
    each = len(booking["cpus"]) // booking["nodes"][0][1]
    cpus = [cpu for core in cores for cpu in booking["cpus"][core * each : (core + 1) * each]]
    size = len(cpus) // ranks
    masks = [sum(1 << cpu for cpu in cpus[at * size : (at + 1) * size]) for at in range(ranks)]
    return "mask_cpu:" + ",".join(map(hex, masks))


def _placing(
    given: dict[str, str], program: str, booking: Booking, lock: int
) -> tuple[list[str], set[str]]:
    """Options that keep a step on the task's nodes and cores, and the user's that they replace."""
    own = [host for host, _, _, _ in booking["nodes"]]
    if "nodelist" in given and not set(expand_hosts(given["nodelist"])) <= set(own):
        _fail(f"this step asks for {given['nodelist']}, and the task has {','.join(own)}")
    if given.keys() & {*_LAYS_OUT, "overlap", "overcommit"} or program in _MPI_DAEMONS:
        others = [host for host in expand_hosts(booking["all"]) if host not in own]
        others += expand_hosts(given.get("exclude", ""))
        binding = _masks(booking, range(booking["nodes"][0][1]), 1) if booking["cpus"] else "none"
        words = ["--overlap", "--whole", f"--cpu-bind={binding}"]
        return words + [f"--exclude={','.join(others)}"] * bool(others), {"exclude", "cpu-bind"}
    step = _asked(given, booking)
    hosts, cores = _take_turn(step, booking, lock)
    words = [f"--ntasks={step.ranks}", f"--cpus-per-task={step.cpus}"]
    replaced = {"ntasks", "cpus-per-task", "nodes", "ntasks-per-node"}
    for name in ("SLURM_NNODES", "SLURM_JOB_NUM_NODES"):
        os.environ[name] = str(len(set(hosts)))
    if len(set(hosts)) == 1:
        words += ["--nodes=1", f"--nodelist={hosts[0]}"]
    else:
        os.environ["SLURM_HOSTFILE"] = path = f"{booking['lock']}-{cores[0]}"
        with open(path, "w") as file:
            file.writelines(f"{host}\n" for host in hosts)
        words, replaced = [*words, "--distribution=arbitrary"], {*replaced, "distribution"}
    if booking["is_held"]:
        binding = _masks(booking, cores, step.ranks) if booking["cpus"] else "none"
        return [*words, "--overlap", "--whole", f"--cpu-bind={binding}"], {*replaced, "cpu-bind"}
    return [*words, "--exact", *_parts(given, booking)], replaced


def _parts(given: dict[str, str], booking: Booking) -> list[str]:
    """A step takes all of the job's memory and GPUs unless it is told its part."""
    _, cores, gpus, mem = booking["nodes"][0]
    os.environ.pop("SLURM_MEM_PER_NODE", None)
    words = []
    if not any(map(_OF_GPUS.fullmatch, given)):
        words.append(f"--gres=gpu:{gpus}" if gpus else "--gres=none")
    if booking["books_memory"] and not any(name.startswith("mem") for name in given):
        words.append(f"--mem-per-cpu={max(1, mem // cores)}M")
    return words


def _fail(message: str) -> NoReturn:
    sys.exit(f"srun: error: {message}")


def main(own_directory: str, words: list[str]) -> NoReturn:
    if libraries := os.environ.pop("TUIPLAN_TASK_LIBRARIES"):
        os.environ["LD_LIBRARY_PATH"] = libraries[1:]
    else:
        del os.environ["LD_LIBRARY_PATH"]
    path = [each for each in os.environ["PATH"].split(":") if each != own_directory]
    os.environ["PATH"] = ":".join(path)
    options, program = split(words)
    given = {option.name: option.value for option in options}
    if program and BOOKING in os.environ:
        booking: Booking = json.loads(os.environ.pop(BOOKING))
        os.set_inheritable(lock := os.open(booking["lock"], os.O_RDWR | os.O_CREAT, 0o600), True)
        os.environ.pop("SLURM_OVERLAP", None)
        ours, replaced = _placing(given, os.path.basename(program[0]), booking, lock)
        ours = [word for word in ours if booking["binds"] or not word.startswith("--cpu-bind")]
        if "--whole" in ours:
            replaced |= {"cpus-per-task"}
            ours, again = _without_cpus(ours, given)
            program = program if "multi-prog" in given else ["env", again, *program]
        if booking["is_held"] and "multi-prog" not in given:  # Slurm would show all of the job's
            replaced |= set(filter(_OF_GPUS.fullmatch, given))
            program = ["env", *_own_gpus(), "SLURM_OVERLAP=1", *program]
        kept = [each.words for each in options if each.name not in replaced | _OF_SHARING]
        words = [f"--jobid={booking['job']}", *ours, *(w for each in kept for w in each), *program]
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp("srun", ["srun", *words])
    except OSError as error:
        _fail(f"Slurm's srun cannot be started: {error.strerror}")


def _without_cpus(ours: list[str], given: dict[str, str]) -> tuple[list[str], str]:
    """Slurm 24.11 ignores --whole, and says so, wherever it finds a number of CPUs for a rank.

    Returns the other options, and the variable by which the ranks still learn that number.
    """
    named = dict(word.partition("=")[::2] for word in ours).get("--cpus-per-task")
    cpus = named or given.get("cpus-per-task") or os.environ.get("SLURM_CPUS_PER_TASK", "1")
    for name in _CPUS_OF_A_RANK:
        os.environ.pop(name, None)
    others = [word for word in ours if not word.startswith("--cpus-per-task")]
    return others, f"SLURM_CPUS_PER_TASK={cpus}"


def _own_gpus() -> list[str]:
    unset = [f"--unset={name}" for name in GPU_VARIABLES if name not in os.environ]
    return unset + [f"{name}={os.environ[name]}" for name in GPU_VARIABLES if name in os.environ]
