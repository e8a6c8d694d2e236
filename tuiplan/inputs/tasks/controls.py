"""Reads a campaign's controls from the keyword arguments of a Python call."""

from typing import Any

from tuiplan.inputs.text import values
from tuiplan.model.campaign import Controls


def take_controls(fields: dict[str, Any], **defaults: Any) -> Controls:
    """Take the controls out of the fields, and return them."""
    given = {name: fields.pop(name, defaults.get(name)) for name in Controls.__struct_fields__}
    return Controls(
        **{
            name: (values.text if name == "on_end" else values.whole())(value)  # type: ignore[arg-type]
            for name, value in given.items()
            if value is not None
        }
    )
