"""How long a job may really run, where it told the scheduler that less would do."""

import os

from tuiplan.protocol.jobdir import Header

_PATIENCE = 30  # seconds for the scheduler to answer


def granted_walltime(header: Header, started: float) -> float | None:
    """Return the job's walltime, if it has one. If nobody says more, only its minimum is sure."""
    shape, traits = header["shape"], header["traits"]
    if not (least := shape.get("min_walltime")):
        return shape["walltime"]
    end = _ask_end(header) or os.environ.get(traits["end_variable"] or "", "")
    return min(shape["walltime"], int(end) - started) if end.isdecimal() else least


def _ask_end(header: Header) -> str | None:
    import subprocess  # late, as it would cost every other runner memory and start-up time

    traits = header["traits"]
    job_id = os.environ.get(traits["id_variable"] or "")
    if not (job_id and traits["ask_end"]):
        return None
    command = [word.format(id=job_id) for word in traits["ask_end"]]
    try:
        said = subprocess.run(command, capture_output=True, timeout=_PATIENCE).stdout.strip()
    except (OSError, subprocess.TimeoutExpired):
        return None
    return said.decode() if said.isdigit() else None
