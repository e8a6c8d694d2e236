"""An export as an action. Its tasks get the environment of the command that restores them."""

import json

import msgspec

from tuiplan.actions.requests import origin
from tuiplan.model.errors import InputError
from tuiplan.model.requests.actions import Restore


def restoring(text: str, place: str, now: float) -> Restore:
    try:
        raw = msgspec.json.decode(text, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{place} is not a whole export: {error}") from error
    return Restore(at=now, export=raw, environment=json.dumps(json.loads(origin())["environment"]))
