"""Pools, and the ways in which a job can end, on the Slurm lab."""

import os
import re
import signal
import subprocess

import pytest

from tests.labs.sites import SLURM, Site, clean_up
from tests.support import BIN, each_ran_once, marking, until, until_exists

pytestmark = SLURM

PIPELINE = """
[[task]]
group = "first"
name = "first-{n}"
command = "[ $TUIPLAN_ATTEMPT = 2 ] && touch a{n}"
retries = 1
each = { n = "1..12" }

[[task]]
group = "second"
command = "mv a{n} b{n}"
after = "first-{n}"
each = { n = "1..12" }

[[task]]
name = "merge"
command = "ls b* > merged"
after = "second"
"""


@pytest.fixture
def user(labuser):
    Site(labuser, "slurm").init()
    return labuser


def as_root(user, *argv, **options):
    subprocess.run(argv, env=user.environment, check=True, capture_output=True, **options)


def queue_is_empty(user):
    return not user.sh("squeue", "--me", "--noheader").stdout


def test_after_one_tick_chains_retries_and_a_merge_finish_with_no_daemon(user):
    user.write("pipeline.toml", PIPELINE)
    user.tuiplan("add", "pipeline.toml")
    user.daemon("tick")
    until(lambda: len(user.lines("merged")) == 12)
    jobs = len(user.our_jobs())
    user.tuiplan("wait")
    assert len(user.our_jobs()) == jobs


def test_tasks_that_exit_0_when_their_job_is_cancelled_are_not_done(user):
    waits = f"trap 'exit 0' TERM; touch up{{n}}; {until_exists('go')}"
    user.write("tasks.sh", marking(8, waits))
    user.tuiplan("add", "tasks.sh", "--time", "5m")
    user.daemon("tick")
    until(lambda: len(list(user.directory.glob("up*"))) == 8)
    user.sh("scancel", "--me")
    until(lambda: queue_is_empty(user))
    user.write("go", "")
    user.tuiplan("wait")
    assert each_ran_once(user, 8)


@pytest.mark.every_slurm
def test_the_elements_of_an_array_share_the_tasks_of_run_here(user):
    all_are_up = until_exists("up0 -a -e up1 -a -e up2")
    user.write("tasks.sh", marking(12, f"touch up$SLURM_ARRAY_TASK_ID; {all_are_up}"))
    line = f"{BIN}/tuiplan run --here tasks.sh --timeout 100s; echo $? >> statuses"
    user.sh("sbatch", "--wait", "--array=0-2", "-t5", "--wrap", line)
    assert user.lines("statuses") == ["0"] * 3
    assert each_ran_once(user, 12)


def test_tasks_that_a_job_has_no_steps_left_for_go_to_another(user, slurm_lab):
    settings = slurm_lab / "etc/slurm.conf"
    before = settings.read_text()
    settings.write_text(f"{before}\nMaxStepCount=6\n")
    try:
        as_root(user, "scontrol", "reconfigure")
        until(
            lambda: re.search(r"MaxStepCount += 6\n", user.sh("scontrol", "show", "config").stdout)
        )
        options = ("--ranks", 2, "--time", "1s", "--objective", "cost")
        user.tuiplan("run", "--each", "n=1..10", *options, "--", "true {n}")
    finally:
        settings.write_text(before)
        as_root(user, "scontrol", "reconfigure")
    assert [task["attempts"] for task in user.json("tasks")] == [1] * 10
    assert len(user.our_jobs()) >= 2


def test_tasks_that_end_on_a_full_disk_do_not_run_again_after_their_job_has_gone(labuser):
    """There are so many that their ends cannot fit into the journal's last block."""
    user, count = labuser, 64
    user.home.mkdir()
    owner = user.directory.stat().st_uid
    as_root(user, "mount", "-t", "tmpfs", "-o", f"size=8m,uid={owner}", "tmpfs", user.home)
    try:
        user.init(f'scheduler = "local"\nnode.cores = {count}')
        user.sh("mkfifo", "go")
        user.write("tasks.sh", marking(count, "echo $PPID > up{n}; read < go"))
        user.tuiplan("add", "tasks.sh", "--time", "5m")
        user.daemon("tick")
        until(lambda: len(list(user.directory.glob("up*"))) == count)
        runner = int(until(lambda: user.lines("up0"))[0])
        user.sh("dd", "if=/dev/zero", f"of={user.home}/filler", "bs=4k", status=1)
        with (user.directory / "go").open("w") as go:
            print("\n" * count, file=go, flush=True)
            until(lambda: len(user.lines("ran")) == count)
        until(lambda: ends_on_disk(user) == count, timeout=20)
        os.kill(runner, signal.SIGKILL)
        (user.home / "filler").unlink()
        user.tuiplan("wait")
        assert each_ran_once(user, count)
    finally:
        clean_up(user)
        as_root(user, "umount", "--lazy", user.home)


def ends_on_disk(user):
    written = b"".join(path.read_bytes() for path in user.home.glob("jobs/*/*-0*"))
    return len(set(re.findall(rb'"e":"end","task":(\d+),[^\n{]*}\n', written)))
