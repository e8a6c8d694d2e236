"""A home that a release has left in mid-campaign, on the PBS stand-in: making and unpacking it.

As root, under a host name that gives nothing away, and with the release's own commands:

    unshare --uts sh -c 'hostname login1 &&
        python -m tests.promises.jobs_out RELEASE/.venv/bin tests/promises/homes/FORMAT.tar.gz'

The archive has marks in place of paths, and each database as SQL so that they can be put back.
"""

import contextlib
import io
import json
import os
import signal
import sqlite3
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.labs.sites import stand_in
from tests.support import until, until_exists

HOST = "login1"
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


def _is_database(path):
    return path.suffix in (".sqlite", ".published")


def make(programs, archive):
    with tempfile.TemporaryDirectory() as directory, tarfile.open(archive, "w:gz") as out:
        user = stand_in(Path(directory), "pbs")
        state = f"{directory}/stand-in"
        user.environment = {"PATH": f"{state}:/usr/bin:/bin", "STAND_IN": state, "HOME": directory}
        _leave_jobs_out(user, programs)
        for path in sorted(user.directory.rglob("*")):
            if path.parent.name == "stand-in" and not path.name[0].isdigit():
                continue  # the stand-in's commands are made anew
            entry = out.gettarinfo(path, str(path.relative_to(directory)))
            content = path.read_bytes() if entry.isfile() else b""
            if _is_database(path):
                with contextlib.closing(sqlite3.connect(path)) as database:
                    content = "\n".join(database.iterdump()).encode()
            content = content.replace(directory.encode(), b"@DIRECTORY@")
            content = content.replace(bytes((programs / "python").resolve()), b"@PYTHON@")
            entry.size, entry.uname, entry.gname = len(content), "", ""
            out.addfile(entry, io.BytesIO(content))


def unpack(archive, directory, owner):
    """Returns its user. `owner` is the host that the release last ran on."""
    user = stand_in(directory, "pbs")
    with tarfile.open(archive) as source:
        for entry in source:
            path = directory / entry.name
            if entry.isdir():
                path.mkdir(mode=entry.mode, exist_ok=True)
                continue
            content = source.extractfile(entry).read()
            content = content.replace(b"@DIRECTORY@", bytes(directory))
            content = content.replace(b"@PYTHON@", os.fsencode(sys.executable))
            if path.parent.name == "owners":
                content = content.replace(HOST.encode(), owner.encode())
            if _is_database(path):
                with contextlib.closing(sqlite3.connect(path)) as database:
                    database.executescript(content.decode())
            else:
                path.write_bytes(content)
            os.utime(path, (entry.mtime, entry.mtime))
    return user


if __name__ == "__main__":
    if os.uname().nodename != HOST:
        sys.exit(__doc__)
    make(Path(sys.argv[1]).absolute(), Path(sys.argv[2]))
