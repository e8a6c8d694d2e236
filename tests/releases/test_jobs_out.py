"""An upgrade in mid-campaign: jobs that a release left out finish, and are recorded."""

import os
import time
from pathlib import Path

import pytest

from tests.releases import archives, jobs_out
from tests.releases.jobs_out import GROUPS, KILLED, RUNNING, WAITING
from tests.support import until

HOMES = sorted(Path(__file__).parent.glob("homes/*.tar.gz"))


@pytest.fixture(params=HOMES, ids=lambda path: path.name)
def unpack(request, tmp_path):
    users = []

    def unpacked(owner):
        users.append(jobs_out.unpack(request.param, tmp_path, owner))
        return users[0]

    yield unpacked
    archives.end_jobs(users[0])


@pytest.mark.sweep
@pytest.mark.parametrize(
    "owner", [os.uname().nodename, "elsewhere"], ids=["on the same host", "from another host"]
)
def test_jobs_that_a_release_left_out_finish_with_each_task_once(unpack, owner):
    user = unpack(owner)
    user.sh("qrun", RUNNING)
    until((user.directory / "during").exists)

    user.tuiplan("cancel", "cancelled-later")
    user.daemon("tick")
    assert [
        task["name"] for task in user.json("tasks", "--group", "waiting", "--state", "queued")
    ] == [
        "plain",
        "retried",
    ]
    # An old runner gives no sign of having read its control file, which it does once a second.
    told = max(path.stat().st_mtime for path in user.home.glob("jobs/*/control.jsonl"))
    until(lambda: time.time() - told > 1.2)
    user.write("upgraded", "")
    user.sh("qrun", WAITING)
    user.tuiplan("wait", status=1, timeout=90)

    tasks = {task["name"]: task for task in user.json("tasks")}
    names = [*(name for group in GROUPS.values() for name in group), "child"]
    cancelled = ["cancelled-later", "cancelled"]
    assert {name: task["state"] for name, task in tasks.items()} == {
        name: "cancelled" if name in cancelled else "done" for name in names
    }
    assert sorted(user.lines("ran")) == sorted(set(names) - set(cancelled))
    again = {name: task["attempts"] for name, task in tasks.items() if task["attempts"] > 1}
    assert again == {"failed-unread": 2, "cut-off": 2, "retried": 2}
    assert tasks["child"]["started"] >= max(tasks["retried"]["ended"], tasks["cut-off"]["ended"])

    jobs = {job["scheduler_id"].partition(".")[0]: job for job in user.our_jobs()}
    for name, job in (("unread", KILLED), ("during", RUNNING), ("plain", WAITING)):
        assert tasks[name]["job"] == jobs[job]["id"], name
    assert [jobs[job]["state"] for job in (KILLED, RUNNING, WAITING)] == [
        "failed",
        "completed",
        "completed",
    ]
    assert all(job["core_hours"] is not None for job in jobs.values() if job["started"])
    assert user.tuiplan("logs", "unread").stdout == "late\n"
