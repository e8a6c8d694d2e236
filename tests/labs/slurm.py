"""Fixtures for the Slurm lab that `slurm-lab up $TUIPLAN_SLURM_LAB` started."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support import BIN, ROOT, User, no_lab, until

LAB = os.environ.get("TUIPLAN_SLURM_LAB")


@pytest.fixture(scope="session")
def slurm_environment():
    if not LAB:
        no_lab("no Slurm lab: run `tests/labs/slurm-lab up DIR` and set TUIPLAN_SLURM_LAB=DIR")
    exports = subprocess.check_output([ROOT / "tests/labs/slurm-lab", "env", LAB], text=True)
    variables = dict(line.removeprefix("export ").split("=", 1) for line in exports.splitlines())
    return {**variables, "PATH": f"{BIN}:/usr/bin:/bin", "LANG": "C.UTF-8"}


def lab_user(environment, name):
    directory = Path(tempfile.mkdtemp(dir=environment["SLURM_LAB_WORK"]))
    directory.chmod(0o755)
    shutil.chown(directory, name or "root")
    user = User(directory, {**environment, "HOME": str(directory)}, name)
    yield user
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
