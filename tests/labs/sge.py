"""Fixtures for the Grid Engine labs that `sge-lab up` started, and TUIPLAN_SGE_LAB lists."""

import pytest

from tests.labs.taking import environment_of, own_directory, taken
from tests.support import User, until


@pytest.fixture
def sge_lab():
    with taken("TUIPLAN_SGE_LAB", "sge-lab") as lab:
        yield lab


@pytest.fixture
def sge_user(sge_lab):
    """An ordinary user of the lab, with an empty queue, who has no Slurm."""
    directory = own_directory(sge_lab, "labuser")
    environment = environment_of("sge-lab", sge_lab) | {"HOME": str(directory)}
    user = User(directory, environment, "labuser")
    yield user
    user.daemon("stop", status=None)
    user.sh("qdel", "-u", "labuser", status=None)
    until(lambda: not user.sh("qstat").stdout)
