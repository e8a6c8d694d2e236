"""A fixture for the Grid Engine lab that `sge-lab up $TUIPLAN_SGE_LAB` started."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support import BIN, ROOT, User, no_lab, until

LAB = os.environ.get("TUIPLAN_SGE_LAB")


@pytest.fixture
def sge_user(tmp_path):
    """An ordinary user of the lab, with an empty queue, who has no Slurm."""
    if not LAB:
        no_lab("no Grid Engine lab: run `tests/labs/sge-lab up DIR` and set TUIPLAN_SGE_LAB=DIR")
    exports = subprocess.check_output([ROOT / "tests/labs/sge-lab", "env", LAB], text=True)
    variables = dict(line.removeprefix("export ").split("=", 1) for line in exports.splitlines())
    directory = Path(tempfile.mkdtemp(dir=LAB))
    directory.chmod(0o755)
    shutil.chown(directory, "labuser")
    environment = {"PATH": f"{BIN}:/usr/bin:/bin", "LANG": "C.UTF-8", "HOME": str(directory)}
    user = User(directory, variables | environment, "labuser")
    yield user
    user.daemon("stop", status=None)
    user.sh("qdel", "-u", "labuser", status=None)
    until(lambda: not user.sh("qstat").stdout)
