"""Tasks with `checkpoint`, on the Slurm lab."""

import json
import os

import pytest

from tests.labs.sites import SLURM, Site
from tests.labs.slurm import configured
from tests.support import until

pytestmark = SLURM

# With 300 it is a task of five minutes.
STEPS = int(os.environ.get("TUIPLAN_LONG_STEPS", "55"))

# It keeps its steps in memory, so one that is not saved would be lost, and one told twice repeated.
WORKER = """
import os, signal, sys, time
steps, saving = map(int, sys.argv[1:])
state = "state" + os.environ.get("SLURM_PROCID", "")
done = open(state).read().split() if os.path.exists(state) else []
warnings = []
signal.signal(signal.SIGTERM, lambda *_: warnings.append(1))
open("begun" + os.environ["TUIPLAN_SLICE"], "w").close()
while len(done) < steps and not warnings and not os.path.exists("enough"):
    time.sleep(1)
    done.append(str(len(done)))
    print(done[-1], flush=True)
time.sleep(saving * bool(warnings))
assert len(warnings) < 2
open(state, "w").write(" ".join(done))
"""


@pytest.fixture
def user(labuser):
    labuser.write("worker.py", WORKER)
    return labuser


def test_a_task_goes_on_through_jobs_of_a_minute_and_a_restart_of_the_daemon(user):
    Site(user, "slurm").init('[node]\nstartup = "2s"\n[planning]\nmax_time = "1m"')
    command = f"cd . && python3 worker.py {STEPS} 8 && touch finished"
    task = {"command": command, "checkpoint": "12s", "time": f"{STEPS}s", "retries": 0}
    user.tuiplan("add", user.write("task.jsonl", json.dumps(task)))
    user.daemon("start")
    until(lambda: (user.directory / "begun1").exists())
    user.kill_daemon()
    until(lambda: user.lines("state0"))
    assert not (user.directory / "finished").exists()
    user.daemon("start")
    user.tuiplan("wait", timeout=300 + 3 * STEPS)
    assert user.tuiplan("logs", 1).stdout.split() == [str(step) for step in range(STEPS)]
    (task,), jobs = user.json("tasks"), user.our_jobs()
    assert task["attempts"] == len(jobs) > STEPS / 60
    assert task["seconds"] > STEPS + 8 * (len(jobs) - 1)
    assert {(job["walltime_minutes"], job["state"]) for job in jobs} == {(1, "completed")}


@pytest.mark.every_slurm
@pytest.mark.parametrize("shape", [{}, {"ranks": 2}], ids=["plain", "mpi"])
def test_a_task_saves_in_the_grace_time_of_a_preemption(user, shape):
    preemption = (
        "PreemptType=preempt/partition_prio\nPreemptMode=CANCEL\n"
        "PartitionName=low Nodes=n1 MaxTime=10 GraceTime=30 PriorityTier=1\n"
        "PartitionName=high Nodes=n1 MaxTime=10 PriorityTier=2\n"
    )
    task = {
        "command": "python3 worker.py 500 $((2 + 3 * SLURM_PROCID)) && true",
        "checkpoint": "20s",
        "queue": "low",
        **shape,
    }
    with configured(user, preemption):
        Site(user, "slurm").init()
        user.tuiplan("add", user.write("task.jsonl", json.dumps(task)), "--time", "5m")
        user.daemon("start")
        until(lambda: "2" in user.tuiplan("logs", 1).stdout)
        user.sh("sbatch", "-p", "high", "--exclusive", "-o", "/dev/null", "--wrap", "touch enough")
        user.tuiplan("wait")
    (task,) = user.json("tasks")
    assert task["attempts"] == 2
    for rank in range(shape.get("ranks", 1)):
        assert user.lines(f"state{rank}")[0].startswith("0 1")


@pytest.mark.every_slurm
def test_ranks_are_warned_and_not_killed_at_their_jobs_end_even_in_a_hidden_partition(user):
    command = "python3 worker.py 500 $((2 + 3 * SLURM_PROCID)) && true"
    task = {"command": command, "checkpoint": "40s", "ranks": 2, "max_slices": 1}
    user.write("task.jsonl", json.dumps(task))
    with configured(user, "PartitionName=unlisted Nodes=n1 MaxTime=10 Hidden=YES\n"):
        Site(user, "slurm").init('[node]\nstartup = "2s"\n[planning]\nmax_time = "1m"')
        user.tuiplan("run", "task.jsonl", "--queue", "unlisted", status=1)
    assert "not finished in 1 slice" in user.json("tasks")[0]["reason"]
    assert [user.lines(f"state{rank}")[0][:3] for rank in (0, 1)] == ["0 1"] * 2
