"""What every backend must do. The checks are in `contract.py`, which runs as the site's user."""

import json
import sys

import pytest

from tests.labs.sites import on
from tests.support import ROOT

CONTRACT = ("env", f"PYTHONPATH={ROOT}", sys.executable, ROOT / "tests/schedulers/contract.py")


@pytest.mark.every_slurm
@on("slurm", "sge", "openpbs", "pbs", "torque", "local")
def test_a_backend_keeps_the_contract(site):
    done = site.user.sh(*CONTRACT, site.user.home)
    assert json.loads(done.stdout) == {"scheduler": site.scheduler, "kept": True}


@on("local")
def test_the_simulated_backend_keeps_it_too(site):
    done = site.user.sh(*CONTRACT, site.user.home, "simulated")
    assert json.loads(done.stdout) == {"scheduler": "simulated", "kept": True}
