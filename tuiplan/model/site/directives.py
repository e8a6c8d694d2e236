"""What the options of sbatch in a `directives` setting mean, in any of their spellings."""

import re
import shlex
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

from tuiplan.getopt import sbatch
from tuiplan.getopt.scanner import Option


class Directive(NamedTuple):
    flag: str  # with its dashes; the long one, where tuiplan knows it
    value: str | None = None

    def __str__(self) -> str:
        """Spell it as a line that `parse` reads."""
        if self.value is None:
            return self.flag
        return self.flag + ("=" if self.flag.startswith("--") else "") + shlex.quote(self.value)


def parse(lines: Iterable[str]) -> list[Directive]:
    """Read lines, each of which may hold several options and start with #SBATCH."""
    return [directive for line in lines for directive in _of_line(line)]


@lru_cache(maxsize=1024)
def _of_line(line: str) -> tuple[Directive, ...]:
    return tuple(map(_as_directive, sbatch.options_in_directive(line)))


def _as_directive(option: Option) -> Directive:
    if not option.name:  # a stray word
        return Directive(option.words[0])
    is_known = option.name in sbatch.GRAMMAR.names
    return Directive(f"--{option.name}" if is_known else option.flag, option.value)


def values_of(lines: Iterable[str], flag: str) -> list[str]:
    return [option.value for option in parse(lines) if option.flag == flag and option.value]


def value_of(lines: Iterable[str], flag: str) -> str | None:
    """Return an option's last value, which is the one that counts for sbatch."""
    return next(reversed(values_of(lines, flag)), None)


MEMORY_FLAGS = ("--mem", "--mem-per-cpu", "--mem-per-gpu")
GPU_FLAGS = ("--gpus", "--gpus-per-node", "--gpus-per-task", "--gpus-per-socket")
GPU_PARTS = ("shard", "mps")  # generic resources
THREAD_FLAGS = ("--hint", "--threads-per-core")
# No job of ours could work with the user's value for these, so they are left out of its script.
OURS = (
    *("--job-name", "--output", "--requeue", "--array", "--wait", "--wrap", "--test-only"),
    *("--ntasks", "--ntasks-per-node", "--cpus-per-task"),
)


class Gres(NamedTuple):
    """A generic resource, as in `gpu:a100:2`."""

    name: str
    model: str | None
    amount: str  # may have a unit

    @classmethod
    def of(cls, text: str) -> "Gres":
        name, *rest = text.removeprefix("gres:").removeprefix("gres/").split(":")
        amount = rest.pop() if rest and re.fullmatch(r"[0-9]{1,18}[kmgtpKMGTP]?", rest[-1]) else "1"
        return cls(name, ":".join(rest) or None, amount)

    @property
    def number(self) -> int:
        """Its amount, with the unit multiplied out."""
        digits, unit = self._parts
        return digits * 1024 ** (" kmgtp".index(unit.lower() or " "))

    @property
    def _parts(self) -> tuple[int, str]:
        digits = self.amount.rstrip("kmgtpKMGTP")
        return int(digits), self.amount[len(digits) :]

    def times(self, factor: int) -> "Gres":
        digits, unit = self._parts
        return self._replace(amount=f"{digits * factor}{unit}")

    def __str__(self) -> str:
        return ":".join(filter(None, self))


class DirectiveSummary(NamedTuple):
    """What directives say of the things that tuiplan also decides. A later one wins."""

    memory: Directive | None = None
    gpus: tuple[str, Gres] | None = None  # with the flag that asks for them
    others: tuple[Gres, ...] = ()  # the rest of --gres
    constraints: tuple[str, ...] = ()  # all must be met
    exclusive: bool = False
    one_thread: bool = False  # of each core

    @property
    def shares_a_gpu(self) -> bool:
        """Whether the job gets a part of a GPU, and no whole one."""
        return not self.gpus and any(gres.name in GPU_PARTS for gres in self.others)


@lru_cache(maxsize=1024)
def summary_of(lines: tuple[str, ...]) -> DirectiveSummary:
    summary, others = DirectiveSummary(), {}
    for directive in parse(lines):
        flag, value = directive
        if flag == "--exclusive" and not value:
            summary = summary._replace(exclusive=True)
        elif not value:
            continue
        elif flag in MEMORY_FLAGS:
            summary = summary._replace(memory=directive)
        elif flag in GPU_FLAGS:
            summary = summary._replace(gpus=(flag, Gres.of(f"gpu:{value}")))
        elif flag == "--constraint":
            summary = summary._replace(constraints=(*summary.constraints, value))
        elif flag in THREAD_FLAGS:
            summary = summary._replace(one_thread=value in ("nomultithread", "1"))
        elif flag == "--gres" and value != "none":
            for gres in map(Gres.of, value.split(",")):
                if gres.name == "gpu":
                    summary = summary._replace(gpus=(flag, gres))
                else:
                    others[gres.name] = gres
    return summary._replace(others=tuple(others.values()))


def licences_of(lines: Iterable[str]) -> list[Gres]:
    text = value_of(lines, "--licenses") or ""
    return [Gres.of(item.replace("*", ":")) for item in text.split(",") if item]


def for_several(lines: tuple[str, ...], on_a_node: int, in_all: int) -> tuple[str, ...]:
    """Turn one task's directives into those of a job that runs so many such tasks at once."""
    more = []
    if on_a_node > 1 and (generic := summary_of(lines).others):
        more.append(Directive("--gres", ",".join(str(gres.times(on_a_node)) for gres in generic)))
    if in_all > 1 and (licences := licences_of(lines)):
        more.append(Directive("--licenses", ",".join(str(gres.times(in_all)) for gres in licences)))
        lines = tuple(str(option) for option in parse(lines) if option.flag != "--licenses")
    return (*lines, *map(str, more))


def meets(constraint: str, features: Collection[str]) -> bool:
    """Whether a node's features meet a constraint, read from left to right as Slurm does."""
    # With counts, as in `[a*2&b*4]`, each feature is for some of the job's nodes only.
    text = re.sub(r"\*\d+", "", constraint.replace("&", "|") if "*" in constraint else constraint)
    outer: list[tuple[bool, str]] = []
    so_far, operator = True, "&"
    for token in re.findall(r"[^&|,()\[\]\s]+|\S", text):
        if token in "&|,":
            operator = token
        elif token in "([":
            outer.append((so_far, operator))
            so_far, operator = True, "&"
        else:
            holds = token in features
            if token in ")]" and outer:
                holds, (so_far, operator) = so_far, outer.pop()
            so_far = so_far or holds if operator == "|" else so_far and holds
    return so_far


def all_of(constraints: Iterable[str | None]) -> str:
    """Return one constraint that asks for all of these."""
    parts = list(dict.fromkeys(filter(None, constraints)))
    # Slurm has no nested parentheses, but a first part needs none.
    parts.sort(key=lambda part: "(" not in part)
    return "&".join(
        f"({part})" if at and "|" in part and not set(part) & set("([") else part
        for at, part in enumerate(parts)
    )
