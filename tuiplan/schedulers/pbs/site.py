"""A PBS or Torque server's queues and nodes, as they are to one user."""

import re
from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from tuiplan.model.site.machine import Machine, Node, Queue, SchedulerName
from tuiplan.schedulers import quantities
from tuiplan.schedulers.nodes import kinds_of, own_cpu_model
from tuiplan.schedulers.pbs import limits, options
from tuiplan.schedulers.pbs.limits import Owner
from tuiplan.schedulers.pbs.listings import Record
from tuiplan.schedulers.qsub import gpu_model_among

ONLY_BY_ROUTE = "it takes jobs only from a routing queue"
_UNSHARED = re.compile(r"(default|force)_excl")


def machine_of(
    scheduler: SchedulerName,
    servers: dict[str, Record],
    queues: dict[str, Record],
    nodes: dict[str, Record],
    user: str,
    groups: set[str],
    *,
    group: str = "",
    known: Machine | None = None,
) -> Machine:
    """`group` is the user's first. `known` is what the machine file says."""
    known, owner = known or Machine(name="", scheduler=scheduler), Owner(user, group)
    offered = {key.removeprefix("resources_available.") for each in nodes.values() for key in each}
    requests = gpu_model_among(offered) | known.requests
    server_name, server = next(iter(servers.items()), (scheduler, {}))
    hosts = list(hosts_of(nodes, requests.get("gpu_model")))
    found = {}
    for name, record in queues.items():
        directives = (*known.directives, *known.queues.get(name, Queue(name=name)).directives)
        ends = record.get("route_destinations", "").split(",")
        own_hosts = hosts_for(name, record, hosts)
        found[name] = Queue(
            name=name,
            nodes=kinds_of(node for node, _ in own_hosts),
            limits=limits.of_queue(name, record, server, options.owner_under(directives, owner)),
            exclusive=_is_exclusive(server | record, [host for _, host in own_hosts]),
            closed=_closed(record, user, groups),
            routes=tuple(end for each in ends if (end := each.partition("@")[0].strip()) in queues),
        )
    product = "Torque" if scheduler == "torque" else "PBS"
    return Machine(
        name=server_name.split(".")[0],
        scheduler=scheduler,
        description=f"{product} {server.get('pbs_version', '')}".strip(),
        queues={name: _through_routes(queue, found) for name, queue in found.items()},
        default_queue=server.get("default_queue"),
        limits=limits.of_server(server, options.owner_under(known.directives, owner)),
        requests=requests,
    )


def _is_exclusive(queue: Record, hosts: list[Record]) -> bool:
    """By the queue's default, or because none of its hosts is ever shared."""
    if "excl" in queue.get("resources_default.place", ""):
        return True
    return bool(hosts) and all(_UNSHARED.match(each.get("sharing", "")) for each in hosts)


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


def _closed(queue: Record, user: str, groups: set[str]) -> str | None:
    if queue.get("enabled", "False") != "True":
        return "it is not enabled"
    if queue.get("acl_user_enable") == "True" and not _admits(queue.get("acl_users", ""), {user}):
        return "you are not on its access list"
    if queue.get("acl_group_enable") == "True" and not _admits(queue.get("acl_groups", ""), groups):
        return "your groups are not on its access list"
    return ONLY_BY_ROUTE if queue.get("from_route_only") == "True" else None


def _admits(access_list: str, names: set[str]) -> bool:
    """The first entry that matches decides. A bare `+` admits all whom none matches."""
    entries = [each.strip().partition("@")[0] for each in access_list.split(",")]
    matching = (each for each in entries if each.lstrip("+-") in (*names, "*"))
    return not next(matching, "+" if "+" in entries else "-").startswith("-")


def hosts_of(
    nodes: dict[str, Record], gpu_model: str | None = None
) -> Iterator[tuple[Node, Record]]:
    """Each host with its first record. A host's vnodes are added up.

    `gpu_model` is the site's name for that resource.
    """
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
        models = filter(None, (each.get(f"resources_available.{gpu_model}") for each in vnodes))
        if cores > 0:
            node = Node(
                cores=cores,
                gpus=max(0, gpus),
                memory=sum(filter(None, memory)) or None,
                gpu_model=(next(models, "").partition(",")[0] or None) if gpus > 0 else None,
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
