"""Reads staging directives, in RADICAL-Pilot's short and long forms."""

import posixpath
import re
from typing import Any

from tuiplan.inputs.text import values
from tuiplan.model.errors import InputError
from tuiplan.model.task import Staging

SCHEMES = ("client", "task", "unit", "pilot", "resource", "session", "endpoint", "file")
_KEYS = ("source", "target", "action", "flags", "priority", "uid")
_ACTIONS = ("transfer", "copy", "move", "link", "tarball")
_RECURSIVE, _CREATE_PARENTS, _OPTIONAL = 1, 2, 4  # RADICAL-Pilot's bits
_FLAGS = {
    "recursive": _RECURSIVE,
    "create_parents": _CREATE_PARENTS,
    "non_fatal": _OPTIONAL,
    "optional": _OPTIONAL,
}


def long_form(directive: object) -> dict[str, Any]:
    if isinstance(directive, dict):
        return {values.normal_name(str(key)): value for key, value in directive.items()}
    parts = re.split(r"(>>?|<<?)", values.text(directive))
    if len(parts) > 3 or not all(part.strip() for part in parts):
        raise InputError(f"{values.shown(directive)} is not `FILE`, `FROM > TO` or `TO < FROM`")
    names = [part.strip() for part in parts[::2]]
    if len(parts) == 3 and "<" in parts[1]:
        names.reverse()
    return dict(zip(("source", "target"), names, strict=False))


def directives(value: object) -> tuple[Staging, ...]:
    """Return them in the order to carry them out: by falling priority, else as written."""
    given = values.many(long_form)(value)
    priority = values.whole(-(10**9))
    return tuple(
        map(_directive, sorted(given, key=lambda one: -priority(one.get("priority") or 0)))
    )


def _directive(fields: dict[str, Any]) -> Staging:
    for key in fields:
        if key not in _KEYS:
            raise values.unknown("key", key, _KEYS)
    if not fields.get("source"):
        raise InputError("a directive needs a source")
    action = values.text(fields.get("action") or "transfer")
    if action.lower() == "download":
        raise InputError("download is not supported: fetch the file first, or in pre_exec")
    source = _location(fields["source"])
    name = posixpath.basename(source.rstrip("/"))
    if not fields.get("target") and name in ("", ".", ".."):
        raise InputError(f"{source!r} needs a target")
    flags = values.many(_flag)(_CREATE_PARENTS if fields.get("flags") is None else fields["flags"])
    return Staging(
        source=source,
        target=_location(fields.get("target") or name),
        action=values.one_of(*_ACTIONS)(action),  # type: ignore[arg-type]
        create_parents=any(flag & _CREATE_PARENTS for flag in flags),
        optional=any(flag & _OPTIONAL for flag in flags),
    )


def _flag(value: object) -> int:
    return _FLAGS.get(values.normal_name(str(value))) or values.whole(0, 7)(value)


def _location(value: object) -> str:
    location = values.text(value)
    if match := re.match(r"([A-Za-z][A-Za-z0-9+.-]*)://([^/]*)", location):
        if match[1] not in SCHEMES:
            raise InputError(f"{match[1]}:// is not supported: use {'://, '.join(SCHEMES)}://")
        if match[2]:
            raise InputError(
                f"{location!r} names a host, which a location may not: "
                f"write {match[1]}:///{location.partition('://')[2]}"
            )
    return location
