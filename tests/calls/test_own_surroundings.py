"""A call owns its scratch and its processes, though its interpreter serves many."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.calls.functions import is_alive
from tuiplan.api import Executor

pytestmark = pytest.mark.xdist_group("surroundings")


def test_a_call_finds_its_tmpdir_empty_and_has_an_id_of_its_own(pool):
    def litter(number):
        found = os.listdir(tempfile.gettempdir())  # noqa: PTH208
        Path(tempfile.gettempdir(), str(number)).touch()
        return found, os.environ["TUIPLAN_TASK_JOB_ID"], os.getpid()

    found, ids, pids = zip(*pool.map(litter, range(12)), strict=True)
    assert not any(found)
    assert len(set(ids)) == 12
    assert len(set(pids)) < 12


@pytest.mark.parametrize("line", ["exec sleep 99", "setsid sleep 99 > /dev/null 2>&1 & echo $!"])
def test_what_a_call_leaves_running_has_gone_when_its_result_comes(pool, line):
    def leave():
        child = subprocess.Popen(["sh", "-c", line], stdout=subprocess.PIPE)
        return int(child.communicate()[0]) if "&" in line else child.pid

    assert not is_alive(pool.submit(leave).result())
    assert pool.submit(abs, -1).result() == 1


def test_what_an_initializer_has_started_lives_on_between_calls(local):
    def serve():
        os.environ["SERVER"] = str(subprocess.Popen(["sleep", "99"]).pid)

    def ask(_):
        return os.environ["SERVER"], Path(f"/proc/{os.environ['SERVER']}/cwd").exists()

    with Executor(initializer=serve) as pool:
        answers = list(pool.map(ask, range(12)))
    assert all(is_up for _, is_up in answers)
    assert len(set(answers)) < 12
