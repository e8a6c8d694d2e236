"""Where a job's log, errors and script are, whether it is ours or not."""

from pathlib import Path
from typing import NamedTuple

from tuiplan.home.paths import Home
from tuiplan.model.job import Job
from tuiplan.protocol import jobdir


class JobFiles(NamedTuple):
    """None where the scheduler has not told."""

    log: Path | None
    errors: Path | None  # the log again, unless they were kept apart
    script: Path | None


def files_of(home: Home, job: Job) -> JobFiles:
    if job.managed:
        directory = home.job(job.name)
        log = directory / jobdir.OUTPUT
        return JobFiles(log, log, directory / jobdir.SCRIPT)
    return JobFiles(*(Path(each) if each else None for each in (job.log, job.log, job.script)))
