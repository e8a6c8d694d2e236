"""The end of what a task or a job wrote."""

import re
from pathlib import Path

from tuiplan.model.job import Job
from tuiplan.model.task import Attempt, Setup
from tuiplan.store import tracing
from tuiplan.views.job_files import files_of
from tuiplan.views.output import Output, output_of, whole_file
from tuiplan.views.why.answer import Said, Scene

_BYTES, _LINES, _COLUMNS = 4000, 8, 300
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[mK]")


def _tail(output: Output) -> list[str]:
    try:
        text = output.read(max(0, output.size - _BYTES), _BYTES).decode(errors="replace")
    except OSError:
        return []
    # After a carriage return a terminal shows only what follows, as in a progress bar.
    lines = [each.rstrip().rpartition("\r")[2] for each in _COLOUR_CODE.sub("", text).split("\n")]
    return [line.expandtabs(4)[-_COLUMNS:] for line in lines if line][-_LINES:]


def _tail_of_file(path: Path | None) -> list[str]:
    try:
        return _tail(whole_file(str(path))) if path and path.is_file() else []
    except OSError:
        return []


def of_attempt(scene: Scene, attempt: Attempt, setup: Setup) -> Said:
    """Its errors or, if it wrote none, its output."""
    for stream, what, file in ((2, "errors", setup.stderr), (1, "output", setup.stdout)):
        if file:
            path = Path(tracing.directory_of(scene.store, attempt.task), setup.cwd or "", file)
            said = Said(f"The end of {path}:", _tail_of_file(path))
        else:
            lines = _tail(output_of(scene.home, scene.store, attempt, stream))
            said = Said(f"The end of its {what}:", lines)
        if said.lines:
            return said._replace(are_errors=stream == 2)
    return Said()


def of_job(scene: Scene, job: Job) -> Said:
    files = files_of(scene.home, job)
    for path in (files.errors, files.log):
        if lines := _tail_of_file(path):
            return Said(f"The end of {path}:", lines)
    return Said()
