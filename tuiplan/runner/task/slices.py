"""A task with `checkpoint` runs in slices: it is warned, saves, and goes on in another job."""

import signal

from tuiplan.protocol.jobdir import Entry

NOT_FINISHED = 75  # EX_TEMPFAIL: the exit status of a task that ends its slice by itself


def warning_of(entry: Entry) -> signal.Signals:
    return signal.Signals["SIG" + entry.get("setup", {}).get("checkpoint_signal", "TERM")]


def is_resumed(entry: Entry) -> bool:
    """Whether it goes on from what an earlier attempt saved, and is no retry of a failure."""
    return "checkpoint" in entry and "restarts" in entry


def until_warning(entry: Entry, time_left: float) -> float:
    """Return the seconds that a slice may work: at least half, even in a job that began late."""
    return max(time_left - entry["checkpoint"], time_left / 2)


def around_a_rank(entry: Entry) -> str:
    """Return bash that outlives the warning, as a launcher kills all ranks if one ends badly."""
    if (warning := warning_of(entry)) == signal.SIGKILL:
        return ""
    deaf = "" if warning == signal.SIGTERM else "trap '' TERM; "
    return f"{deaf}trap 'exit 0' {warning.name}\n"
