"""Splits a command line into options and other words, by the rules of getopt_long.

The standard getopt lacks optional values, and stops at an option that it does not know. This one
refuses nothing, so that a line can be passed on as it was typed.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Set
from typing import NamedTuple


class Grammar(NamedTuple):
    """A program's options. Long names have no dashes in front."""

    valued: Set[str]
    flags: Set[str]
    short: Mapping[str, str]  # the long name of each letter
    optional: Set[str] = frozenset()  # these have a value only if it touches them
    aliases: Mapping[str, str] = {}  # other long names, and the usual one of each
    recent: Set[str] = frozenset()  # older releases lack these, and take shorter abbreviations
    ends_at_a_word: bool = False  # what follows the first plain word belongs to another program

    @property
    def names(self) -> set[str]:
        return {*self.valued, *self.flags, *self.optional}

    def completions(self, typed: str) -> list[str]:
        """Return the long names that a name or an abbreviation may stand for."""
        spellings = {*self.names, *self.aliases}
        if typed in spellings:
            return [self.aliases.get(typed, typed)]
        fitting = {self.aliases.get(name, name) for name in spellings if name.startswith(typed)}
        return sorted(fitting.difference(self.recent) or fitting)


class Option(NamedTuple):
    name: str  # the usual long one; as it was typed, if the grammar does not know it
    value: str | None
    words: list[str]  # the words that would give this option alone

    @property
    def flag(self) -> str:
        """The option as it was typed, without its value: `-n` or `--nt`."""
        first = self.words[0]
        return first.partition("=")[0] if first.startswith("--") else first[:2]


TakesValue = Callable[[str], bool]  # is asked of each unknown option, such as `--of-a-plugin`


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def pairs(text: str) -> dict[str, str]:
    """Read pairs such as `n=ntasks c=cpus-per-task`."""
    return dict(pair.split("=") for pair in text.split())


def scan(
    words: Iterable[str], grammar: Grammar, takes_value: TakesValue = lambda _: False
) -> tuple[list[Option], list[str]]:
    """Return the options, and the other words."""
    options: list[Option] = []
    others, rest = [], list(words)
    while rest and (word := rest.pop(0)) != "--":
        if word.startswith("--"):
            options.append(_long(word, rest, grammar, takes_value))
        elif word.startswith("-") and word != "-":
            options += _short(word, rest, grammar, takes_value)
        else:
            others.append(word)
            if grammar.ends_at_a_word:
                break
    return options, others + rest


def _long(word: str, rest: list[str], grammar: Grammar, takes_value: TakesValue) -> Option:
    typed, equals, value = word[2:].partition("=")
    completions = grammar.completions(typed)
    is_known = len(completions) == 1
    name = completions[0] if is_known else typed
    if equals:
        return Option(name, value, [word])
    if rest and (name in grammar.valued if is_known else takes_value(word)):
        return Option(name, rest[0], [word, rest.pop(0)])
    return Option(name, None, [word])


def _short(word: str, rest: list[str], grammar: Grammar, takes_value: TakesValue) -> list[Option]:
    """Read any number of flags, and then at most one option of another kind."""
    options: list[Option] = []
    for after, letter in enumerate(word[1:], 2):
        name, flag, attached = grammar.short.get(letter, letter), f"-{letter}", word[after:]
        if name in grammar.flags:
            options.append(Option(name, None, [flag]))
            continue
        is_known = letter in grammar.short
        if rest and not attached and (name in grammar.valued if is_known else takes_value(flag)):
            return [*options, Option(name, rest[0], [flag, rest.pop(0)])]
        return [*options, Option(name, attached or None, [flag + attached])]
    return options


def by_name(options: Iterable[Option]) -> dict[str, str]:
    """Return the last value of each option. That of a flag is empty."""
    return {option.name: option.value or "" for option in options}


def words_of(options: Iterable[Option], without: Collection[str] = ()) -> list[str]:
    return [word for option in options if option.name not in without for word in option.words]
