"""Reading another program's options as it does. The standard getopt lacks optional values."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from tuiplan.inputs import values
from tuiplan.model.errors import InputError
from tuiplan.model.text import suggestion


class Grammar(NamedTuple):
    valued: Collection[str]  # long names, without their dashes
    flags: Collection[str]
    short: Mapping[str, str]
    optional: Collection[str] = ()  # flags that may have a value after `=`
    unknown: str = "is not an option"


class Found(NamedTuple):
    name: str
    value: str | None
    spelt: str  # such as `-n`


def scan(words: Sequence[str], grammar: Grammar) -> tuple[list[Found], list[str]]:
    """The options up to the first word that is none, and the words from there on."""
    found, rest = [], list(reversed(words))
    while rest and rest[-1].startswith("-") and rest[-1] != "-" and (word := rest.pop()) != "--":
        if word.startswith("--"):
            typed, equals, value = word[2:].partition("=")
            name = _completed(typed, grammar)
            if equals and name in grammar.flags and name not in grammar.optional:
                raise InputError(f"--{name} takes no value")
            found.append(_with_value(name, value if equals else None, f"--{name}", rest, grammar))
            continue
        for at, letter in enumerate(word[1:], 2):
            if letter not in grammar.short:
                raise InputError(f"-{letter} {grammar.unknown}")
            name = grammar.short[letter]
            attached = word[at:] if name in grammar.valued else ""
            found.append(_with_value(name, attached or None, f"-{letter}", rest, grammar))
            if name in grammar.valued:
                break
    return found, rest[::-1]


def _with_value(
    name: str, value: str | None, spelt: str, rest: list[str], grammar: Grammar
) -> Found:
    if value is None and name in grammar.valued:
        if not rest:
            raise InputError(f"{spelt} needs a value")
        value = rest.pop()
    return Found(name, value, spelt)


def _completed(typed: str, grammar: Grammar) -> str:
    names = [*grammar.valued, *grammar.flags]
    fitting = [typed] if typed in names else sorted(n for n in names if n.startswith(typed))
    if len(fitting) > 1:
        raise InputError(f"--{typed} could be any of --{', --'.join(fitting[:8])}")
    if not fitting:
        near = suggestion(f"--{typed}", [f"--{name}" for name in names])
        raise InputError(f"--{values.shown(typed)[1:-1]} {grammar.unknown}{near}")
    return fitting[0]
