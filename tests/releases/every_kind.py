"""A home with each kind of work, half of it done and half in jobs that wait: making and unpacking.

As root, under a host name that gives nothing away, and with the release's own commands:

    unshare --uts sh -c 'hostname login1 &&
        python -m tests.releases.every_kind RELEASE/.venv/bin tests/releases/kinds/COMMIT.tar.gz'

Beside the home lie `export.json`, `shown.json` with what the release's listings printed, and
`python-version`, which its calls need.
"""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.releases import archives
from tests.support import until

# Pickles and indexes count bytes, so the directory's path is always as long as its mark.
MARK = "@DIRECTORY-------------@"
LISTINGS = ("tasks", "jobs", "campaigns")
_PRINT_VERSION = "import sysconfig; print(sysconfig.get_python_version())"

MACHINE = """
scheduler = "pbs"
poll = "1s"
grace = "1s"
python = "{directory}/env/python"
[node]
cores = 1
[planning]
objective = "cost"
max_nodes = 1
"""
ARRAY = """#!/bin/bash
#SBATCH --time=1 --output=%x-%a.out
echo "element $SLURM_ARRAY_TASK_ID of $SLURM_ARRAY_TASK_COUNT, given $1"
echo "$SLURM_JOB_NAME-$SLURM_ARRAY_TASK_ID" >> ran
"""
# It ends with its calls unfinished, as a script that is killed does, unless it is told to wait.
CALLS = """
import os, sys, time
from tuiplan.api import Campaign, Executor

directory, (stage, manner) = os.getcwd(), sys.argv[1:]
sys.path[:] = [directory, *(f"{directory}/env/{name}" for name in ("stdlib", "dynload", "site"))]
import steps
pool = Executor(campaign=f"{stage}-calls", python=f"{directory}/env/python", time="10s")
futures = [pool.submit(steps.step, f"{stage}-call-{n}") for n in (1, 2)]
if manner == "wait":
    pool.shutdown()
while len(Campaign(name=f"{stage}-calls").tasks() if manner == "die" else futures) < 2:
    time.sleep(0.1)
os._exit(0)
"""
STEPS = """
def step(name):
    print("called with", name)
    with open("ran", "a") as ran:
        print(name, file=ran)
    return name.upper()
"""
# Status 75 asks for another slice.
SLICED = "echo slice-$TUIPLAN_SLICE | tee -a ran; [ $TUIPLAN_SLICE = 3 ] || exit 75"


def _task(name, ending="true", **fields):
    return {"name": name, "command": f"echo {name} >> ran; {ending}", "time": "10s", **fields}


EARLY = [_task("early-failure", "exit 3"), _task("early-sweep", after_any=["early-failure"])]
LATE = [
    _task("late-failure", "exit 4"),
    _task("late-sweep", after_any=["late-failure"]),
    _task("never", after=["late-failure"]),
]


@contextlib.contextmanager
def new_directory():
    """One whose path is as long as the mark."""
    prefix = "tuiplan".ljust(len(MARK) - len("/tmp/") - 8, "-")  # tempfile adds eight letters
    with tempfile.TemporaryDirectory(prefix=prefix, dir="/tmp") as directory:
        assert len(directory) == len(MARK)
        yield Path(directory)


def _link_python(directory, python):
    """Gives a Python and its libraries paths in the directory, so that the home holds no others."""
    asking = "import sysconfig as s; print(*map(s.get_path, ('stdlib', 'purelib')), sep='\\n')"
    stdlib, site = subprocess.check_output([python, "-c", asking], text=True).splitlines()
    links = directory / "env"
    links.mkdir()
    targets = {"stdlib": stdlib, "dynload": f"{stdlib}/lib-dynload", "site": site}
    for name, target in targets.items():
        (links / name).symlink_to(target)
    (links / "python").write_text(f'#!/bin/sh\nexec {shlex.quote(str(python))} "$@"\n')
    (links / "python").chmod(0o755)


def _do_half(user, programs):
    def tuiplan(*words, **options):
        return user.sh(programs / "tuiplan", *words, **options).stdout

    def tick():
        user.sh(programs / "tuiplan-daemon", "tick")

    def listed(kind):
        return json.loads(tuiplan(kind, "--json"))

    def add(stage, tasks, manner):
        tuiplan("add", user.write(f"{stage}.json", json.dumps(tasks)).name)
        array = ("sbatch", "--parsable", "--array=1-2")
        first = tuiplan(*array, f"--job-name={stage}", "array.sbatch", "a word").strip()
        order = f"--dependency=aftercorr:{first}"
        tuiplan(*array, f"--job-name={stage}-next", order, "array.sbatch", "another")
        user.sh(programs / "python", "-c", CALLS, stage, manner)

    def start_jobs():
        for job in user.directory.glob("stand-in/*.job"):
            user.sh("qrun", job.stem)

    def has_settled():
        tick()
        return all(job["ended"] for job in listed("jobs"))

    user.write("array.sbatch", ARRAY)
    user.write("steps.py", STEPS)
    machine = user.write("machine.toml", MACHINE.format(directory=user.directory))
    tuiplan("init", "--machine", machine)
    add("early", EARLY, "wait")
    tuiplan("wait", status=1)
    until(has_settled)

    user.write("stand-in/busy", "")
    tuiplan("add", "--name", "sliced", "--time", "20s", "--set", "checkpoint=2s", "--", SLICED)
    tick()
    start_jobs()
    until(lambda: tick() or "slice-1" in user.lines("ran"))
    until(lambda: tick() or not any(job["state"] == "running" for job in listed("jobs")))
    add("late", LATE, "die")
    tick()

    user.write("shown.json", json.dumps({kind: listed(kind) for kind in LISTINGS}))
    user.write("python-version", user.sh(programs / "python", "-c", _PRINT_VERSION).stdout)
    (user.directory / "stand-in/busy").unlink()
    user.write("export.json", tuiplan("export"))


def make(programs, archive):
    with new_directory() as directory:
        user = archives.user_of_a_release(directory)
        user.environment |= {"PYTHONDONTWRITEBYTECODE": "1", "TUIPLAN_CAMPAIGN": "study"}
        _link_python(directory, programs / "python")
        _do_half(user, programs)
        shutil.rmtree(directory / "env")
        archives.pack(directory, archive, {MARK: directory})


def unpack(archive, directory):
    user = archives.unpack(archive, directory, {MARK: directory}, os.uname().nodename)
    _link_python(directory, sys.executable)
    return user


if __name__ == "__main__":
    if os.uname().nodename != archives.HOST:
        sys.exit(__doc__)
    make(Path(sys.argv[1]).absolute(), Path(sys.argv[2]))
