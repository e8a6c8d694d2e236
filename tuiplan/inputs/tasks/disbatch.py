"""Reads disBatch's task files: shell lines, with `#DISBATCH` directives among them."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from tuiplan.inputs.tasks import lines
from tuiplan.inputs.text import values
from tuiplan.model.errors import InputError
from tuiplan.model.task import MAX_TASKS, Task

_DIRECTIVE = re.compile(r"#DISBATCH\s+(\S*) ?(.*)")
_REPEAT = re.compile(
    r"\s*(\d{1,18})(?:\s+start\s+(\d{1,18}))?(?:\s+step\s+(\d{1,18}))?(?:\s+(.*))?", re.IGNORECASE
)
_VARIABLE = re.compile(r"\$\{?(DISBATCH_\w+)")


class _Entry(NamedTuple):
    line: int
    command: str
    repeat: int | None  # its index
    barriers: tuple[bool, ...]  # those before it, each with whether it checks for failures


def has_directives(text: str) -> bool:
    return "#DISBATCH" in text and bool(re.search(r"^[ \t]*#DISBATCH\s", text, re.MULTILINE))


def tasks_of(text: str, place: str, like: Task) -> list[Task]:
    """Return the tasks. Those between two barriers are a group, which follows the one before."""
    entries = list(_entries(text, place))
    lines.check(
        [entry.command for entry in entries],
        lambda at: f"{place}, line {entries[at].line}",
        insisted=True,
    )
    tasks: list[Task] = []
    name, after, last = like.needs.group, like.needs.after, like.needs.after_any
    for barriers, stage in groupby(entries, lambda entry: entry.barriers):
        group = f"{name}.{len(barriers) + 1}" if entries[-1].barriers else name
        if barriers and barriers[-1]:
            after += (f"{name}.{len(barriers)}",)
        needs = replace(like.needs, group=group, after=after, after_any=last)
        last = (*like.needs.after_any, group)
        for entry in stage:
            command = _exports(entry, len(tasks), name, place) + entry.command
            tasks.append(Task(command, like.name, like.time, needs, like.setup))
    return tasks


def _entries(text: str, place: str) -> Iterator[_Entry]:
    around = {"PREFIX": "", "SUFFIX": ""}
    barriers, count, at_last_barrier = tuple[bool, ...](), 0, 0
    as_typed = text.split("\n")  # a space at the end of a prefix counts
    for number, line in enumerate(lines.split(text, place), 1):
        directive = line.startswith("#") and _DIRECTIVE.match(as_typed[number - 1].lstrip())
        word, rest = (directive[1].upper(), directive[2]) if directive else ("", "")
        indices: range | list[None] = [None] if lines.is_command(line) else []
        if word in around:
            around[word] = rest
        elif word == "BARRIER" and rest.strip().upper() in ("", "CHECK"):
            if count > at_last_barrier:
                barriers, at_last_barrier = (*barriers, False), count
            if barriers and rest.strip():
                barriers = (*barriers[:-1], True)
        elif word == "REPEAT" and (repeat := _REPEAT.fullmatch(rest)) and int(repeat[3] or 1):
            start, step, line = int(repeat[2] or 0), int(repeat[3] or 1), repeat[4] or ""
            indices = range(start, start + min(int(repeat[1]), MAX_TASKS + 1) * step, step)
        elif directive:
            raise InputError(
                f"{place}, line {number}: {values.shown(line)} is not supported, only PREFIX, "
                "SUFFIX, BARRIER [CHECK] and REPEAT N [start N] [step N] [COMMAND]. "
                "What is to run on each node goes into the machine file's prologue"
            )
        if (count := count + len(indices)) > MAX_TASKS:
            raise lines.too_many(place)
        command = (around["PREFIX"] + line + around["SUFFIX"]).strip(" \t")
        if indices and not command:
            raise InputError(f"{place}, line {number}: there is no command to repeat")
        yield from (_Entry(number, command, index, barriers) for index in indices)


def _exports(entry: _Entry, position: int, name: str, place: str) -> str:
    """Return bash that sets a repetition's index, and the variables that the command names."""
    if entry.repeat is None and "DISBATCH_" not in entry.command:
        return ""
    numbers = {
        "DISBATCH_REPEAT_INDEX": -1 if entry.repeat is None else entry.repeat,
        "DISBATCH_TASKID": position,
        "DISBATCH_STREAM_INDEX": entry.line,
    }
    known = {
        **{variable: str(number) for variable, number in numbers.items()},
        **{f"{variable}_ZP": f"{number:06}" for variable, number in numbers.items()},
        "DISBATCH_NAMETASKS": re.sub(r"[^\w.+-]", "_", name),
        "DISBATCH_JOBID": "$TUIPLAN_JOB",
    }
    wanted = dict.fromkeys(["DISBATCH_REPEAT_INDEX", *_VARIABLE.findall(entry.command)])
    if unknown := wanted.keys() - known.keys():
        raise InputError(f"{place}, line {entry.line}: ${min(unknown)} is not supported")
    return f"export {' '.join(f'{variable}={known[variable]}' for variable in wanted)}; "
