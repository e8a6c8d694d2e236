"""What directives ask for, as a task finds it under real schedulers."""

import pytest

from tests.labs.sites import Site, on
from tests.labs.strict import STRICT

COUNTS_ITS_COMPANY = "touch up.$$; sleep 3; ls up.* | wc -l >> seen; sleep 1; rm up.$$"


@pytest.fixture(params=[pytest.param("strict", marks=STRICT)])
def user(strict_user):
    Site(strict_user, "slurm").init()
    return strict_user


def test_an_array_runs_as_many_at_once_as_the_site_has_licences(user):
    user.write("job.sh", f"#!/bin/bash\n#SBATCH -t 1 --mem=50M\n{COUNTS_ITS_COMPANY}\n")
    user.tuiplan("sbatch", "--wait", "--array=1-9", "--licenses=solver:1", "job.sh")
    assert max(map(int, user.lines("seen"))) == 3


@on("sge")
def test_tasks_keep_to_a_consumable_of_grid_engine(site, qconf):
    complexes = qconf("-sc")
    with_licence = complexes + "solver solver INT <= YES JOB 0 0\n"
    qconf("-Mc", lambda: qconf("-Mc", text=complexes), with_licence)
    values = "exechost complex_values"
    qconf(f"-mattr {values} solver=2 global", f"-dattr {values} solver global")
    site.init()
    site.user.write("t.sh", 6 * f"{COUNTS_ITS_COMPANY}\n")
    site.user.tuiplan("run", "t.sh", "--time", "10s", "--set", "directives=-l solver=1")
    assert max(map(int, site.user.lines("seen"))) == 2


@on("slurm")
def test_a_task_sees_the_gpu_that_its_directive_asks_for(site):
    site.init()
    site.user.write("t.sh", 2 * 'echo "$CUDA_VISIBLE_DEVICES" >> seen\n')
    site.user.tuiplan("run", "t.sh", "--set", "directives=--gres=gpu:1")
    assert set(site.user.lines("seen")) <= {"0", "1"}
