"""Fixtures for the Grid Engine labs that `sge-lab up` started, and TUIPLAN_SGE_LAB lists."""

from contextlib import ExitStack

import pytest

from tests.labs.taking import environment_of, own_directory, taken
from tests.support import User, until


@pytest.fixture
def sge_lab():
    with taken("TUIPLAN_SGE_LAB", "sge-lab") as lab:
        yield lab


@pytest.fixture
def qconf(sge_lab):
    """Change the site with `qconf(change, undo)`. It is put back when the test ends.

    `text` is saved in a file, whose name is added to the change.
    """
    root = User(own_directory(sge_lab, None), environment_of("sge-lab", sge_lab))
    with ExitStack() as stack:

        def change(options, undo=None, text=None):
            said = root.sh("qconf", *options.split(), *([root.write("new", text)] if text else []))
            if undo:
                stack.callback(undo if callable(undo) else lambda: change(undo))
            return said.stdout

        yield change


@pytest.fixture
def sge_user(sge_lab, qconf):
    """An ordinary user of the lab, with an empty queue. `qconf` outlasts that user's jobs."""
    directory = own_directory(sge_lab, "labuser")
    environment = environment_of("sge-lab", sge_lab) | {"HOME": str(directory)}
    user = User(directory, environment, "labuser")
    yield user
    user.daemon("stop", status=None)
    user.sh("qdel", "-u", "labuser", status=None)
    until(lambda: not user.sh("qstat").stdout)
