"""The names of our jobs, which are to be told apart in the first columns of `squeue`."""

import re
import unicodedata

_LETTERS = 14  # of the group, and of the campaign
_OURS = re.compile(r"-tp\d+(-[0-9a-f]{6})?$")


def _word(text: str) -> str:
    """What every scheduler, shell and file system takes. A pool's name may hold no dot."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Za-z0-9]+", "-", plain).strip("-")[:_LETTERS].rstrip("-")


def planned_name(job: int, campaign: str, group: str) -> str:
    """Such as `align_rnaseq-tp12`. Grid Engine and PBS want a letter first."""
    words = dict.fromkeys(filter(None, map(_word, ("" if group == "default" else group, campaign))))
    label = "_".join(words)
    return f"{'t' * label[:1].isdigit()}{label}{label and '-'}tp{job}"


def label_of(name: str) -> str:
    """A name of ours, less its number and what makes it unique."""
    return _OURS.sub("", name)
