"""Fixtures for the Slurm labs that `slurm-lab up` started, and TUIPLAN_SLURM_LAB lists."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.labs.taking import environment_of, own_directory, taken
from tests.support import User, until


@pytest.fixture
def slurm_lab():
    """The directory of a lab that no other test uses meanwhile. Leave it as it was found."""
    with taken("TUIPLAN_SLURM_LAB", "slurm-lab") as lab:
        yield lab


@pytest.fixture
def slurm_environment(slurm_lab):
    return environment_of("slurm-lab", slurm_lab)


def lab_user(environment, name, prefix=()):
    directory = own_directory(environment["SLURM_LAB_WORK"], name)
    user = User(directory, {**environment, "HOME": str(directory)}, name, prefix)
    try:
        yield user
    finally:
        user.daemon("stop", status=None)
        user.sh("scancel", "--user", name or "root")
        until(lambda: not user.sh("squeue", "--me", "--noheader").stdout)


@pytest.fixture
def labuser(slurm_environment):
    """An ordinary user of the lab, with an empty queue. Mark the test `lab`."""
    yield from lab_user(slurm_environment, "labuser")


@pytest.fixture
def labroot(slurm_environment):
    yield from lab_user(slurm_environment, None)


@contextmanager
def configured(user, lines):
    """The lab with more lines in its slurm.conf."""
    path = Path(user.environment["SLURM_CONF"])
    before = path.read_text()

    def write(text):
        path.write_text(text)
        subprocess.run([*user.prefix, "scontrol", "reconfigure"], env=user.environment, check=True)

    write(before + lines)
    try:
        yield
    finally:
        write(before)
