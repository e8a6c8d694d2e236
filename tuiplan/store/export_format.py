"""The fields of an export, which do not change when the schema does, and their history."""

import math
from typing import Any

from tuiplan.model import versions
from tuiplan.model.errors import InputError

FORMAT = "tuiplan-export"

# The tables of version 1, in order, with their fields. Never change this: add to ADDED.
_FIRST = {
    "batches": "id at source origin",
    "groups": "id name first last",
    "needs": "id grp label spec gate start_by held_until saving",
    "waits": "needs name",
    "setups": "id spec",
    "tasks": """
        id command name time batch grp needs setup state reason exit_code blocked_by pilot job node
        attempts serial floor setbacks outlasted outgrew""",
    "jobs": """
        id name state managed live scheduler_id cluster queue account reason array elements nodes
        cores memory gpus hosts walltime submitted expected_start started ended exit_code
        cpu_seconds log script shape tasks workers seconds node_hours imbalance actual_imbalance
        priority resource_class scouts kind share time_factor open attached claimed seen gone
        unrecorded withdrawn own_wait out_of_memory pruned number""",
    "attempts": """
        id task number job grp node worker host cores started ended outcome exit_code reason
        cpu_seconds peak_memory""",
    "usage": "job needs core_seconds",
    "intensity": "series at grams forecast",
}
# Version -> table -> field -> its value in an export of an earlier version.
# See `versions` for what the specs of version 2 may hold.
ADDED: dict[int, dict[str, dict[str, object]]] = {
    2: {"jobs": {"given_back": 0, "given_back_at": None}},
    3: {"tasks": {"parameters": None}},
    4: {"tasks": {"alone": None}, "attempts": {"output_cut": 0}},
}

# These fields are ISO 8601 in an export, and Unix time in the store.
TIMES = {
    *("at", "submitted", "expected_start", "started", "ended"),
    *("claimed", "seen", "gone", "start_by", "held_until", "given_back_at"),
}

Document = dict[str, Any]


def tables(version: float = math.inf) -> dict[str, list[str]]:
    """Each table of that version, or of today's, with its fields."""
    found = {table: names.split() for table, names in _FIRST.items()}
    for earlier in sorted(each for each in ADDED if each <= version):
        for table, added in ADDED[earlier].items():
            found.setdefault(table, []).extend(added)
    return found


def upgrade(document: Document) -> None:
    """Bring an export to today's fields, or refuse it."""
    if document.get("format") != FORMAT:
        raise InputError("this JSON is not an export of tuiplan's")
    version = document["version"]
    if version > max(versions.LATEST, *ADDED):
        raise InputError(f"the export has version {version}, from a newer tuiplan. Upgrade tuiplan")
    for later in sorted(each for each in ADDED if each > version):
        for table, added in ADDED[later].items():
            document[table] = [added | record for record in document.get(table, [])]
    for table, names in tables().items():
        wanted = set(names)
        for number, record in enumerate(document[table], 1):
            if not record.keys() >= wanted:
                lacking = ", ".join(sorted(wanted - record.keys()))
                raise InputError(
                    f"the export is damaged: record {number} of {table} lacks {lacking}. "
                    "Make it again with `tuiplan export`"
                )
