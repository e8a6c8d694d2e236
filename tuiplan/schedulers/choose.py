"""Which scheduler is here, and its backend."""

import re
import shutil
from importlib import import_module
from os import environ
from pathlib import Path

from tuiplan.model.machine import Machine, SchedulerName
from tuiplan.schedulers.commands import ask
from tuiplan.schedulers.protocol import Scheduler

_BACKENDS = {
    "slurm": "slurm.backend.Slurm",
    "pbs": "pbs.backend.Pbs",
    "torque": "pbs.backend.Pbs",
    "sge": "sge.backend.GridEngine",
    "local": "local.Local",
    "simulated": "simulated.backend.Simulated",
}


def which_qstat(said: str) -> SchedulerName | None:
    """Three programs have that name. This tells them apart by their answer to --version."""
    if "pbs_version" in said:
        return "pbs"
    if re.search(r"^(SGE|GE|UGE|AGE|OGS|OCS|GCS)\b", said, re.MULTILINE):
        return "sge"
    return "torque" if re.search(r"^[Vv]ersion: \d", said, re.MULTILINE) else None


def find_scheduler() -> SchedulerName:
    """A scheduler that is installed but down is still the one here: work must not run locally."""
    slurm = shutil.which("sbatch") and shutil.which("squeue")
    other = None
    if shutil.which("qstat"):
        reply = ask("qstat", "--version")
        other = which_qstat(f"{reply.out}\n{reply.err}")
    if slurm and other:
        # Both are installed, as after a site's move from one to the other.
        works = ask(*(("qconf", "-sql") if other == "sge" else ("qstat", "-B"))).status == 0
        named = any(name in environ for name in ("SLURM_CONF", "SLURM_JOB_ID"))
        return other if works and not named else "slurm"
    return "slurm" if slurm else other or "local"


def open_scheduler(machine: Machine, jobs: Path) -> Scheduler:
    """`jobs` is the directory of the jobs' directories."""
    module, _, name = _BACKENDS[machine.scheduler].rpartition(".")
    backend = getattr(import_module(f"tuiplan.schedulers.{module}"), name)
    arguments = (machine, jobs) if machine.scheduler in ("local", "simulated") else (machine,)
    return backend(*arguments)
