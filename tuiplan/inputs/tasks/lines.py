"""Reads a file with one command to a line."""

from collections.abc import Iterator

from tuiplan.inputs.records.records import MAX_COMMAND_BYTES, check_length
from tuiplan.inputs.shell import bash, script_pieces
from tuiplan.model.errors import InputError, located
from tuiplan.model.task import MAX_TASKS


def too_many(place: str) -> InputError:
    return InputError(f"{place} has more than the limit of {MAX_TASKS:,} tasks: add it in parts")


def split(text: str, place: str) -> list[str]:
    """Return the lines. One that a backslash has joined on is left empty, to keep the numbering."""
    if text.count("\n") > 2 * MAX_TASKS:
        raise too_many(place)
    if "\\\n" in text or "\\ \n" in text or text.endswith("\\"):
        return list(_joined(text.split("\n")))
    return [line.strip(" \t") for line in text.split("\n")]


def is_command(line: str) -> bool:
    return bool(line) and line[0] != "#" and not line.isspace()


def commands_of(text: str, place: str, *, insisted: bool) -> list[str]:
    """Return the commands. The user has `insisted` by saying that the file is no script."""
    lines = split(text, place)
    commands = list(filter(is_command, lines))
    if len(commands) > MAX_TASKS:
        raise too_many(place)
    check(commands, lambda at: f"{place}, line {lines.index(commands[at]) + 1}", insisted=insisted)
    if not insisted:
        script_pieces.check_interpreter(lines[0], place)
    return commands


def check(commands: list[str], place_of: script_pieces.Placer, *, insisted: bool) -> None:
    if commands and len(longest := max(commands, key=len)) > MAX_COMMAND_BYTES // 4:
        with located(place_of(commands.index(longest))):
            check_length(longest)
    script_pieces.check(commands, place_of, insisted=insisted)


def _joined(lines: list[str]) -> Iterator[str]:
    parts: list[str] = []
    for line in [*lines, ""]:
        if (len(line) - len(line.rstrip("\\"))) % 2 and not _ends_in_comment(parts, line):
            parts.append(line[:-1])
        else:
            whole = "".join([*parts, line])
            yield whole.lstrip(" \t") if line.rstrip(" \t").endswith("\\") else whole.strip(" \t")
            yield from [""] * len(parts)
            parts = []


def _ends_in_comment(before: list[str], line: str) -> bool:
    if "#" not in line:
        return False
    return any(node.type == "comment" for node in bash.walk(bash.tree("".join([*before, line]))))
