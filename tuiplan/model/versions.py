"""Which releases can understand an action, or a task's fields in an export.

A reader of version 1 silently drops a field that it does not know, but refuses a later version. So
whatever sets a field beyond those of version 1 is marked as version 2, and all else stays readable
by it. From version 2 on, a reader refuses an unknown field itself, and a new field needs no new
version.
"""

from functools import cache

from msgspec import Struct
from msgspec.structs import FieldInfo, fields

LATEST = 2

# What version 1 has, by the name of the struct. Never add to this.
_FIRST = {
    "Add": "at version source origin commands variants names times kinds again",
    "Cancel": "at version tasks groups jobs everything serials",
    "Resubmit": "at version tasks groups jobs failed changes serials",
    "Pause": "at version",
    "Resume": "at version",
    "Choose": "at version objective",
    "Attach": "at version name",
    "Record": "at version jobs",
    "Restore": "at version export environment",
    "Changes": "time mem queue account timeout",
    "Needs": """
        group label tag ranks ranks_per_node threads gpus mem mem_per_rank mem_per_core lfs mpi
        priority queue account after start_by""",
    "Setup": """
        argv environment cwd timeout retries restartable pre_launch pre_exec post_exec post_launch
        stdout stderr input_staging output_staging sandbox cleanup stage_on_error pilot metadata""",
    "Staging": "source target action create_parents optional",
    "JobReport": """
        scheduler_id name state cluster queue account reason stuck limit out_of_memory array
        elements nodes cores memory gpus hosts walltime submitted expected_start started ended
        exit_code cpu_seconds log script""",
}
# The fields of version 1 that hold other structs.
_NESTED = {
    "Add": ("variants",),
    "Resubmit": ("changes",),
    "Record": ("jobs",),
    "Setup": ("input_staging", "output_staging"),
}


def version_of(value: Struct | list[object] | tuple[object, ...]) -> int:
    """The lowest version whose readers understand all of it."""
    return LATEST if _is_later(value) else 1


def _is_later(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_later, value))
    kind: type = type(value)
    if kind.__name__ not in _FIRST:
        return True
    for name, default in _later_fields(kind):
        if getattr(value, name) != default:
            return True
    return any(_is_later(getattr(value, name)) for name in _NESTED.get(kind.__name__, ()))


@cache
def _later_fields(kind: type[Struct]) -> list[tuple[str, object]]:
    first = _FIRST[kind.__name__].split()
    return [(field.name, _default(field)) for field in fields(kind) if field.name not in first]


def _default(field: FieldInfo) -> object:
    return field.default_factory() if callable(field.default_factory) else field.default
