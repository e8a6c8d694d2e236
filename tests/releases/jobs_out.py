"""A home that a release has left in mid-campaign, on the PBS stand-in: making and unpacking it.

As root, under a host name that gives nothing away, and with the release's own commands:

    unshare --uts sh -c 'hostname login1 &&
        python -m tests.releases.jobs_out RELEASE/.venv/bin tests/releases/homes/FORMAT.tar.gz'
"""

import json
import os
import signal
import sys
import tempfile
from pathlib import Path

from tests.releases import archives
from tests.support import until, until_exists

KILLED, RUNNING, WAITING = "1001", "1002", "1003"  # the stand-in's ids

MACHINE = """
scheduler = "pbs"
poll = "1s"
grace = "1s"
[node]
cores = 1
[planning]
objective = "cost"
max_nodes = 1
"""
FAILS_ONCE = "[ -e tried-$TUIPLAN_TASK_ID ] || { touch tried-$TUIPLAN_TASK_ID; exit 1; }"
# Each group gets a job with one worker, which runs the tasks in this order.
GROUPS = {
    "killed": {
        "read": "echo early",
        "unread": f"{until_exists('read')}; echo late",
        "failed-unread": FAILS_ONCE,
        "cut-off": f"touch cut-off; {until_exists('upgraded')}",
        "unstarted": "true",
    },
    "running": {
        "before": "true",
        "during": f"touch during; {until_exists('upgraded')}",
        "cancelled-later": "true",
        "afterwards": "true",
    },
    "waiting": {"plain": "echo plain", "retried": FAILS_ONCE, "cancelled": "true"},
}
CHILD = {"name": "child", "command": "echo child >> ran", "after": ["killed", "retried"]}


def _leave_jobs_out(user, programs):
    def tuiplan(*words):
        user.sh(programs / "tuiplan", *words)

    def tick():
        user.sh(programs / "tuiplan-daemon", "tick")

    state = user.directory / "stand-in"
    (state / "busy").touch()
    tuiplan("init", "--machine", user.write("machine.toml", MACHINE))
    for group, tasks in GROUPS.items():
        records = [
            {"name": name, "command": f"{line}; echo {name} >> ran", "time": f"{60 - 10 * at}s"}
            for at, (name, line) in enumerate(tasks.items())
        ]
        file = user.write(f"{group}.json", json.dumps(records))
        tuiplan("add", file.name, "--retries", "1", "--account", group)
        tick()
    tuiplan("add", user.write("child.json", json.dumps([CHILD])).name)
    tuiplan("cancel", "cancelled")
    user.sh("qrun", KILLED)
    until(lambda: user.lines("ran"))
    until(lambda: b'"end"' in next(user.home.glob("jobs/*/journal-0.jsonl")).read_bytes())
    tick()
    user.write("read", "")
    until((user.directory / "cut-off").exists)
    journal = next(user.home.glob("jobs/*/journal-0.jsonl"))
    until(lambda: journal.read_bytes().count(b'"start"') >= 4)
    until(lambda: journal.read_bytes().count(b'"end"') >= 3)
    os.killpg(json.loads((state / f"{KILLED}.job").read_text())["pid"], signal.SIGKILL)
    (state / f"{KILLED}.status").write_text("137")
    (state / "busy").unlink()


def make(programs, archive):
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        _leave_jobs_out(archives.user_of_a_release(directory), programs)
        archives.pack(directory, archive, _paths(directory, (programs / "python").resolve()))


def unpack(archive, directory, owner):
    return archives.unpack(archive, directory, _paths(directory, sys.executable), owner)


def _paths(directory, python):
    return {"@DIRECTORY@": directory, "@PYTHON@": python}


if __name__ == "__main__":
    if os.uname().nodename != archives.HOST:
        sys.exit(__doc__)
    make(Path(sys.argv[1]).absolute(), Path(sys.argv[2]))
