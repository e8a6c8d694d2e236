"""What needs a real OpenPBS: its limits, hooks, chunks and ways to start processes on nodes."""

import json

import pytest

from tests.labs.sites import OPENPBS, Site
from tests.support import BIN, ROOT, each_ran_once, marking, meeting, until, until_exists

pytestmark = OPENPBS


@pytest.fixture
def lab(pbs_user):
    return Site(pbs_user, "pbs", poll="qselect")


def set_on(qmgr, holder, setting):
    qmgr(f"set {holder} {setting}", f"unset {holder} {setting.partition('=')[0]}")


def add_queue(qmgr, name, *settings):
    qmgr(f"create queue {name} queue_type=execution", f"delete queue {name}")
    for setting in (*settings, "enabled=True", "started=True"):
        qmgr(f"set queue {name} {setting}")


def as_pbs_has_them(user):
    """Our jobs' attributes."""
    ids = [job["scheduler_id"] for job in user.our_jobs()]
    return list(json.loads(user.sh("qstat", "-xf", "-Fjson", *ids).stdout)["Jobs"].values())


def run_here(user, select, *arguments):
    line = f"{BIN}/tuiplan run --here {' '.join(arguments)}"
    exports = "".join(f"export {name}={value}\n" for name, value in user.environment.items())
    user.write("job.sh", f"{exports}export TUIPLAN_HOME={user.home}; cd; exec &> said; {line}\n")
    options = f"-f -W block=true -j oe -o localhost:/dev/null -l walltime=5:00 -l {select}"
    status = user.sh("qsub", *options.split(), "job.sh", status=None).returncode
    assert status == 0, user.lines("said")


@pytest.mark.parametrize(
    ("holder", "setting", "resource", "allowed"),
    [
        ("queue workq", "max_queued_res.ncpus=[u:PBS_GENERIC=3]", "ncpus", {1, 2, 3}),
        ("server", "max_run_res.ncpus=[g:labuser=2]", "ncpus", {1, 2}),
        ("queue workq", "resources_max.mem=2gb", "ncpus", {1, 2}),
    ],
    ids=["queued cores", "a group's running cores", "memory"],
)
def test_jobs_keep_under_a_ceiling_and_none_is_refused(
    lab, qmgr, holder, setting, resource, allowed
):
    set_on(qmgr, holder, setting)
    lab.init()
    lab.wrap("qsub", '$real "$@" || { touch "$cd_/refused"; exit 1; }')
    lab.user.write("tasks.sh", marking(16))
    lab.user.tuiplan("run", "tasks.sh", "--time", "5m", "--mem", "1G", "--objective", "time")
    assert each_ran_once(lab.user, 16)
    assert {job["Resource_List"][resource] for job in as_pbs_has_them(lab.user)} <= allowed
    assert not (lab.user.directory / "refused").exists()


def test_a_job_meets_the_floor_of_the_queue_behind_a_routing_queue(lab, qmgr):
    add_queue(qmgr, "wide", "resources_min.ncpus=3", "from_route_only=True")
    add_queue(qmgr, "entry", "queue_type=route", "route_destinations=wide")
    lab.init('default_queue = "entry"')
    lab.user.tuiplan("run", "--time", "1s", "--", "true")
    (job,) = as_pbs_has_them(lab.user)
    assert (job["queue"], job["Resource_List"]["ncpus"]) == ("wide", 3)


@pytest.mark.parametrize(
    "setting",
    ["resources_max.walltime=00:20:00", "max_queued_res.ncpus=[u:PBS_GENERIC=2]"],
    ids=["time", "queued cores"],
)
def test_a_limit_that_is_lowered_after_init_is_read_again(lab, qmgr, setting):
    add_queue(qmgr, "changing")
    lab.init('default_queue = "changing"')
    qmgr(f"set queue changing {setting}")
    lab.user.write("tasks.sh", marking(40))
    lab.user.tuiplan("run", "tasks.sh", "--time", "8m", timeout=120)
    assert each_ran_once(lab.user, 40)
    assert "guess" not in lab.user.tuiplan("queues", "--json").stdout


def test_a_job_that_vanishes_behind_a_routing_queue_has_its_limits_read_again(lab, qmgr):
    add_queue(qmgr, "wide")
    add_queue(qmgr, "entry", "queue_type=route", "route_destinations=wide")
    lab.init('default_queue = "entry"')
    qmgr("set queue wide resources_min.ncpus=3")
    lab.user.tuiplan("run", "--time", "1s", "--", "true", timeout=120)
    assert lab.user.our_jobs()[-1]["cores"] == 3


def test_a_task_over_a_limit_is_blocked_with_its_name(lab, qmgr):
    set_on(qmgr, "queue workq", "resources_max.mem=2gb")
    lab.init()
    lab.user.tuiplan("run", "--mem", "3G", "--", "true", status=1)
    (task,) = lab.user.json("tasks")
    assert task["state"] == "blocked"
    assert "resources_max.mem of queue workq" in task["reason"]


def test_a_hooks_refusal_pauses_with_the_sites_words(lab, qmgr):
    hook = lab.user.write(
        "hook.py", "import pbs\npbs.event().reject('Your allocation has expired')"
    )
    qmgr("create hook expired event=queuejob", "delete hook expired")
    qmgr(f"import hook expired application/x-python default {hook}")
    lab.init()
    said = lab.user.tuiplan("run", "--", "true", status=1).stderr
    assert "Your allocation has expired" in said
    assert "may or may not" not in said
    assert lab.user.json("status")["paused"]


def test_a_failing_prologue_is_quoted_though_pbs_cannot_copy_to_the_login_node(lab):
    lab.init('prologue = ["ls /no/such/module"]')
    said = lab.user.tuiplan("run", "--time", "1s", "--", "true", status=1).stderr
    assert "/no/such/module" in said
    until(lambda: not lab.user.sh("qselect").stdout)
    (job,) = as_pbs_has_them(lab.user)
    assert job["Stageout_status"] == 1  # which stands for success


def test_doctors_job_leaves_nothing_for_pbs_to_copy(lab):
    lab.init()
    lab.user.tuiplan("doctor", "--job")
    until(lambda: not lab.user.sh("qselect").stdout)
    last = max(lab.user.sh("qselect", "-x").stdout.split(), key=lambda job: int(job.split(".")[0]))
    assert "Stageout_status = 1" in lab.user.sh("qstat", "-xf", last).stdout


def test_a_job_on_two_nodes_has_a_runner_on_each(lab):
    lab.init('prologue = ["export FROM_PROLOGUE=yes"]\nsubmit_limit = 1')
    lab.user.write("tasks.sh", meeting(8, '[ "$FROM_PROLOGUE" ] || exit 1'))
    lab.user.tuiplan("run", "tasks.sh", "--time", "5m", "--timeout", "90s", "--objective", "time")
    assert each_ran_once(lab.user, 8)
    assert [job["nodes"] for job in lab.user.our_jobs()] == [2]
    assert {task["host"] for task in lab.user.json("tasks")} == {"node1", "node2"}


def test_an_mpi_program_spans_both_nodes(lab):
    lab.init()
    lab.user.sh("mpicc", "-o", "allreduce", ROOT / "demo/examples/mpi/allreduce.c")
    lab.user.tuiplan("run", "--ranks", 6, "--time", "1m", "--", "hostname; ./allreduce")
    said = lab.user.tuiplan("logs", 1).stdout.splitlines()
    assert sorted(said) == [*["node1"] * 4, *["node2"] * 2, "size 6 sum 21"]


def test_tasks_that_run_at_once_get_different_gpus(lab):
    lab.init()
    lab.user.write("tasks.sh", meeting(2, "echo $CUDA_VISIBLE_DEVICES"))
    lab.user.tuiplan("run", "tasks.sh", "--gpus", 1, "--time", "5m", "--timeout", "90s")
    assert sorted(lab.user.tuiplan("logs", task).stdout for task in (1, 2)) == ["0\n", "1\n"]
    (job,) = as_pbs_has_them(lab.user)
    assert (job["exec_host"][:5], job["Resource_List"]["ngpus"]) == ("node2", 2)


@pytest.mark.parametrize(
    ("select", "cores"),
    [("select=3:ncpus=2", 6), ("select=2:ncpus=4:mpiprocs=2:ompthreads=2", 8)],
    ids=["two chunks on one host", "ranks with threads"],
)
def test_run_here_uses_every_core_of_every_chunk(lab, select, cores):
    lab.init()
    lab.user.write("tasks.sh", meeting(cores))
    run_here(lab.user, select, "tasks.sh", "--timeout", "60s")
    assert each_ran_once(lab.user, cores)
    assert {task["host"] for task in lab.user.json("tasks")} == {"node1", "node2"}


def test_run_here_uses_the_jobs_gpus(lab):
    lab.init()
    lab.user.write("tasks.sh", meeting(2))
    run_here(lab.user, "select=1:ncpus=2:ngpus=2", "tasks.sh", "--gpus", "1", "--timeout", "60s")
    assert each_ran_once(lab.user, 2)


def test_with_no_history_no_job_is_given_a_false_state(lab, qmgr):
    user = lab.user
    qmgr("set server job_history_enable=False", "set server job_history_enable=True")
    lab.init()
    assert "job_history_enable" in user.tuiplan("import", status=1).stderr
    wait = until_exists(user.directory / "go")
    user.sh("qsub", "-f", "-N", "own", "-j", "oe", "-o", "localhost:/dev/null", stdin=wait)
    user.tuiplan("add", "--time", "5m", "--", wait)
    user.daemon("start")

    def states():
        return [job["state"] for job in sorted(user.json("jobs"), key=lambda job: job["id"])]

    until(lambda: user.counts() == {"running": 1} and states() == ["running"] * 2)
    (ours,) = user.our_jobs()
    user.sh("qdel", ours["scheduler_id"])
    until(lambda: user.json("tasks")[0]["attempts"] == 2)
    user.write("go", "")
    user.tuiplan("wait")
    until(lambda: sorted(states()) == ["cancelled", "completed", "unknown"])
    assert [job["id"] for job in user.json("jobs", "--state", "cancelled")] == [ours["id"]]
