"""The end of what a task or a job wrote."""

from pathlib import Path

from tuiplan.home.output import last_words
from tuiplan.model.job import Job
from tuiplan.model.task import Attempt, Setup
from tuiplan.store.queries import root_causes
from tuiplan.views.jobs.job_files import files_of
from tuiplan.views.jobs.output import output_of
from tuiplan.views.why.answer import LogTail, Sources


def of_attempt(scene: Sources, attempt: Attempt, setup: Setup) -> LogTail:
    """Its errors or, if it wrote none, its output."""
    for stream, what, file in ((2, "errors", setup.stderr), (1, "output", setup.stdout)):
        if file:
            path = Path(root_causes.directory_of(scene.store, attempt.task), setup.cwd or "", file)
            said = LogTail(f"The end of {path}:", last_words(path))
        else:
            lines = last_words(output_of(scene.home, scene.store, attempt, stream))
            said = LogTail(f"The end of its {what}:", lines)
        if said.lines:
            return said._replace(are_errors=stream == 2)
    return LogTail()


def of_job(scene: Sources, job: Job) -> LogTail:
    files = files_of(scene.home, job)
    for path in (files.errors, files.log):
        if path and (lines := last_words(path)):
            return LogTail(f"The end of {path}:", lines)
    return LogTail()
