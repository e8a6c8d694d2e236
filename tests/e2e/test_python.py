"""The Executor and the joblib backend on Slurm."""

import signal
import sys

import pytest

from tests.calls.manual import examples
from tests.support import until

pytestmark = [pytest.mark.lab, pytest.mark.slurm]

SAME_SCORES = """
import numpy
local = GridSearchCV(SVC(), search.param_grid, cv=3).fit(*load_iris(return_X_y=True))
for key in (key for key in local.cv_results_ if key.endswith("_test_score")):
    numpy.testing.assert_array_equal(search.cv_results_[key], local.cv_results_[key])
"""
KILLED = """
import os, time
from tuiplan.api import Executor

def note(n):
    while n >= 30 and not os.path.exists("gate"):
        time.sleep(0.2)
    with open("ran", "a") as file:
        print(n, file=file)
    return n, os.environ["SLURM_JOB_ID"], os.getpid()

with Executor(campaign="notes", time="1s", max_workers=6) as pool:
    results = list(pool.map(note, range(60)))
assert [n for n, _, _ in results] == list(range(60))
print(len({job for _, job, _ in results}), len({pid for _, _, pid in results}))
"""


def test_a_grid_search_gives_the_scores_of_a_local_run(labuser):
    code, output = examples("joblib.md")[0]
    script = labuser.write("search.py", code + SAME_SCORES)
    assert labuser.sh(sys.executable, script).stdout == output
    tasks = labuser.json("tasks")
    assert [(task["group"], task["state"]) for task in tasks] == [("fit_and_score", "done")] * 18
    assert [row["group"] for row in labuser.json("report", "--by", "group")["rows"]] == [
        "fit_and_score"
    ]


def test_after_a_kill_no_call_runs_twice_and_interpreters_are_shared(labuser):
    command = sys.executable, labuser.write("notes.py", KILLED)
    with labuser.spawn(*command) as first:
        try:
            until(lambda: len(labuser.lines("ran")) >= 20)
        finally:
            first.send_signal(signal.SIGKILL)
    labuser.write("gate", "")
    jobs, interpreters = map(int, labuser.sh(*command).stdout.split())
    assert sorted(map(int, labuser.lines("ran"))) == list(range(60))
    assert interpreters <= 6 * jobs < 60
