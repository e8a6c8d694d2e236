"""Memory that a task's processes share counts once, while they start other programs and end."""

import os
import signal
import subprocess
import sys

import pytest

from tests.runner.running import Run
from tests.runner.test_use import OFTEN, samples_of
from tests.support import until
from tuiplan.runner.node import marks, memory, processes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")

HOLDS_100_MB = """
import os, signal, time

def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.05)

held = b"x" * (100 << 20)
"""

# As under `subprocess` and `system`, the child is made by vfork. It opens the pipe before its exec.
SPAWNS = """
opens_the_pipe = (os.POSIX_SPAWN_OPEN, 0, "pipe", os.O_RDONLY, 0)
os.waitpid(os.posix_spawnp("true", ["true"], {}, file_actions=[opens_the_pipe]), 0)
"""

FORKS = """
signal.signal(signal.SIGUSR1, lambda *_: os.execvp("sleep", ["sleep", "100"]))
for _ in range(7):
    if not os.fork():
        wait_for("helpers-end")
        os._exit(0)
wait_for("end")
"""


def command_of(directory, code):
    (directory / "task.py").write_text(HOLDS_100_MB + code)
    return [sys.executable, "-S", "task.py"]


def start(directory, code, *, mb):
    task = {"command": " ".join(command_of(directory, code)), "booking": {"mem": mb}}
    return Run(directory, [task], header=OFTEN | {"memory_limit": mb})


def wait_until_measured(run):
    """Wait for two more samples, as the first may be taken already, or for the task's end."""
    before = len(samples_of(run, 1))
    until(lambda: len(samples_of(run, 1)) >= before + 2 or run.records("end"))


def pythons_below(ancestor, *, count):
    """Return the processes that run the task's code, if there are just so many."""
    members = processes.with_descendants(processes.children_of(ancestor))
    pids = [pid for pid in members if b"\0task.py\0" in processes.read(f"/proc/{pid}/cmdline")]
    return pids if len(pids) == count else None


def test_a_child_that_borrows_its_parents_memory_adds_nothing(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    run = start(tmp_path, SPAWNS, mb=150)
    try:
        _, child = until(lambda: pythons_below(run.process.pid, count=2))
        as_sstat_sees_it = memory.used_mb(marks.kin_of(child))
        wait_until_measured(run)
    finally:
        with (tmp_path / "pipe").open("r+b", buffering=0):
            (end,) = run.ends()
    assert end["outcome"] == "done", end["reason"]
    assert 100 < end["rss"] < 120
    assert 100 < as_sstat_sees_it < 120


class ExecOnceRead(dict):
    """Processes whose helpers each start another program as soon as their turn is over."""

    def items(self):
        parent, *helpers = super().items()
        yield parent
        for pid, process in helpers:
            yield pid, process
            os.kill(pid, signal.SIGUSR1)
            until(lambda pid=pid: processes.program_of(pid) == "sleep")


def test_helpers_that_start_other_programs_during_a_measure_do_not_swell_it(tmp_path):
    with subprocess.Popen(command_of(tmp_path, FORKS), cwd=tmp_path, process_group=0) as task:
        try:
            until(lambda: pythons_below(task.pid, count=7))
            members = processes.with_descendants([task.pid])
            assert 100 < memory.used_mb(members) < 120
            assert memory.used_mb(ExecOnceRead(members)) < 120
        finally:
            os.killpg(task.pid, signal.SIGKILL)


@pytest.mark.sweep
def test_what_the_helpers_shared_still_counts_once_they_have_ended(tmp_path):
    run = start(tmp_path, FORKS, mb=400)
    try:
        until(lambda: pythons_below(run.process.pid, count=8))
        wait_until_measured(run)
        assert 100 < samples_of(run, 1)[-1].mem < 130
        (tmp_path / "helpers-end").touch()
        until(lambda: pythons_below(run.process.pid, count=1))
        wait_until_measured(run)
        assert 100 < samples_of(run, 1)[-1].mem < 130
    finally:
        (tmp_path / "helpers-end").touch()
        (tmp_path / "end").touch()
        run.ends()
