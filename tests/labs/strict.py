"""Fixtures for the labs that `strict-slurm-lab up` started, and TUIPLAN_STRICT_LAB lists."""

from contextlib import contextmanager

import pytest

from tests.labs.slurm import lab_user
from tests.labs.taking import environment_of, taken
from tests.support import ROOT

STRICT = [pytest.mark.lab, pytest.mark.strict]
SCRIPT = "strict-slurm-lab"


@contextmanager
def user_of_a_strict_lab():
    """Takes a lab, and gives an ordinary user whose commands run inside it."""
    with taken("TUIPLAN_STRICT_LAB", SCRIPT) as lab:
        inside = (ROOT / "tests/labs" / SCRIPT, "run", lab)
        yield from lab_user(environment_of(SCRIPT, lab), "labuser", inside)


@pytest.fixture
def strict_user():
    """An ordinary user of a strict lab, with an empty queue. Give the test the marks `STRICT`."""
    with user_of_a_strict_lab() as user:
        yield user
