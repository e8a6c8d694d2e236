"""A PBS or Torque server's queues, limits and nodes, as they apply to one user."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from tuiplan.model.machine import Machine, Node, Queue, SchedulerName, ceiling
from tuiplan.schedulers import quantities
from tuiplan.schedulers.nodes import kinds_of, own_cpu_model
from tuiplan.schedulers.pbs.listings import Record

_USER_LIMITS = {
    "submit_limit": ("max_queued", "queued_jobs_threshold", "max_user_queuable", "max_queuable"),
    "run_limit": ("max_run", "max_user_run", "max_running"),
    "user_nodes": ("max_run_res.nodect", "max_user_res.nodect"),
    "user_cores": ("max_run_res.ncpus", "max_user_res.ncpus"),
    "user_gpus": ("max_run_res.ngpus", "max_user_res.ngpus"),
}
_JOB_LIMITS = {
    "max_time": ("resources_max.walltime",),
    "max_nodes": ("resources_max.nodect",),
    "max_cores": ("resources_max.ncpus", "resources_max.procct"),
    "max_gpus": ("resources_max.ngpus",),
}
_NONE_SET = "neither the queue nor the server sets one"


def user_limit(rules: str | None, user: str, groups: set[str]) -> float | None:
    """A plain number, or rules. A rule that names the user replaces the one for every user."""
    found = re.findall(r"\[\s*([ugpo]):([^=\]]+)=\s*(\d{1,12})\s*\]", rules or "")
    if not found:
        return quantities.count(rules)
    limits = []
    for kind, names in (("u", {user}), ("g", groups), ("p", set()), ("o", {"PBS_ALL"})):
        of_kind = {name.strip('"'): int(value) for each, name, value in found if each == kind}
        own = [of_kind[name] for name in names & of_kind.keys()]
        limits += own or [value for name, value in of_kind.items() if name == "PBS_GENERIC"]
    return min(limits, default=None)


def machine_of(
    scheduler: SchedulerName,
    servers: dict[str, Record],
    queues: dict[str, Record],
    nodes: dict[str, Record],
    user: str,
    groups: set[str],
) -> Machine:
    server_name, server = next(iter(servers.items()), (scheduler, {}))

    def limits(record: Record, source: str, names: dict[str, tuple[str, ...]]) -> dict[str, Any]:
        found: dict[str, Any] = {"sources": {}}
        for limit, keys in names.items():
            read = (
                quantities.seconds
                if limit == "max_time"
                else lambda text: user_limit(text, user, groups)
            )
            found[limit] = ceiling(*(read(record.get(key)) for key in keys))
            found["sources"][limit] = source if found[limit] < math.inf else _NONE_SET
        return found

    of_server = limits(server, "the server", _JOB_LIMITS)
    hosts = list(hosts_of(nodes))
    found = {}
    for name, record in queues.items():
        own = limits(record, f"queue {name}", _USER_LIMITS | _JOB_LIMITS)
        for limit in _JOB_LIMITS:
            if math.isinf(own[limit]):
                own[limit], own["sources"][limit] = of_server[limit], of_server["sources"][limit]
        ends = record.get("route_destinations", "").split(",")
        found[name] = Queue(
            name=name,
            nodes=kinds_of(node for node, _ in hosts_for(name, record, hosts)),
            min_nodes=max(1, quantities.count(record.get("resources_min.nodect")) or 1),
            min_time=quantities.finite(quantities.seconds(record.get("resources_min.walltime")))
            or 0,
            exclusive="excl" in {**server, **record}.get("resources_default.place", ""),
            closed=_closed(record, user, groups),
            routes=tuple(end for each in ends if (end := each.partition("@")[0].strip()) in queues),
            **own,
        )
    product = "Torque" if scheduler == "torque" else "PBS"
    return Machine(
        name=server_name.split(".")[0],
        scheduler=scheduler,
        description=f"{product} {server.get('pbs_version', '')}".strip(),
        queues={name: _through_routes(queue, found) for name, queue in found.items()},
        default_queue=server.get("default_queue"),
        **limits(server, "the server", _USER_LIMITS),
    )


def _through_routes(queue: Queue, queues: dict[str, Queue]) -> Queue:
    """A routing queue has its destinations' nodes, and its jobs are counted there."""
    if not queue.routes:
        return queue
    ends = dict.fromkeys(_destinations(queue, queues, {queue.name}))
    return replace(queue, routes=tuple(ends), counted_with=tuple(ends))


def _destinations(queue: Queue, queues: dict[str, Queue], seen: set[str]) -> Iterator[str]:
    for name in queue.routes:
        if name not in seen and queues[name].routes:
            yield from _destinations(queues[name], queues, seen | {name})
        elif name not in seen and queues[name].closed in (None, ONLY_BY_ROUTE):
            yield name


ONLY_BY_ROUTE = "it takes jobs only from a routing queue"


def _closed(queue: Record, user: str, groups: set[str]) -> str | None:
    def listed(key: str) -> set[str]:
        return {each.strip("+ ").partition("@")[0] for each in queue.get(key, "").split(",")}

    if queue.get("enabled", "False") != "True":
        return "it is not enabled"
    users = listed("acl_users")
    if queue.get("acl_user_enable") == "True" and (
        f"-{user}" in users or not {user, "*", ""} & users
    ):
        return "you are not on its access list"
    if queue.get("acl_group_enable") == "True" and not groups & listed("acl_groups"):
        return "your groups are not on its access list"
    return ONLY_BY_ROUTE if queue.get("from_route_only") == "True" else None


def hosts_of(nodes: dict[str, Record]) -> Iterator[tuple[Node, Record]]:
    """Each host with its first record. A host's vnodes are added up."""
    parts = defaultdict(list)
    for name, record in nodes.items():
        parts[record.get("resources_available.host", name)].append(record)

    for host, vnodes in parts.items():
        memory = [
            quantities.megabytes(
                each.get("resources_available.mem")
                or "".join(re.findall(r"physmem=(\w+)", each.get("status", ""))[:1]),
                "b",
            )
            for each in vnodes
        ]
        cores, gpus = (
            sum(
                quantities.count(each.get(f"resources_available.{pro}") or each.get(torque)) or 0
                for each in vnodes
            )
            for pro, torque in (("ncpus", "np"), ("ngpus", "gpus"))
        )
        if cores > 0:
            node = Node(
                cores=cores,
                gpus=max(0, gpus),
                memory=sum(filter(None, memory)) or None,
                cpu_model=own_cpu_model(host),
            )
            busy = ",".join(each.get("jobs", "") for each in vnodes).strip(",")
            yield node, {**vnodes[0], "jobs": busy}


def hosts_for(
    name: str, queue: Record, hosts: list[tuple[Node, Record]]
) -> list[tuple[Node, Record]]:
    """Those tied to the queue, by its name or by what it asks of each chunk; else the untied."""
    if tied := [host for host in hosts if host[1].get("queue") == name]:
        return tied
    wanted = {
        key.replace("default_chunk.", "resources_available.").lower(): value
        for key, value in queue.items()
        if key.startswith("default_chunk.") and not re.fullmatch(r"\d+\w{0,2}", value)
    }
    if needed := queue.get("resources_default.neednodes"):
        wanted["properties"] = needed
    free = [host for host in hosts if "queue" not in host[1]]
    return [
        (node, record)
        for node, record in free
        if all(
            any(key == k.lower() and value in v.split(",") for k, v in record.items())
            for key, value in wanted.items()
        )
    ] or free
