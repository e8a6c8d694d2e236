"""Names and spells calls, for listings and messages."""

import functools
import re
from collections.abc import Mapping, Sequence

_LONGEST_VALUE = 30
_MOST_ARGUMENTS = 8


def name_of(function: object) -> str:
    """Return a function's name as one word, for its group and the names of its tasks."""
    while isinstance(function, functools.partial):
        function = function.func
    name = getattr(function, "__name__", None)
    name = name if isinstance(name, str) else type(function).__name__
    return re.sub(r"[^\w.]", "", name).strip("_")[:60] or "call"


def spelt(name: str, args: Sequence[object], kwargs: Mapping[str, object], more: int = 0) -> str:
    """Spell a call as in `fit(3, <ndarray>, method='bfgs')`. `more` calls share its task."""
    words = [_brief(value) for value in args[: _MOST_ARGUMENTS + 1]]
    words += [f"{repr(key)[1:-1][:_LONGEST_VALUE]}={_brief(kwargs[key])}" for key in kwargs]
    if len(words) > _MOST_ARGUMENTS:
        words[_MOST_ARGUMENTS:] = ["..."]
    return f"{name}({', '.join(words)})" + (f" and {more:,} more" if more else "")


def _brief(value: object, is_inner: bool = False) -> str:
    """Spell a value briefly. It calls no `repr` of the user's, which may be slow or fail."""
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
        inside = ", ".join(_brief(item, True) for item in value)
        return f"[{inside}]" if isinstance(value, list) else f"({inside})"
    if not is_inner and isinstance(value, dict) and len(value) <= 4:
        pairs = (f"{_brief(key, True)}: {_brief(item, True)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    return f"<{name_of(type(value))}>"
