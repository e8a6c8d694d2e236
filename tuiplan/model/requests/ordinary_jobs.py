"""Describes a new submission of an *ordinary* job: one that tuiplan did not submit."""

import shlex

from msgspec import Struct

from tuiplan.model.job import Changes


class SubmitLine(Struct, frozen=True):
    """The command that would submit a job again, as far as the scheduler remembers it."""

    directory: str
    words: tuple[str, ...]
    doubt: str | None = None  # why the user must check it first

    def __str__(self) -> str:
        return shlex.join(self.words)


class Resubmission(Changes, frozen=True, omit_defaults=True, kw_only=True):
    """One submission that is still to be made."""

    elements: tuple[str, ...] = ()  # of an array, by the scheduler's ids
    words: tuple[str, ...] = ()  # the line, if the user has confirmed or written it
    environment: str | None = None  # JSON, of the user's process; None from an earlier release


class Inquiry(Struct, frozen=True, omit_defaults=True):
    """A question for the scheduler, and then its answer: how was this job submitted?"""

    at: float
    job: int
    elements: tuple[str, ...] = ()
    line: SubmitLine | None = None
    refusal: str | None = None

    @property
    def is_answered(self) -> bool:
        return bool(self.line or self.refusal)
