"""Tasks that share a job keep their scratch and their memory, at a site that is strict on both."""

import json
import os

import pytest

from tests.labs.strict import STRICT
from tests.support import until_exists

pytestmark = STRICT

ROUNDS = int(os.environ.get("TUIPLAN_MEMORY_ROUNDS", 2))

# take MB SECONDS [COMMAND]: takes the memory over that time, and holds it while the command runs.
TAKE = """#!/usr/bin/python3 -S
import os, sys, time
size, seconds = int(sys.argv[1]), float(sys.argv[2])
print("first half", flush=True)
held, began = [], time.monotonic()
for taken in range(0, size, 10):
    time.sleep(max(0, began + seconds * taken / size - time.monotonic()))
    held.append(b"x" * (10 << 20))
os.system(" ".join(sys.argv[3:]))
print("second half")
"""
WHOLE = ["first half", "second half"]


@pytest.fixture
def user(strict_user):
    strict_user.init('poll = "1s"\ngrace = "3s"\n[planning]\nmax_nodes = 1\n')
    strict_user.write("take", TAKE).chmod(0o755)
    return strict_user


def until_up(count):
    """A command that waits until so many tasks have each made a file `up-N`."""
    return f"until [ $(ls up-* 2> /dev/null | wc -l) = {count} ]; do sleep 0.1; done"


def run_records(user, records, **fields):
    tasks = [{"time": "2m", "timeout": "2m", **fields, **record} for record in records]
    user.tuiplan("run", user.write("tasks.json", json.dumps(tasks)).name, status=None)
    return user.json("tasks")


def as_lines(user, body, count):
    return run_records(user, [{"command": f"n={n}; {body}"} for n in range(count)])


def as_an_array(user, body, count):
    user.write("job.sh", f"#!/bin/bash\nn=$SLURM_ARRAY_TASK_ID\n{body}\n")
    user.tuiplan("sbatch", "--wait", "--time=2", f"--array=0-{count - 1}", "job.sh", status=None)
    return user.json("tasks")


each_way = pytest.mark.parametrize("run", [as_lines, as_an_array])


def shared_one_job(tasks):
    return len({task["job"] for task in tasks}) == 1


@each_way
def test_tasks_that_work_in_tmpdir_each_get_their_own_answer(user, run):
    body = f"echo $n > $TMPDIR/part; touch up-$n; {until_up(4)}; cp $TMPDIR/part out-$n"
    tasks = run(user, body, 4)
    assert [user.lines(f"out-{n}") for n in range(4)] == [["0"], ["1"], ["2"], ["3"]]
    assert shared_one_job(tasks)


@each_way
def test_a_task_that_empties_tmpdir_leaves_its_neighbours_files(user, run):
    emptying = "[[ $TMPDIR == /*/?* ]] && rm -rf $TMPDIR/* && touch emptied"
    copying = f"{until_exists('emptied')}; cp $TMPDIR/part out"
    body = f"echo $n > $TMPDIR/part; touch up-$n; {until_up(2)}; "
    tasks = run(user, f"{body}if [ $n = 0 ]; then {emptying}; else {copying}; fi", 2)
    assert user.lines("out") == ["1"]
    assert shared_one_job(tasks)


@each_way
def test_the_directory_that_the_prolog_makes_is_there_and_each_tasks_own(user, run):
    body = (
        "cd /mnt/lscratch/$SLURM_JOB_ID || exit; echo $n > part; "
        f"(cd $SLURM_SUBMIT_DIR; touch up-$n; {until_up(3)}); "
        "cp part $SLURM_SUBMIT_DIR/out-$n"
    )
    run(user, body, 3)
    assert [user.lines(f"out-{n}") for n in range(3)] == [["0"], ["1"], ["2"]]


PIPELINE = {"command": "./take 300 0 | cat > out", "mem": "100M"}


def test_a_pipeline_whose_writer_was_killed_for_memory_is_not_done(user):
    (task,) = run_records(user, [PIPELINE], restartable=False)
    assert task["state"] == "failed"
    assert "memory" in task["reason"]


def test_such_a_pipeline_that_may_be_restarted_gets_more_and_writes_all(user):
    (task,) = run_records(user, [PIPELINE])
    assert task["state"] == "done"
    assert user.lines("out") == WHOLE


def test_a_task_may_borrow_memory_that_its_neighbours_leave_unused(user):
    """In a job of its own it would be killed. Here its whole result is kept."""
    lender = {"command": until_exists("whole"), "mem": "600M"}
    borrower = {"command": "./take 300 0 | cat > out; touch whole", "mem": "100M"}
    tasks = run_records(user, [lender, borrower], restartable=False)
    assert [task["state"] for task in tasks] == ["done", "done"]
    assert user.lines("out") == WHOLE


def run_beside_a_glutton(user, innocents, booked, used, grabbed, seconds, processes):
    """The glutton starts once the others hold their memory, and they keep it until it has gone."""
    user.write("stay", f"touch up-$1; {until_exists('grabbing')}; flock glutton true\n")
    each = f"./take {grabbed // processes} {seconds} sleep 5"
    user.write("grab", f"touch grabbing; for _ in $(seq {processes}); do {each} & done; wait\n")
    records = [{"command": f"./take {used} 0 sh stay {n} > out-{n}"} for n in range(innocents)]
    records.append({"command": f"{until_up(innocents)}; flock glutton sh grab | cat > out"})
    tasks = run_records(user, records, mem=f"{booked}M", restartable=False)
    assert shared_one_job(tasks)
    return tasks


def check_that_only_the_glutton_paid(user, tasks):
    *innocents, glutton = tasks
    for n, task in enumerate(innocents):
        assert task["state"] == "done", task["reason"]
        assert user.lines(f"out-{n}") == WHOLE
    assert glutton["state"] == "failed"
    assert "memory" in glutton["reason"]


# The kernel kills the largest process, so a glutton of many small ones turns it on the innocent.
def test_the_task_over_its_booking_pays_though_its_neighbours_are_larger(user):
    tasks = run_beside_a_glutton(user, 3, booked=300, used=240, grabbed=600, seconds=1, processes=4)
    check_that_only_the_glutton_paid(user, tasks)


@pytest.mark.parametrize("number", range(ROUNDS))
def test_a_task_that_takes_ten_times_its_booking_harms_none_of_seven(user, number):
    seconds, processes = [(1, 1), (1, 20), (0, 1), (0, 20)][number % 4]
    tasks = run_beside_a_glutton(
        user, 7, booked=100, used=80, grabbed=1000, seconds=seconds, processes=processes
    )
    check_that_only_the_glutton_paid(user, tasks)
