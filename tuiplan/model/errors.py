"""Errors that are expected, and shown to the user without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class TuiplanError(Exception):
    """Something went wrong. The message names the cause and the remedy."""

    exit_status = 1


class InputError(TuiplanError, ValueError):
    """The user's input is at fault. The message also names the place, where there is one."""

    exit_status = 2


class SchedulerError(TuiplanError):
    """The scheduler did not answer, or its answer could not be read. It says nothing of any job."""


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put a place in front of any `InputError`. It is too slow to enter once for each task."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
