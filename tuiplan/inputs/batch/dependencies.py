"""Reads `--dependency` as the names that tasks wait for."""

import re
from collections.abc import Container
from dataclasses import dataclass, field

from tuiplan.inputs.batch import arrays
from tuiplan.inputs.batch.site import ScriptKeeper
from tuiplan.inputs.text import values
from tuiplan.model.errors import InputError
from tuiplan.protocol import job_ids

_KINDS = ("afterok", "afterany", "aftercorr")


@dataclass
class Awaited:
    after: list[str] = field(default_factory=list)
    after_any: list[str] = field(default_factory=list)
    # For aftercorr: an array's id, its group and its indices.
    arrays: list[tuple[int, str, Container[int]]] = field(default_factory=list)

    def corresponding(self, index: int | None) -> tuple[str, ...]:
        """Name an element's counterpart in each array, or the whole array if it has none."""
        return tuple(
            f"{job}_{index}" if index in indices else group for job, group, indices in self.arrays
        )


def parse(text: str, keeper: ScriptKeeper) -> Awaited:
    if "?" in text:
        raise InputError("`?` cannot be honoured: a task waits for all that it names")
    awaited = Awaited()
    for part in filter(None, text.split(",")):
        kind, *jobs = ["afterany", part] if part[0].isdigit() else part.split(":")
        if kind not in _KINDS:
            raise InputError(f"{values.shown(kind)} cannot be honoured, only {', '.join(_KINDS)}")
        for job in jobs or [""]:
            _add(awaited, kind, job, keeper)
    return awaited


def _add(awaited: Awaited, kind: str, job: str, keeper: ScriptKeeper) -> None:
    match = re.fullmatch(r"([0-9]{1,15})(?:_(?:([0-9]{1,10})|\*))?", job)
    names = awaited.after_any if kind == "afterany" else awaited.after
    if match and int(match[1]) in job_ids.OF_TASKS and not match[2]:
        names.append(job_ids.as_name(int(match[1])))
        return
    if not match or not (holder := keeper.holding(int(match[1]))):
        raise InputError(
            f"{values.shown(job)} is not an id that `tuiplan sbatch` has given in this home. "
            "A task cannot wait for the scheduler's own jobs"
        )
    number, submission = holder
    indices = arrays.parse(submission.array).indices if submission.array else []
    name = submission.group_at(number)
    if match[2] and int(match[2]) not in indices:
        raise InputError(f"job {number} has no element {match[2]}")
    if match[2] or int(match[1]) > number:
        name = f"{number}_{int(match[2]) if match[2] else indices[int(match[1]) - number - 1]}"
    elif kind == "aftercorr":
        awaited.arrays.append((number, name, set(indices)))
        return
    names.append(name)
