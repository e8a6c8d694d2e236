"""Giving a task's ranks its own job id and scratch, which a launcher replaces with the job's."""

import shlex
from collections.abc import Sequence
from typing import TypedDict

VARIABLE = "TUIPLAN_TASK_RANK_SETUP"  # holds a RankSetup as JSON, for the task's own srun

_RANK = "${OMPI_COMM_WORLD_RANK:-${PMIX_RANK:-${PMI_RANK:-${PALS_RANKID:-$SLURM_PROCID}}}}"


class RankSetup(TypedDict):
    real_ids: dict[str, str]  # variables, as the launcher needs them
    # For each variable: the task's directory, the job's, and whether the site cleans the latter.
    scratch: dict[str, tuple[str, str, bool]]
    is_elsewhere: bool  # ranks may be on other hosts than the runner


def for_the_launcher(setup: RankSetup) -> dict[str, str]:
    """Return the variables with which to start the launcher."""
    if not setup["is_elsewhere"]:
        return setup["real_ids"]
    return setup["real_ids"] | {name: root for name, (_, root, _) in setup["scratch"].items()}


def wrapped(
    program: list[str], setup: RankSetup, own_id: str, bash: str = "", for_env: Sequence[str] = ()
) -> list[str]:
    """Return the words that start one rank, after `env` with these arguments and then `bash`."""
    variables = dict.fromkeys(setup["real_ids"], own_id)
    for name, (directory, root, is_cleaned) in setup["scratch"].items():
        if not setup["is_elsewhere"]:
            variables[name] = directory
            continue
        quoted = shlex.quote(directory)
        # Nothing would remove a directory from a /tmp that all jobs of another node share.
        if is_cleaned:
            bash += f"[ ! -d {shlex.quote(root)} ] || mkdir -p -m 700 {quoted}; "
        bash += f"[ ! -d {quoted} ] || export {name}={quoted}; "
    if bash or "=" in program[0]:  # env would take such a program for a variable
        program = ["bash", "-c", f'{bash}exec -- "$@"', "rank", *program]
    for_env = [*for_env, *(f"{name}={value}" for name, value in variables.items())]
    return ["/usr/bin/env", *for_env, *program] if for_env else program


def own_gpus(shares: list[list[str]], named: list[str], counted: list[str]) -> str:
    """Return bash that shows each rank its GPUs. `shares` has each rank's, as words of bash.

    Variables that are `named` get those devices. Those that are `counted` number them from 0.
    """
    table = " ".join('"' + ",".join(share) + '"' for share in shares)
    counts = " ".join(",".join(map(str, range(len(share)))) for share in shares)
    settings = [f"{name}=${{own[rank]}}" for name in named]
    settings += [f"{name}=${{counted[rank]}}" for name in counted]
    return f"rank={_RANK}; own=({table}); counted=({counts}); export {' '.join(settings)}; "


def share_out(devices: list[str], ranks: int) -> list[list[str]]:
    """Give each of a node's ranks its part of the devices, and at least one."""
    firsts = [rank * len(devices) // ranks for rank in range(ranks + 1)]
    return [
        devices[firsts[rank] : max(firsts[rank] + 1, firsts[rank + 1])] for rank in range(ranks)
    ]
