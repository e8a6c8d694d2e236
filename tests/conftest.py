"""Keeps every test away from the user's files, and from schedulers that it did not ask for."""

import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = [
    f"tests.labs.{name}" for name in ("slurm", "strict", "sge", "pbs", "netfs", "sites")
]

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # or its threads spin in each process that imports numpy

# A script's background processes ignore Ctrl-C, and a test that sends it would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=60,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

SCHEDULER_COMMANDS = {
    *("sbatch", "squeue", "sinfo", "scontrol", "sacct", "sacctmgr", "scancel", "srun", "salloc"),
    *("qsub", "qstat", "qdel", "qconf", "qacct", "qhost", "qrsh", "qselect", "pbsnodes", "qmgr"),
}


@pytest.fixture(scope="session")
def path_without_schedulers(tmp_path_factory):
    """Slurm's commands look up hosts on the network when no lab is configured."""
    programs = tmp_path_factory.mktemp("bin")
    for directory in (Path("/usr/bin"), Path("/bin")):
        for program in directory.iterdir():
            link = programs / program.name
            if program.name not in SCHEDULER_COMMANDS and not link.is_symlink():
                link.symlink_to(program)
    return f"{Path(sys.executable).parent}:{programs}"


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch, path_without_schedulers):
    user = tmp_path_factory.mktemp("user")
    for name in list(os.environ):
        if name.startswith(("SLURM_", "SGE_", "PBS_", "XDG_", "TUIPLAN_HOME", "NO_COLOR")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(user))
    monkeypatch.setenv("PATH", path_without_schedulers)
