"""One file or folder of a home with jobs out is deleted. `make purges` tries them all."""

import itertools
import os
import shutil
import subprocess
import sys

import pytest

from tests.faults.purges import DRIVERS, delete_and_finish, kind_of, paths_at
from tests.support import until, until_exists
from tuiplan.model.task import UNFINISHED


def last_of_each_kind(moment):
    return {kind_of(path): number for number, path in enumerate(paths_at(moment))}


def test_tasks_whose_journal_was_deleted_do_not_run_again():
    journal = last_of_each_kind("unread")["jobs/N/journal-N.jsonl"]
    delete_and_finish("unread", "a new process", journal)


@pytest.mark.sweep
def test_a_file_of_each_kind_can_be_deleted():
    kinds = last_of_each_kind("unread").values()
    for number, driver in zip(kinds, itertools.cycle(DRIVERS)):
        delete_and_finish("unread", driver, number)


@pytest.mark.sweep
def test_a_task_is_cancelled_through_a_control_file_that_was_deleted():
    (control,) = (
        number for number, path in enumerate(paths_at("read")) if path.match("endless*/control*")
    )
    delete_and_finish("read", "the same process", control)


# What the simulated backend does not use: each with the words that explain a task that is not done.
WITH_REAL_RUNNERS = {
    "jobs/*/local.txt": None,
    "jobs/*/journal-*": "whose record of attempts is missing",
    "jobs/*/log-*": "its log is damaged or gone",
    "jobs/*/reserve-*": None,
    "jobs/*/job.*": None,
    "jobs/*": "whose record of attempts is missing",
    "runners": None,
    "pools": None,
    "owners": None,
    "owners/daemon@*": None,
    "db": None,
    "logs": None,
    "daemon.log": None,
    "leases": None,
    "leases/*": None,
    "calls": "No such file",
    "calls/*.calls": "arguments are no longer kept",
    "calls/worker-*": "No such file",
    "scripts": "No such file",
    "scripts/*.sh": "No such file",
    "scripts/*.script": "No such file",
    "scripts/*.json": None,
}
PROGRAM = """
from tuiplan.api import Executor
with Executor() as pool:
    print(pool.submit(lambda: print("call", file=open("ran", "a"), flush=True) or 42).result())
"""
ALL = bool(os.environ.get("TUIPLAN_ALL_FILES"))


def _status(user):
    return user.tuiplan("status", "--json", status=None).stdout


@pytest.mark.sweep
@pytest.mark.parametrize("pattern", WITH_REAL_RUNNERS if ALL else ["jobs/*/local.txt", "owners"])
def test_with_a_daemon_a_script_and_a_call_all_is_done_or_explained(user, pattern):
    user.init("scheduler = 'local'\n[node]\ncores = 1\n")
    user.tuiplan("add", "--", f"echo task >> ran; {until_exists('go')}")
    user.daemon("start")
    until(lambda: user.counts() == {"running": 1})
    user.tuiplan("sbatch", user.write("job.sh", "#!/bin/sh\necho script >> ran\n"))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with user.spawn(sys.executable, "-c", PROGRAM, **pipes) as program:
        try:
            until(lambda: sum(user.counts().values()) == 3)
            paths = list(user.home.glob(pattern))
            assert paths
            for path in paths:
                doomed = path.rename(user.directory / "doomed")  # as the daemon writes meanwhile
                shutil.rmtree(doomed) if doomed.is_dir() else doomed.unlink()
            ticked = _status(user)
            until(lambda: _status(user) not in ("", ticked))
        finally:
            user.write("go", "")
        said = program.communicate(timeout=120)[0]
    until(lambda: user.counts().keys().isdisjoint(UNFINISHED))
    ran = user.lines("ran")
    assert len(ran) == len(set(ran))
    for name, state in zip(("task", "script", "call"), user.states(), strict=True):
        assert state != "done" or name in ran
    if user.counts() != {"done": 3} or said.splitlines()[-1] != "42":
        why = user.tuiplan("why", status=None).stdout
        assert WITH_REAL_RUNNERS[pattern], said + why
        assert WITH_REAL_RUNNERS[pattern] in " ".join((said + why).split())
    until(lambda: user.json("status")["daemon"]["running"])  # its next turn makes a new lock
    assert "Stopped the daemon" in user.daemon("stop").stdout
