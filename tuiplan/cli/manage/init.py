"""`tuiplan init` and `tuiplan detect`."""

import json
import math
from typing import Any

import click

from tuiplan.cli.common import home_option, json_option, print_json, say, warn
from tuiplan.client import Client
from tuiplan.home.paths import Home, make_default
from tuiplan.inputs.machine.machine_file import find_machine_file, shipped_machines
from tuiplan.inputs.machine.overlay import MachineFile
from tuiplan.model.site.limits import TIME, USUAL, Limit
from tuiplan.model.site.machine import Machine, Node, Queue
from tuiplan.rules.asking import charged_to
from tuiplan.rules.limits import own_limits, tightest
from tuiplan.schedulers import quantities

_WRITTEN = (*USUAL, "max_memory_per_core", "min_nodes", "min_time")


@click.command(epilog=f"Machines that come with tuiplan: {', '.join(sorted(shipped_machines()))}.")
@click.option(
    "--machine",
    "name",
    metavar="NAME|FILE",
    help="The machine file to use. Default: detect the machine.",
)
@click.option(
    "--default", "as_default", is_flag=True, help="Make this home the one that commands use."
)
@home_option
def init(home: Home, name: str | None, as_default: bool) -> None:
    """Set a home's machine. Without this, first use detects one.

    \b
    Example:
      tuiplan init --home /scratch/$USER/tuiplan --default
    """
    client = Client(home)
    answered = client.set_up(find_machine_file(name) if name else None)
    machine = client.machine()
    say(f"The home {home.path} is set up for {machine.name} ({machine.scheduler}).")
    if not answered:
        warn("Note: the scheduler does not answer here, so only what the file says is known.")
    if machine.use_queues:
        say(f"Jobs go to: {', '.join(machine.use_queues)}. Settings belong in {home.machine_file}.")
    else:
        say(f"Name a queue with --queue, or set use_queues in {home.machine_file}.")
    if as_default:
        make_default(home.path)
        say("It is now the default home.")


@click.command()
@home_option
@json_option
def detect(home: Home, as_json: bool) -> None:
    """Print what the scheduler shows of this cluster, as a machine file that `init` accepts.

    \b
    Example:
      tuiplan detect > machine.toml
    """
    found = Client(home).detect()
    if as_json:
        print_json(
            _settings(found)
            | {
                "accounts": found.accounts,
                "sources": {name: _sources(found, q) for name, q in found.queues.items()},
            }
        )
    else:
        click.echo(_as_toml(found, _settings(found)))


def _own(machine: Machine, holder: Machine | Queue) -> dict[str, Limit]:
    """The tightest by name, for a job that names no account or QOS."""
    queue = holder if isinstance(holder, Queue) else Queue(name="")
    return tightest(own_limits(holder, *charged_to(machine, queue)))


def _sources(machine: Machine, holder: Machine | Queue) -> dict[str, str]:
    return {name: each.source for name, each in _own(machine, holder).items() if each.source}


def _limits(machine: Machine, holder: Machine | Queue) -> dict[str, Any]:
    def spelt(limit: Limit) -> object:
        if math.isinf(limit.value):
            return "unlimited"
        return quantities.clock(limit.value) if limit.resource == TIME else int(limit.value)

    found = _own(machine, holder)
    return {name: spelt(found[name]) for name in _WRITTEN if name in found}


def _remarks(machine: Machine, holder: Machine | Queue) -> list[str]:
    """These are left to follow the site, since some change by the hour."""
    others = (each for name, each in _own(machine, holder).items() if name not in _WRITTEN)
    return [f"# also {each}" for each in others if each.value < math.inf]


def _node(node: Node) -> dict[str, Any]:
    fields = {
        name: getattr(node, name)
        for name in ("count", "cores", "threads_per_core", "gpus", "gpu_model", "cpu_model")
    }
    sizes = {name: f"{size}M" for name in ("memory", "lfs") if (size := getattr(node, name))}
    return {name: value for name, value in fields.items() if value is not None} | sizes


def _settings(machine: Machine) -> dict[str, Any]:
    queues = {}
    for name, queue in machine.queues.items():
        others = (
            "partition",
            "routes",
            "counted_with",
            "parallel_environment",
            "spanning_environment",
        )
        queues[name] = _limits(machine, queue) | {
            key: value for key in others if (value := getattr(queue, key))
        }
        queues[name] |= {
            "exclusive": queue.exclusive,
            "node": [_node(node) for node in queue.nodes],
        }
    top = {
        name: value
        for name in ("name", "scheduler", "description", "default_queue", "mpi")
        if (value := getattr(machine, name))
    }
    if machine.default_queue and not MachineFile().resolve(machine).use_queues:
        del top["default_queue"]  # naming a debug queue would be choosing it
    return top | _limits(machine, machine) | {"queues": queues}


def _as_toml(machine: Machine, settings: dict[str, Any]) -> str:
    def lines(table: dict[str, Any], sources: dict[str, str]) -> list[str]:
        plain = {
            key: f"{key} = {json.dumps(value, ensure_ascii=False)}"
            for key, value in table.items()
            if key not in ("queues", "node")
        }
        return [
            f"{line:<34} # {sources[key]}" if key in sources else line
            for key, line in plain.items()
        ]

    text = [
        "# What the scheduler showed you. A machine file wins over detection, so delete",
        "# each line that should go on following the site.",
        *lines(settings, _sources(machine, machine)),
        *_remarks(machine, machine),
        (
            "# use_queues = "
            f"{json.dumps([name for name, queue in machine.queues.items() if not queue.closed])}  "
            "# where tuiplan may choose to submit"
        ),
        f'# account = "..."  # yours: {", ".join(machine.accounts) or "none could be read"}',
    ]
    for name, table in settings["queues"].items():
        queue, key = (
            machine.queues[name],
            name if name.isascii() and name.isalnum() else json.dumps(name, ensure_ascii=False),
        )
        text += [
            "",
            f"[queues.{key}]" + (f"  # closed: {queue.closed}" if queue.closed else ""),
            *lines(table, _sources(machine, queue)),
            *_remarks(machine, queue),
        ]
        text += [
            f"# {limit} could not be read"
            for limit in ("max_time", "submit_limit")
            if limit not in table and limit not in settings
        ]
        for node in table["node"]:
            text += ["", f"[[queues.{key}.node]]", *lines(node, {})]
    return "\n".join(text)
