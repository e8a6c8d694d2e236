"""What a call is shown as."""

import functools
import itertools
import re
from collections.abc import Mapping, Sequence

_LONGEST_VALUE = 30
_MOST_ARGUMENTS = 8


def name_of(function: object) -> str:
    """One word, for its group and the names of its tasks."""
    while isinstance(function, functools.partial):
        function = function.func
    name = getattr(function, "__name__", None)
    name = name if isinstance(name, str) else type(function).__name__
    return re.sub(r"[^\w.]", "", name).strip("_")[:60] or "call"


def spelt(name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> str:
    """Such as `fit(3, <ndarray>, method='bfgs')`."""
    words = [_brief(each) for each in args[: _MOST_ARGUMENTS + 1]]
    words += [
        f"{key!r}"[1:-1][:_LONGEST_VALUE] + f"={_brief(each)}" for key, each in kwargs.items()
    ]
    if len(words) > _MOST_ARGUMENTS:
        words[_MOST_ARGUMENTS:] = ["..."]
    return f"{name}({', '.join(words)})"


def ranges(tasks: Sequence[int]) -> str:
    """As a selection spells them: `1-40 45`."""
    runs = itertools.groupby(enumerate(sorted(tasks)), lambda pair: pair[1] - pair[0])
    spans = [[task for _, task in run] for _, run in runs]
    return " ".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)


def _brief(value: object, is_inner: bool = False) -> str:
    """It calls no `repr` of the user's, which may be slow or fail."""
    if value is None or type(value) in (bool, complex):
        return repr(value)
    if isinstance(value, float):
        return float.__repr__(value)
    if type(value) is int and value.bit_length() < 100:
        return repr(value)
    if type(value) is str:
        return repr(value if len(value) <= _LONGEST_VALUE else f"...{value[-_LONGEST_VALUE:]}")
    if type(value).__module__.startswith("pathlib"):
        return _brief(str(value))
    if type(value).__module__ == "numpy" and type(value).__name__.startswith(("int", "float")):
        return str(value)
    if not is_inner and isinstance(value, tuple | list) and len(value) <= 4:
        inside = ", ".join(_brief(each, True) for each in value)
        return f"[{inside}]" if isinstance(value, list) else f"({inside})"
    if not is_inner and isinstance(value, dict) and len(value) <= 4:
        pairs = (f"{_brief(key, True)}: {_brief(each, True)}" for key, each in value.items())
        return f"{{{', '.join(pairs)}}}"
    return f"<{name_of(type(value))}>"
