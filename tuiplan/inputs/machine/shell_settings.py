"""Reads the variables by which a shell steers sbatch, to store them with its tasks.

A job may be submitted days later, by a daemon or by cron, which have none of them.
"""

import re
import shlex
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from tuiplan.inputs.machine.overlay import MachineFile
from tuiplan.inputs.records.fields import parse_fields
from tuiplan.model.errors import InputError
from tuiplan.model.site.directives import value_of
from tuiplan.model.site.traits import DECLARED, Traits, traits_of
from tuiplan.model.task import Needs, Task

# A variable, less its prefix -> its option, and the settings of a machine file that say the same.
_OBEYED = {
    "ACCOUNT": ("--account", ("account",)),
    "PARTITION": ("--partition", ("default_queue", "use_queues")),
    "QOS": ("--qos", ("qos",)),
    "CONSTRAINT": ("--constraint", ()),
    "RESERVATION": ("--reservation", ()),
    "WCKEY": ("--wckey", ()),
    "HINT": ("--hint", ()),
    "NETWORK": ("--network", ()),
}
# Sites set these for everybody, and no task would miss them.
_HARMLESS = re.compile(r"EXPORT|GET_USER_ENV|NO_REQUEUE|DEBUG|OPEN_MODE|IGNORE_PBS")


class Settings(NamedTuple):
    options: dict[str, str]  # by their flags
    notes: list[str]  # of the variables that are not obeyed

    @property
    def account(self) -> str | None:
        return self.options.get("--account")

    def applied(self, tasks: list[Task]) -> list[Task]:
        """Return the tasks with these options. Their own account, queue and directives win."""
        if not self.options:
            return tasks
        changed = cache(self._under)
        return [replace(task, needs=changed(task.needs)) for task in tasks]

    def _under(self, needs: Needs) -> Needs:
        options = {
            flag: value
            for flag, value in self.options.items()
            if not value_of(needs.directives, flag)
        }
        account, queue = options.pop("--account", None), options.pop("--partition", None)
        lines = [f"{flag}={shlex.quote(value)}" for flag, value in options.items()]
        return replace(
            needs,
            queue=needs.queue or queue,
            account=needs.account or account,
            directives=(*lines, *needs.directives),
        )


def _steers(name: str, traits: Traits) -> bool:
    is_option = traits.option_prefix and name.startswith(traits.option_prefix)
    return bool(is_option) or name == traits.cluster_variable


def is_any_set(environment: Mapping[str, str]) -> bool:
    return any(_steers(name, traits) for traits in map(traits_of, DECLARED) for name in environment)


def read(environment: Mapping[str, str], file: MachineFile, traits: Traits) -> Settings:
    settings = Settings({}, [])
    for name in sorted(name for name in environment if _steers(name, traits)):
        option, value = name.removeprefix(traits.option_prefix or ""), environment[name].strip()
        if not value or _HARMLESS.fullmatch(option):
            continue
        if option in _OBEYED:
            flag, keys = _OBEYED[option]
            _check(name, option, value)
            stated = _stated(file, flag, keys)
            if not stated:
                settings.options[flag] = value
            elif value.lower() not in map(str.lower, stated):
                settings.notes.append(
                    f"{name}={value} is ignored, as the machine file says {stated[0]}"
                )
        elif name != traits.cluster_variable:
            settings.notes.append(
                f"{name} is ignored. Give the tasks what they need, as with --time or --mem, or "
                "put the option under `directives` in the machine file"
            )
        elif "cluster" not in file.settings:
            settings.notes.append(
                f"{name}={value} applies only to what this shell starts. For a daemon that is "
                f'started elsewhere, or by cron, put cluster = "{value}" in the machine file'
            )
    return settings


def _check(name: str, option: str, value: str) -> None:
    field = {"ACCOUNT": "account", "PARTITION": "queue"}.get(option, "label")
    try:
        parse_fields({field: value})
    except InputError as error:
        raise InputError(f"${name}: {str(error).removeprefix(f'{field}: ')}") from error


def _stated(file: MachineFile, flag: str, keys: Sequence[str]) -> list[str]:
    """Return what the file says of the same thing, anywhere. Constraints are joined instead."""
    stated: list[str] = []
    for table in (file.settings, *file.settings.get("queues", {}).values()):
        for value in filter(None, map(table.get, keys)):
            stated += [value] if isinstance(value, str) else value
        if flag != "--constraint" and (value := value_of(table.get("directives", ()), flag)):
            stated.append(value)
    return stated
