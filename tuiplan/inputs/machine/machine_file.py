"""Lists the settings that a machine file may have, and reads them."""

import math
import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, get_args

from tuiplan.inputs.machine.overlay import MachineFile
from tuiplan.inputs.records.fields import MOST_PLACES, count_name, parse_fields
from tuiplan.inputs.text import values
from tuiplan.inputs.text.files import read_text
from tuiplan.model.errors import InputError
from tuiplan.model.site.limits import MEMORY, NAMED, TIME, Limit
from tuiplan.model.site.machine import GpuRequest, MemoryRequest, Price, Prices, ResourceClass
from tuiplan.model.site.traits import DECLARED
from tuiplan.planning.fit.routing import parse_standby
from tuiplan.protocol.jobdir import LAUNCHER_PLACEHOLDERS
from tuiplan.runner.env import inherited

_Converters = Mapping[str, Callable[[Any], Any]]


def _limit(convert: Callable[[object], float]) -> Callable[[object], float | None]:
    special = {"unlimited": math.inf, "infinite": math.inf, "inf": math.inf, "unknown": None}

    def limit(value: object) -> float | None:
        spelt = str(value).strip().lower()
        return special[spelt] if spelt in special else convert(value)

    return limit


def _pause(value: object) -> float:
    if isinstance(value, int | float) and value:
        raise InputError(f'{value} needs a unit: write "{value}s" or "{value}m"')
    return values.duration(value)


def _standby(value: object) -> dict[str, int]:
    if isinstance(value, dict):
        return {name: values.whole()(count) for name, count in value.items()}
    if "=" not in str(value):
        return {"": values.whole()(value)}
    counts: dict[str, int] = {}
    for share in parse_standby(values.text(value)).values():  # tuiplan has one share: the user's
        for name, count in share.items():
            counts[name] = counts.get(name, 0) + count
    if not counts:
        raise InputError(
            "expected a number of jobs, a number for each class, as in { SCORE = 5 }, "
            'or the same as PanDA writes it, as in "nStandby=1:SCORE:5"'
        )
    return counts


def _launcher(value: object) -> str:
    for name in re.findall(r"(?<!\$)\{(\w*)\}", launcher := values.word(value)):
        if name not in LAUNCHER_PLACEHOLDERS:
            raise values.unknown("placeholder", name, LAUNCHER_PLACEHOLDERS)
    return launcher


def _resource_name(value: object) -> str:
    if not re.fullmatch(r"[A-Za-z][\w.-]*", name := values.word(value), re.ASCII):
        raise InputError(f"{values.shown(value)} is not the name of a resource, such as h_vmem")
    return name


def _table(converters: _Converters) -> Callable[[Any], dict[str, Any]]:
    def convert(table: object) -> dict[str, Any]:
        if not isinstance(table, dict):
            raise InputError(f"expected a table, not {values.shown(table)}")
        converted = {}
        for spelt, value in table.items():
            if (key := values.normal_name(spelt)) not in converters:
                page = "docs/reference/machine-file.md"
                raise _SettingError((spelt,), values.unknown("setting", spelt, converters, page))
            converted[key] = _within(spelt, converters[key], value)
        return converted

    return convert


def _named(convert: Callable[[Any], Any]) -> Callable[[Any], dict[str, Any]]:
    def named(table: object) -> dict[str, Any]:
        if not isinstance(table, dict):
            raise InputError("expected tables with names, as in [queues.regular]")
        return {values.word(name): _within(name, convert, value) for name, value in table.items()}

    return named


class _SettingError(InputError):
    """A fault in a setting, with the keys that lead to it, so that its line can be found."""

    def __init__(self, keys: tuple[str, ...], cause: InputError) -> None:
        super().__init__(f"{'.'.join(keys)}: {cause}")
        self.keys, self.cause = keys, cause


def _within(key: str, convert: Callable[[Any], Any], value: object) -> Any:
    try:
        return convert(value)
    except _SettingError as error:
        raise _SettingError((key, *error.keys), error.cause) from error
    except InputError as error:
        raise _SettingError((key,), error) from error


def _nodes(value: object) -> dict[str, Any] | list[dict[str, Any]]:
    return list(map(_NODE, value)) if isinstance(value, list) else _NODE(value)


def _kernel(value: object) -> object:
    if not isinstance(value, dict) or not {"command", "executable"} & parse_fields(value).keys():
        raise InputError("a kernel is a table of task fields with a command or an executable")
    return value


def _counts(table: object) -> dict[str, int]:
    if not isinstance(table, dict):
        raise InputError("expected names with numbers, as in solver = 3")
    limits = _named(values.whole(1, MOST_PLACES))(table)
    return {_within(name, count_name, name): limit for name, limit in limits.items()}


def _classes(value: object) -> tuple[ResourceClass, ...]:
    if isinstance(value, dict):
        return tuple(
            ResourceClass(**{"name": name, **fields})
            for name, fields in _named(_CLASS)(value).items()
        )
    tables = values.many(_CLASS)(value)
    if not all("name" in fields for fields in tables):
        raise InputError("each class needs a name")
    return tuple(ResourceClass(**fields) for fields in tables)


def _value_of(limit: Limit) -> Callable[[object], float | None]:
    plain = {TIME: values.duration, MEMORY: values.size}.get(limit.resource, values.whole())
    return plain if limit.floor else _limit(plain)


_POSITIVE, _WORDS = values.whole(1), values.many(values.word)
_USER = {
    **{name: _value_of(limit) for name, limit in NAMED.items() if limit.is_shared},
    "memory_request": values.one_of(*get_args(MemoryRequest)),
    "gpu_request": values.one_of(*get_args(GpuRequest)),
    "gpu_model": values.word,
}
_NODE = _table(
    {
        **dict.fromkeys(("name", "constraint", "cpu_model", "gpu_model"), values.word),
        **dict.fromkeys(("count", "cores", "threads_per_core"), _POSITIVE),
        **dict.fromkeys(("memory", "lfs"), lambda value: values.size(value) or None),
        **dict.fromkeys(("hs06_per_core", "watts_per_core", "watts_per_gpu"), values.number()),
        "gpus": values.whole(0, 1024),
        "time_factor": values.number(0.001, 1000),
        "startup": values.duration,
    }
)
_CLASS = _table(
    {
        "name": values.word,
        **dict.fromkeys(("min_cores", "max_cores"), values.whole()),
        **dict.fromkeys(("min_memory_per_core", "max_memory_per_core"), values.size),
    }
)
_QUEUE = _table(
    {
        **_USER,
        **{name: _value_of(limit) for name, limit in NAMED.items() if not limit.is_shared},
        **dict.fromkeys(("partition", "qos", "constraint", "account", "select"), values.word),
        **dict.fromkeys(("parallel_environment", "spanning_environment"), values.word),
        **dict.fromkeys(("directives", "routes", "classes", "counted_with"), _WORDS),
        "node": _nodes,
        "min_nodes": _POSITIVE,
        **dict.fromkeys(("exclusive", "pin"), values.truth),
        "accepts": values.one_of("analysis", "production", "both"),
        "standby": _standby,
    }
)
PLANNING = _table(
    {
        **dict.fromkeys(("max_nodes", "procs_per_node"), _POSITIVE),
        "objective": values.one_of("cost", "balanced", "time"),
        "margin": values.number(0, 100),
        "right_size": values.truth,
        "max_time": values.duration,
    }
)
_CARBON = _table(
    {
        **dict.fromkeys(("file", "region", "url", "key_file"), values.word),
        **dict.fromkeys(("watts_per_gb", "intensity", "cpu_efficiency"), values.number()),
        "pue": values.number(1, 10),
        "source": values.one_of("uk", "electricitymaps"),
        "base_walltime": values.duration,
    }
)
_PRICE = dict.fromkeys(("per_core_hour", "per_gpu_hour"), values.number())
_COST = _table(
    {
        **_PRICE,
        "currency": values.word,
        "queues": _named(lambda table: Price(**_table(_PRICE)(table))),
    }
)
_BOOKED = ("memory_per_slot", "memory_per_job", "gpus_per_slot", "gpus_per_job")
_REQUESTS = _table(dict.fromkeys((*_BOOKED, "gpu_model", "exclusive"), _resource_name))
_MACHINE = _table(
    {
        **_USER,
        **dict.fromkeys(
            ("name", "cluster", "default_queue", "account", "python", "mpi"), values.word
        ),
        **dict.fromkeys(("use_queues", "directives"), _WORDS),
        **dict.fromkeys(("poll", "grace"), _pause),
        "scheduler": lambda value: values.one_of(*DECLARED)(value),
        "description": values.text,
        "budget": values.number(),
        "prologue": values.many(values.text),
        "launcher": _launcher,
        "requests": _REQUESTS,
        "pin": values.truth,
        "propagate": values.many(values.one_of(*inherited.LIMITS)),
        "max_output": lambda value: max(1, values.size(value)),
        "node": _nodes,
        "queues": _named(_QUEUE),
        "kernels": _named(_kernel),
        "classes": _classes,
        "labels": _named(values.one_of("analysis", "production")),
        "counts": _counts,
        "planning": PLANNING,
        "carbon": _CARBON,
        "cost": lambda table: Prices(**_COST(table)),
        "notify": _table({"urls": _WORDS}),
    }
)


def parse_machine_file(text: str, place: str) -> MachineFile:
    try:
        settings = _MACHINE(tomllib.loads(text))
    except _SettingError as error:
        raise InputError(f"{place}{line_of(error.keys, text)}: {error}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place}: {error}") from error
    if len(sources := {"intensity", "file", "source"} & settings.get("carbon", {}).keys()) > 1:
        raise InputError(f"{place}: carbon: give only one of {' and '.join(sorted(sources))}")
    return MachineFile(place, settings)


def line_of(keys: tuple[str, ...], text: str) -> str:
    """Return text such as `, line 7`, or nothing if the setting is not found."""
    at = 0
    for key in keys:
        pattern = re.compile(rf"^[^#\n]*?(?<![\w-])({re.escape(key)})(?![\w-])\"?\s*[=.\]]", re.M)
        if not (match := pattern.search(text, text.rfind("\n", 0, at) + 1)):
            return ""
        at = match.start(1)
    return f", line {text.count(chr(10), 0, at) + 1}"


def read_machine_file(path: Path) -> MachineFile:
    return parse_machine_file(read_text(path), str(path))


def shipped_machines() -> dict[str, Path]:
    return {file.stem: file for file in (Path(__file__).parents[2] / "machines").glob("*.toml")}


def find_machine_file(name: str) -> Path:
    """Return the file of a path, or of the name of a machine that comes with tuiplan."""
    path, shipped = Path(name).expanduser(), shipped_machines()
    if name.lower() in shipped and not path.is_file():
        return shipped[name.lower()]
    if not path.exists() and "/" not in name and not path.suffix:
        raise values.unknown("machine", name, shipped)
    return path
