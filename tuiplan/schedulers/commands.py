"""The one place that runs a scheduler's commands: with a timeout and a cleaned environment."""

import contextlib
import grp
import logging
import os
import pwd
import re
import signal
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tuiplan.model.errors import SchedulerError
from tuiplan.runner.env.environment import for_a_new_job
from tuiplan.schedulers.protocol import Rejected

TIMEOUT = 60
HISTORY_TIMEOUT = 600  # accounting may have to read years of records

log = logging.getLogger(__name__)

# These would hide jobs, change formats, or override a job's directives.
_STEERING = re.compile(r"(SQUEUE|SINFO|SACCT|SACCTMGR|SCONTROL|SCANCEL|SBATCH|SALLOC|SRUN)_.*")
_FOR_QUERIES = {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0", "TZ": "UTC", "LC_ALL": "C"}


class Reply(NamedTuple):
    status: int | None  # None: it timed out, or was killed
    out: str
    err: str

    @property
    def complaint(self) -> str:
        """What it said of its failure, on one line."""
        said = (self.err.strip() or self.out.strip()).partition("\nusage:")[0]
        silent = "no answer in time" if self.status is None else f"exit status {self.status}"
        return " ".join(said.split())[:400] or silent


class Refusal(NamedTuple):
    """One way in which a scheduler refuses a job. The last two fields are those of `Rejected`."""

    pattern: str
    remedy: str
    retry: bool = False
    limit: str | None = None


def rejection(refusals: Iterable[Refusal], said: str, reply: Reply) -> Rejected | None:
    """Explain a reply by the first of the refusals that is found in what it `said`."""
    for pattern, remedy, retry, limit in refusals:
        if re.search(pattern, said):
            return Rejected(f"{remedy} ({reply.complaint})", retry, limit)
    return None


def user_name() -> str:
    return pwd.getpwuid(os.getuid()).pw_name


def user_group() -> str:
    """Name the group that a job has unless it names another."""
    try:
        return grp.getgrgid(pwd.getpwuid(os.getuid()).pw_gid).gr_name
    except KeyError:
        return ""


def user_groups() -> set[str]:
    names = set()
    for group in {os.getgid(), *os.getgroups()}:
        with contextlib.suppress(KeyError):
            names.add(grp.getgrgid(group).gr_name)
    return names


def cleaned_environment() -> dict[str, str]:
    cleaned = for_a_new_job(os.environ).items()
    return {name: value for name, value in cleaned if not _STEERING.fullmatch(name)}


def run(
    argv: Sequence[str],
    *,
    cwd: Path | None = None,
    extra: Mapping[str, str] | None = None,
    instead: Mapping[str, str] | None = None,
    timeout: float = TIMEOUT,
) -> Reply:
    """Run a program, and raise SchedulerError only if it could not be started.

    `instead` is a whole environment of the user's, to be used as it is.
    """
    log.debug("running %s", argv)
    try:
        process = subprocess.Popen(
            argv,
            cwd=cwd or "/",
            env={**(instead or cleaned_environment()), **(extra or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            process_group=0,  # Ctrl-C is for us, and a site's wrapper may have children to kill
        )
    except OSError as error:
        raise SchedulerError(f"cannot run {argv[0]}: {error.strerror}") from error
    with process:
        try:
            out, err = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            return Reply(None, "", f"{argv[0]} gave no answer within {timeout:g}s")
    status = process.returncode if process.returncode >= 0 else None
    return Reply(status, out.decode(errors="replace"), err.decode(errors="replace"))


def ask(*argv: str, timeout: float = TIMEOUT) -> Reply:
    """Run a query, whose times then come in UTC and in English."""
    return run(argv, extra=_FOR_QUERIES, timeout=timeout)


def query(*argv: str, timeout: float = TIMEOUT, harmless: str | None = None) -> str:
    """Return the output of a query that must succeed, unless its errors match `harmless`."""
    reply = ask(*argv, timeout=timeout)
    if reply.status != 0 and not (harmless and re.search(harmless, reply.err)):
        raise SchedulerError(f"{argv[0]} failed: {reply.complaint}")
    return reply.out
