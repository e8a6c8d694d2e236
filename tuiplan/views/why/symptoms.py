"""What a failure's exit code and last words point to, and how to run it again."""

import math
import re
import signal
from collections.abc import Sequence
from typing import NamedTuple

from tuiplan.model.job import Changes
from tuiplan.model.site.machine import Machine
from tuiplan.views.why.answer import Fix

_NO_MEMORY = re.compile(
    r"MemoryError|std::bad_alloc|[Cc]annot allocate (memory|vector)|oom[-_]kill"
    r"|[Oo]ut [Oo]f [Mm]emory"
)
_NO_GPU_MEMORY = re.compile(r"(CUDA|HIP|GPU).{0,20}out of memory", re.IGNORECASE)
# The first that matches what it wrote.
_IN_ITS_WORDS = {
    r"No space left on device|Disk quota exceeded": "Free some space, or write elsewhere.",
    r"Stale file handle|Input/output error|Transport endpoint": (
        "The file system failed it, which may not happen again."
    ),
    r"ModuleNotFoundError|ImportError|error while loading shared libraries": (
        "A task has the environment of the shell that added it. Install what is missing there, "
        "or load it with `--set pre_exec='module load NAME'`."
    ),
    r"No such file or directory": (
        "Put the missing file in place. Relative paths start where the task was added, and "
        "compute nodes may not see the login node's /tmp."
    ),
}
_BY_SIGNAL = {
    signal.SIGSEGV: "The program crashed. Check its input, and its limit on the stack.",
    signal.SIGILL: "The program was built for another CPU than the node's. Build it for that one.",
    signal.SIGBUS: "A file that it had mapped was cut short, or shared memory was full.",
    signal.SIGXFSZ: "It wrote a larger file than `ulimit -f` allows.",
}
_MEND_IT = "Mend what made it fail."
THEN = " Then run it again."


class Symptoms(NamedTuple):
    exit_code: int | None
    lines: Sequence[str]
    memory: float | None  # MB that it had, or was seen to use


def meaning(exit_code: int | None) -> str:
    """What shells mean by it, if anything."""
    if exit_code == 127:
        return "a program was not found"
    if exit_code == 126:
        return "a program could not be executed"
    if exit_code and exit_code - 128 in signal.valid_signals():
        return f"signal {exit_code - 128}, {signal.strsignal(exit_code - 128)}"
    return ""


def twice(seconds: float) -> float:
    """In units that a command line shows exactly."""
    unit = 1 if seconds < 300 else 60 if seconds < 36_000 else 3600
    return math.ceil(2 * seconds / unit) * unit


def more_memory(machine: Machine, had: float | None, advice: str) -> Fix:
    nodes = [node for queue in machine.queues.values() for node in queue.nodes]
    most = max((node.memory or 0 for node in nodes), default=0) // 1024 * 1024 or math.inf
    if had and had >= most:
        return Fix(f"{advice} No node here has more, so make it need less.{THEN}")
    wanted = min(most, math.ceil(2 * (had or 2048) / 1024) * 1024)
    return Fix(f"{advice} Run it again with more.", Changes(mem=int(wanted)))


def fix_for(found: Symptoms, machine: Machine) -> Fix:
    said, killer = "\n".join(found.lines), (found.exit_code or 0) - 128
    if _NO_GPU_MEMORY.search(said):
        return Fix(f"Make it need less of the GPU's memory, or ask for a larger GPU.{THEN}")
    if _NO_MEMORY.search(said):
        return more_memory(machine, found.memory, "It ran out of memory.")
    if killer == signal.SIGKILL:
        return more_memory(machine, found.memory, "The usual cause is a lack of memory.")
    if found.exit_code == 126:
        return Fix(f"Make the program executable with chmod +x.{THEN}")
    advice = next((text for words, text in _IN_ITS_WORDS.items() if re.search(words, said)), None)
    by_signal = next((text for number, text in _BY_SIGNAL.items() if number == killer), None)
    return Fix((advice or by_signal or _MEND_IT) + THEN)


def is_not_found(found: Symptoms) -> bool:
    """The dynamic linker also exits with 127."""
    return found.exit_code == 127 and not any("shared libraries" in line for line in found.lines)
