"""`plan` shows the jobs that are then submitted, on the Slurm lab."""

import pytest

from tests.labs.sites import SLURM
from tests.support import BIN, until, until_exists
from tuiplan.rules.timing import FIRST_LOOKS

pytestmark = SLURM

WAITS = until_exists("go")
SWEEP = f'[[task]]\ncommand = "{WAITS} # {{n}}"\ntime = "5m"\neach = {{ n = "1..200" }}\n'
STAGES = f"""
[[task]]
group = "first"
command = "{WAITS} # {{n}}"
time = "5m"
each = {{ n = "1..20" }}

[[task]]
command = "true {{n}}"
time = "1h"
after = "first"
each = {{ n = "1..40" }}
"""


@pytest.fixture
def user(labuser):
    labuser.init('poll = "1s"')
    return labuser


def fill_the_machine(user):
    user.sh("sbatch", "--nodes=4", "--exclusive", "--time=30", "--wrap", WAITS)
    until(lambda: user.sh("squeue", "--me", "--noheader", "--states=RUNNING").stdout)


def in_slurm(user):
    """When each of tuiplan's jobs was submitted, and its nodes, cores and minutes, oldest first."""
    listing = ("squeue", "--me", "--noheader", "--sort=i", "--format=%j %V %D %C %l")
    jobs = []
    for line in user.sh(*listing, env={"SLURM_TIME_FORMAT": "%s"}).stdout.splitlines():
        name, submitted, nodes, cores, limit = line.split()
        hours, minutes, _ = map(int, f"0:{limit}".split(":")[-3:])
        if name != "wrap":
            jobs.append((int(submitted), (int(nodes), int(cores), 60 * hours + minutes)))
    return jobs


@pytest.mark.parametrize("tasks", [SWEEP, STAGES], ids=["sweep", "stages"])
@pytest.mark.parametrize("queue", ["idle", "busy"])
def test_run_submits_the_jobs_that_plan_has_shown(user, queue, tasks):
    user.write("tasks.toml", tasks)
    if queue == "busy":
        fill_the_machine(user)
    shown = user.json("plan", "tasks.toml")["jobs"]
    with user.spawn(BIN / "tuiplan", "run", "tasks.toml") as run:
        try:
            until(lambda: (jobs := user.json("jobs")) and has_submitted_all(jobs))
            submitted = in_slurm(user)
        finally:
            run.kill()
    first, later = submitted[: len(shown)], submitted[len(shown) :]
    assert [size for _, size in first] == [
        (job["nodes"], job["cores"], job["walltime_minutes"]) for job in shown
    ]
    # Once a poll has shown that those jobs are kept waiting, another plan may add some.
    assert all(at - first[0][0] >= FIRST_LOOKS[0] - 1 for at, _ in later)


def test_both_go_by_the_waits_of_jobs_that_have_just_ended(user):
    """Long jobs that started at once make even a full machine look quick."""
    for _ in range(4):
        user.sh("sbatch", "--wait", "--nodes=4", "--time=12:00:00", "--wrap", "true")
    test_run_submits_the_jobs_that_plan_has_shown(user, "busy", SWEEP)


def has_submitted_all(jobs):
    states = {job["state"] for job in jobs if job["managed"]}
    return bool(states) and states <= {"pending", "running"}
