"""The environment of a task: where it was added, what the job sets, and what it was booked."""

import os
import re
from collections.abc import Mapping
from typing import TypedDict

GPU_VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ZE_AFFINITY_MASK",
)
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "JULIA_NUM_THREADS",
    "RAYON_NUM_THREADS",
)

_SITE_SETTINGS = re.compile(
    r"SLURM_(CONF|CONF_SERVER|JWT|MPI_TYPE|CLUSTERS)|PBS_(CONF_FILE|DEFAULT|SERVER|EXEC|HOME)"
    r"|SGE_(ROOT|CELL|CLUSTER_NAME|QMASTER_PORT|EXECD_PORT|ARCH)"
)
_OF_ANY_JOB = re.compile(
    r"(SLURM|SLURMD|PBS|SGE|LSB|PJM|PMI|PMIX|OMPI_COMM_WORLD)_.*|SRUN_(CPUS_PER_TASK|DEBUG)"
    r"|TUIPLAN_(TASK_.*|ATTEMPT|JOB.*|RANKS|THREADS|GPUS|MEM|HOSTS|HOSTFILE|SANDBOX|STARTED)"
)
# Names that a user may have set for reasons of their own, unless a scheduler is seen to be there.
_ONLY_INSIDE = {*GPU_VARIABLES, "TMPDIR", "TMP", "HOSTNAME", "ENVIRONMENT", "NCPUS"}
_GRID_ENGINE = {
    *("JOB_ID", "JOB_NAME", "JOB_SCRIPT", "NSLOTS", "NHOSTS", "NQUEUES", "PE", "PE_HOSTFILE"),
    *("QUEUE", "REQUEST", "REQNAME", "RESTARTED", "ARC"),
}
_OF_THE_SHELL = {"_", "PWD", "OLDPWD", "SHLVL"}


def job_variables(environment: Mapping[str, str]) -> set[str]:
    """The names that describe the job which a process is in, or was once started in."""
    names = {name for name in environment if _OF_ANY_JOB.fullmatch(name)}
    if "SGE_JOB_SPOOL_DIR" in environment:
        names |= _GRID_ENGINE | _ONLY_INSIDE
    if {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "PJM_JOBID"} & environment.keys():
        names |= _ONLY_INSIDE
    return {name for name in names & environment.keys() if not _SITE_SETTINGS.fullmatch(name)}


def outside_any_job(environment: Mapping[str, str]) -> dict[str, str]:
    dropped = job_variables(environment) | _OF_THE_SHELL
    return {name: value for name, value in environment.items() if name not in dropped}


class JobEnvironment(TypedDict):
    job: dict[str, str]
    prologue: dict[str, tuple[str | None, str | None]]  # name -> (before, after)


def of_this_job(before: bytes | None = None) -> JobEnvironment:
    """What the scheduler set, and what changed since `before`, the output of `env -0`."""
    now = dict(os.environ)
    old = now
    if before:
        old = dict(os.fsdecode(pair).partition("=")[::2] for pair in before.split(b"\0") if pair)
    own = job_variables(now) | {name for name in now if _SITE_SETTINGS.fullmatch(name)}
    changed = {name for name in old.keys() | now.keys() if old.get(name) != now.get(name)}
    return {
        "job": {name: now[name] for name in own},
        "prologue": {name: (old.get(name), now.get(name)) for name in changed - _OF_THE_SHELL},
    }


def base_environment(origin: Mapping[str, str], job: JobEnvironment) -> dict[str, str]:
    merged = {**origin, **job["job"]}
    for name, (before, after) in job["prologue"].items():
        if after is None:
            merged.pop(name, None)
        elif name in merged and re.search(r"PATH$|^LOADEDMODULES$|^_LMFILES_$", name):
            merged[name] = _edit_list(merged[name], before or "", after)
        else:
            merged[name] = after
    return merged


def _edit_list(own: str, before: str, after: str) -> str:
    """Do to the user's search path what the prologue did to the job's."""
    old, new = before.split(":"), [entry for entry in after.split(":") if entry]
    first_old = next((at for at, entry in enumerate(new) if entry in old), len(new))
    front = new[:first_old]
    back = [entry for entry in new[first_old:] if entry not in old]
    kept = [entry for entry in own.split(":") if entry in new or entry not in old]
    return ":".join(dict.fromkeys([*front, *kept, *back]))


def visible_gpus(environment: Mapping[str, str], count: int) -> list[str]:
    """The names of the GPUs that this node's runner was given."""
    for name in (*GPU_VARIABLES, "SGE_HGR_gpu"):
        devices = environment.get(name, "").replace(",", " ").split()
        if len(devices) >= count:
            return devices[:count]
    return [str(index) for index in range(count)]


def gpu_environment(environment: Mapping[str, str], devices: list[str]) -> dict[str, str | None]:
    """What shows a task only these GPUs. None unsets a variable."""
    listed = ",".join(devices)
    changes: dict[str, str | None] = {"CUDA_VISIBLE_DEVICES": listed, "GPU_DEVICE_ORDINAL": None}
    if "ZE_AFFINITY_MASK" in environment:
        changes["ZE_AFFINITY_MASK"] = listed
    if "ROCR_VISIBLE_DEVICES" in environment:
        changes["ROCR_VISIBLE_DEVICES"] = listed
        if os.path.exists("/dev/kfd"):  # HIP counts CUDA_VISIBLE_DEVICES within ROCr's list
            changes["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(len(devices))))
    return changes
