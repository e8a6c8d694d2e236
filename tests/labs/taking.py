"""Tests run side by side, and each takes a lab for itself as one comes free."""

import fcntl
import os
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from shutil import chown

from tests.support import BIN, ROOT, no_lab, until

_LONGEST_WAIT = 1800


@contextmanager
def taken(variable, script):
    """One of the labs that the variable lists, with colons between them."""
    labs = [Path(each) for each in os.environ.get(variable, "").split(":") if each]
    if not labs:
        no_lab(f"no lab: run `tests/labs/{script} up DIR` and set {variable}=DIR")
    with ExitStack() as stack:
        locks = {lab: stack.enter_context((lab / "taken").open("w")) for lab in labs}
        yield until(lambda: next((lab for lab in labs if _lock(locks[lab])), None), _LONGEST_WAIT)


def _lock(file):
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def environment_of(script, lab):
    """What a user's shell needs in order to reach the lab."""
    exports = subprocess.check_output([ROOT / "tests/labs" / script, "env", lab], text=True)
    variables = dict(line.removeprefix("export ").split("=", 1) for line in exports.splitlines())
    path = variables.get("PATH", "/usr/bin:/bin")
    return {"LANG": "C.UTF-8", **variables, "PATH": f"{BIN}:{path}"}


def own_directory(parent, name):
    directory = Path(tempfile.mkdtemp(dir=parent))
    directory.chmod(0o755)
    chown(directory, name or "root")
    return directory
