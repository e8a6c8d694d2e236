"""Tells a batch script by its directives. Every task file is asked, so this loads quickly."""

import re
from enum import StrEnum


class Dialect(StrEnum):
    """The scheduler that a script was written for, spelt as the trait `host_reader` has it."""

    SLURM = "slurm"
    PBS = "pbs"
    SGE = "sge"


PREFIXES = {Dialect.SLURM: "#SBATCH", Dialect.PBS: "#PBS", Dialect.SGE: "#$"}


def dialects_in(text: str) -> list[Dialect]:
    """Return the schedulers whose directives stand anywhere in the text."""
    return [
        dialect
        for dialect, prefix in PREFIXES.items()
        if prefix in text
        and re.search(rf"^[ \t]*{re.escape(prefix)}[ \t]*--?[A-Za-z]", text, re.MULTILINE)
    ]
