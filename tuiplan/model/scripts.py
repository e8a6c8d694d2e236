"""A batch script that was added."""

import msgspec


class Submission(msgspec.Struct, frozen=True):
    """It has its own id, and each element of an array has one of those after it."""

    ids: int
    name: str = ""
    array: str | None = None
    group: str | None = None  # if it is not the usual one

    def group_at(self, number: int) -> str:
        return self.group or f"{self.name}-{number}"
