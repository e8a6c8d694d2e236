"""Reads another program's options where tuiplan stands in for it, and refuses wrong ones."""

from collections.abc import Sequence

from tuiplan.getopt.scanner import Grammar, Option, scan
from tuiplan.inputs.text import values
from tuiplan.model.errors import InputError
from tuiplan.model.text import suggestion


def read(words: Sequence[str], grammar: Grammar, unknown: str) -> tuple[list[Option], list[str]]:
    """Return the options, and the other words. `unknown` is what to say of an unknown option."""
    options, rest = scan(words, grammar)
    for option in options:
        if option.name not in grammar.names:
            raise InputError(_about_unknown(option, grammar, unknown))
        if option.name in grammar.valued and option.value is None:
            raise InputError(f"{option.flag} needs a value")
        if option.name in grammar.flags and option.value is not None:
            raise InputError(f"--{option.name} takes no value")
    return options, rest


def _about_unknown(option: Option, grammar: Grammar, unknown: str) -> str:
    if not option.flag.startswith("--"):
        return f"{option.flag} {unknown}"
    if fitting := grammar.completions(option.name):
        return f"{option.flag} could be any of --{', --'.join(fitting[:8])}"
    near = suggestion(option.flag, [f"--{name}" for name in grammar.names])
    return f"--{values.shown(option.name)[1:-1]} {unknown}{near}"
