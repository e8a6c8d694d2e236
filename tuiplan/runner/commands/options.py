"""Reading the options of Slurm's commands as getopt does, and keeping each as it was typed."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple


class Grammar(NamedTuple):
    """Long names have no dashes in front. A short option with no long name is its letter."""

    valued: Collection[str]
    flags: Collection[str]  # also those that may have a value after `=`
    short: Mapping[str, str]
    attached_only: str = ""  # short options whose value is optional
    ends_at_a_word: bool = False  # what follows the first plain word belongs to another program


class Option(NamedTuple):
    name: str
    value: str
    words: list[str]


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def letters(text: str) -> dict[str, str]:
    """Read pairs such as `n=ntasks c=cpus-per-task`."""
    return dict(pair.split("=") for pair in text.split())


def scan(
    words: list[str], grammar: Grammar, takes_value: Callable[[str], bool] = lambda _: False
) -> tuple[list[Option], list[str]]:
    """Return the options and the other words. `takes_value` is asked of each unknown option."""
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


def _long(
    word: str, rest: list[str], grammar: Grammar, takes_value: Callable[[str], bool]
) -> Option:
    typed, equals, value = word[2:].partition("=")
    known = {*grammar.valued, *grammar.flags}
    completions = [typed] if typed in known else [name for name in known if name.startswith(typed)]
    name = completions[0] if len(completions) == 1 else typed
    is_valued = name in grammar.valued or (name not in known and not equals and takes_value(word))
    if is_valued and not equals and rest:
        return Option(name, rest[0], [word, rest.pop(0)])
    return Option(name, value, [word])


def _short(
    word: str, rest: list[str], grammar: Grammar, takes_value: Callable[[str], bool]
) -> list[Option]:
    options: list[Option] = []
    for after, letter in enumerate(word[1:], 2):
        name, attached = grammar.short.get(letter, letter), word[after:]
        is_valued = name in grammar.valued or (
            letter not in grammar.short and takes_value(f"-{letter}")
        )
        if is_valued and not attached and rest:
            return [*options, Option(name, rest[0], [f"-{letter}", rest.pop(0)])]
        if is_valued or letter in grammar.attached_only:
            return [*options, Option(name, attached, [f"-{letter}{attached}"])]
        options.append(Option(name, "", [f"-{letter}"]))
    return options


def words_of(options: list[Option], without: Collection[str] = ()) -> list[str]:
    return [word for option in options if option.name not in without for word in option.words]
