"""A job's directory: all that the daemon and the job's runners say to each other.

The job's script runs `RUNNER job DIRECTORY`, where RUNNER is the home's zipapp under
`python -I -S`. That takes the claim, or exits if it loses. For a packed job on several nodes it
then has the scheduler start `RUNNER node DIRECTORY [SHARE]` on each.
"""

import json
import os
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NotRequired, TypedDict

from tuiplan.protocol import files

VERSION = 1

MANIFEST = "manifest.jsonl"
CLAIM = "claim"
CONTROL = "control.jsonl"
SCRIPT = "job.sh"
OUTPUT = "job.out"  # what the scheduler catches of the script's own output
BEFORE_PROLOGUE = "before.env"  # the script's `env -0`
HANDED_ON = "environment.json"  # what the script's process tells the runners on other nodes

Outcome = Literal["done", "failed", "timeout", "memory", "cancelled", "interrupted"]


class Origin(TypedDict):
    """Where tasks were added from."""

    cwd: str
    environment: dict[str, str]


class Header(TypedDict):
    """The manifest's first line. Each further line is an Entry."""

    version: int
    job: int
    name: str
    created: float
    owner: int  # the number of the claim under which it was written
    scheduler: str
    traits: dict[str, Any]  # every field of the model's Traits
    shape: dict[str, Any]  # every field of the model's Shape; an endless walltime is null
    plan: dict[str, Any]  # what was predicted of it, by the names of the model's Job
    shares: int  # one for each node, or one in all for a launched job
    launcher: str | None
    mpi: str | None  # srun's --mpi
    max_output: int  # MB
    memory_limit: int | None  # MB that a node's tasks may really use
    sandboxes: str  # the directory under which tasks get theirs
    origins: dict[str, Origin]
    stay: bool  # with nothing to start, wait for the control file until it says to leave
    remote: NotRequired[bool]  # it is started from a host outside the job, as under salloc
    share_cores: NotRequired[list[int]]  # where nodes differ from the shape


class Entry(TypedDict):
    """One task of a job."""

    node: int  # whose share it is in
    task: int
    attempt: int
    command: str
    seconds: float
    origin: str
    group: str
    name: NotRequired[str]
    time: NotRequired[float]  # the user's estimate
    booking: NotRequired[dict[str, Any]]  # the fields of the model's Booking that are set
    setup: NotRequired[dict[str, Any]]  # the fields of the model's Setup that are set
    priority: NotRequired[int]


class Claim(TypedDict):
    by: Literal["job", "daemon"]
    at: float
    scheduler_id: NotRequired[str]


class Control(TypedDict):
    """A line of the control file. The same line may come twice."""

    do: Literal["cancel", "add", "leave"]
    task: NotRequired[int]  # cancel
    attempt: NotRequired[int]
    entry: NotRequired[Entry]  # add
    origin: NotRequired[Origin]


class Record(TypedDict, total=False):
    """A line of a journal. Each has `e` and `t`, and the keys listed for its kind.

    hello   version, host, deadline       the first line
    start   task, attempt, worker, cores; host, where it is not the runner's
    output  task, attempt, stream (1 or 2), offset, size: a stretch of the node's log
    end     task, attempt, outcome; exit_code, reason, cpu, rss (MB), mem (MB booked), where known;
            wall, if the job's time limit cut it off
    drop    task, attempt: this runner has not started it, and never will
    alive   nothing: written each minute, to bound the attempts of a runner that dies
    bye     reason                        the last line: nothing runs, and nothing more will start
    """

    e: Literal["hello", "start", "output", "end", "drop", "alive", "bye"]
    t: float
    version: int
    host: str
    deadline: float | None
    task: int
    attempt: int
    worker: int
    cores: float
    stream: int
    offset: int
    size: int
    outcome: Outcome
    exit_code: int
    reason: str
    cpu: float
    rss: float
    mem: int
    wall: bool


def journal_path(directory: str, node: int) -> str:
    return os.path.join(directory, f"journal-{node}.jsonl")


def log_path(directory: str, node: int) -> str:
    return os.path.join(directory, f"log-{node}")


def write_manifest(directory: str, header: Header, entries: Iterable[Entry]) -> None:
    if not files.create(
        os.path.join(directory, MANIFEST), [files.encode(header), *map(files.encode, entries)]
    ):
        raise FileExistsError(f"{directory} already has a manifest")


def read_header(directory: str) -> Header:
    with open(os.path.join(directory, MANIFEST), "rb") as file:
        header: Header = json.loads(file.readline())
    return header


def read_entries(directory: str) -> Iterator[Entry]:
    with open(os.path.join(directory, MANIFEST), "rb") as file:
        file.readline()
        yield from map(json.loads, file)


def take_claim(directory: str, claim: Claim) -> bool:
    return files.create(os.path.join(directory, CLAIM), [files.encode(claim)])


def read_claim(directory: str) -> Claim | None:
    try:
        with open(os.path.join(directory, CLAIM), "rb") as file:
            claim: Claim = json.load(file)
    except FileNotFoundError:
        return None
    return claim


def append_control(directory: str, lines: Iterable[Control]) -> None:
    with open(os.path.join(directory, CONTROL), "ab") as file:
        # The line break ends whatever a writer that crashed left behind.
        file.write(b"\n" + b"".join(map(files.encode, lines)))
        file.flush()
        os.fsync(file.fileno())
