"""What needs a real Grid Engine: its quotas, consumable resources and options."""

import re

import pytest

from tests.labs.sites import SGE, Site
from tests.support import BIN, each_ran_once, marking, meeting, until

pytestmark = SGE


@pytest.fixture
def lab(sge_user):
    return Site(sge_user, "sge")


def add_quota(qconf, *rules):
    limits = "".join(f"limit {rule}\n" for rule in rules)
    qconf("-Arqs", "-drqs test", f"{{\nname test\ndescription NONE\nenabled TRUE\n{limits}}}\n")


def offer(qconf, name, kind, consumable, amount):
    """A resource of the host that jobs use up."""
    before, host = qconf("-sc"), qconf("-sel").strip()
    others = re.sub(rf"(?m)^{name} .*\n", "", before)
    line = f"{name} {name} {kind} <= YES {consumable} 0 0\n"
    qconf("-Mc", lambda: qconf("-Mc", text=before), others + line)
    value = f"exechost complex_values {name}={amount} {host}"
    qconf(f"-aattr {value}", f"-dattr {value}")


def asked_for(user):
    """The slots and options of our jobs. Accounting has none of a job withdrawn as it waited."""
    ids = [job["scheduler_id"] for job in user.our_jobs() if job["state"] == "completed"]
    said = [until(lambda id=id: user.sh("qacct", "-j", id, status=None).stdout) for id in ids]
    return [dict(re.findall(r"(?m)^(slots|category) +(.*?) *$", each)) for each in said]


@pytest.mark.parametrize(
    "rules",
    [
        ["users {*} to slots=3"],
        ["users root to slots=1", "users labuser to slots=3", "users {*} to slots=1"],
        ["users !root hosts {*} to slots=3"],
    ],
    ids=["for each user", "the first rule that matches", "on each host"],
)
def test_jobs_keep_within_a_quota(lab, qconf, rules):
    add_quota(qconf, *rules)
    lab.init()
    lab.user.write("tasks.sh", marking(12))
    lab.user.tuiplan("run", "tasks.sh", "--time", "5m", "--objective", "time")
    assert each_ran_once(lab.user, 12)
    assert max(int(job["slots"]) for job in asked_for(lab.user)) == 3


def test_a_task_over_a_quota_is_blocked_with_its_name(lab, qconf):
    add_quota(qconf, "users {*} to slots=3")
    lab.init()
    lab.user.tuiplan("run", "--threads", 4, "--queue", "all.q", "--", "true", status=1)
    (task,) = lab.user.json("tasks")
    assert task["state"] == "blocked"
    assert "resource quota test/1" in task["reason"]


def test_memory_is_booked_for_each_slot_and_a_users_wish_stays_a_wish(lab, qconf):
    offer(qconf, "mem_free", "MEMORY", "YES", "2G")
    lab.init('directives = ["-soft -l arch=none"]')
    lab.user.tuiplan("run", "--threads", 2, "--mem", "600M", "--time", "1s", "--", "true")
    (job,) = asked_for(lab.user)
    assert "mem_free=300M" in job["category"].partition("-soft")[0]


@pytest.mark.parametrize("consumable", ["YES", "JOB"], ids=["for each slot", "for the job"])
def test_tasks_that_run_at_once_get_different_gpus(lab, qconf, consumable):
    offer(qconf, "gpu", "INT", consumable, 2)
    lab.init()
    lab.user.write("tasks.sh", meeting(2, "echo $CUDA_VISIBLE_DEVICES"))
    lab.user.tuiplan("run", "tasks.sh", "--gpus", 1, "--time", "5m", "--timeout", "60s")
    assert sorted(lab.user.tuiplan("logs", task).stdout for task in (1, 2)) == ["0\n", "1\n"]
    (job,) = asked_for(lab.user)
    each = float(re.search(r"gpu=([\d.]+)", job["category"])[1])
    assert each * (int(job["slots"]) if consumable == "YES" else 1) == 2


def test_run_here_uses_every_slot(lab):
    user = lab.user
    user.write("tasks.sh", meeting(5))
    options = ["-sync", "y", "-V", "-cwd", "-b", "y", "-q", "all.q", "-pe", "smp", 5]
    user.sh("qsub", *options, BIN / "tuiplan", "run", "--here", "tasks.sh", "--timeout", "60s")
    assert each_ran_once(user, 5)
    assert len(user.our_jobs()) == 1
