"""A batch script that was added."""

import msgspec


class Submission(msgspec.Struct, frozen=True):
    """A script's ids. It has one itself, and each element of its array has one after that."""

    ids: int
    name: str = ""
    array: str | None = None
    group: str | None = None  # if it is not the usual one

    def group_at(self, number: int) -> str:
        return self.group or f"{self.name}-{number}"
