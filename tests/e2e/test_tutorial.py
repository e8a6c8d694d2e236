from tests.labs.sites import SLURM
from tests.manual import tutorial

pytestmark = SLURM


def test_the_tutorial_runs_as_it_is_written_on_slurm(labuser):
    tutorial.follow(labuser)
