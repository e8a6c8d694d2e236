"""Lists the commands that one line of GNU parallel stands for."""

from collections.abc import Sequence
from typing import NamedTuple

from tuiplan.inputs.parallel import replacing, sources
from tuiplan.inputs.parallel.options import ParallelOptions
from tuiplan.inputs.records.records import check_length
from tuiplan.inputs.tasks import lines
from tuiplan.inputs.text import values
from tuiplan.model.errors import InputError
from tuiplan.model.task import spell_parameters


class ParallelCommand(NamedTuple):
    number: int  # from 1
    text: str
    tag: str | None
    parameters: str | None


def commands_of(words: Sequence[str], options: ParallelOptions) -> list[ParallelCommand]:
    template, names, rows = sources.read(words, options)
    fill, are_commands = replacing.command(list(map(values.text, template)), names, options)
    usual = options.given.get("replace", "{}") if "tag" in options.given else None
    spelt = options.given.get("tagstring", usual)
    tag = None if spelt is None else replacing.plain(spelt.replace(r"\t", "\t"), names, options)
    commands = []
    for number, row in enumerate(rows, 1):
        try:
            check_length(text := fill(row, number))
        except InputError as error:
            raise InputError(f"input {number}: {error}") from error
        cells = {names[at] if at < len(names) else str(at + 1): cell for at, cell in enumerate(row)}
        commands.append(
            ParallelCommand(number, text, tag and tag(row, number), spell_parameters(cells))
        )
    if are_commands:
        texts = [command.text.strip() or ":" for command in commands]
        lines.check(texts, lambda at: f"input {at + 1}", insisted=True)
    return commands
