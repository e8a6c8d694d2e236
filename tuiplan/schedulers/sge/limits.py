"""Grid Engine's queues, limits and hosts, as they apply to one user."""

import fnmatch
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from tuiplan.model.machine import Machine, Node, Queue, ceiling
from tuiplan.schedulers import quantities
from tuiplan.schedulers.nodes import kinds_of, own_cpu_model
from tuiplan.schedulers.sge.jobs import parse_xml

Settings = dict[str, str]


@dataclass
class Site:
    """What qconf and qhost said."""

    config: Settings
    scheduling: Settings
    queues: dict[str, Settings]
    environments: dict[str, Settings]
    complexes: str
    quotas: str
    hosts: str
    user: str
    lists: set[str]  # the access lists that the user is on


def settings(text: str) -> Settings:
    joined = re.sub(r"\\\n\s*", " ", text)
    return dict(re.findall(r"^(\w+)\s+(.*?)\s*$", joined, re.MULTILINE))


def names_in(value: str | None) -> list[str]:
    """The names in a list, those of overrides for single hosts included."""
    return [
        name for name in re.findall(r"[^\s,\[\]=]+(?![^\s,\[\]]*=)", value or "") if name != "NONE"
    ]


def queue_hosts(text: str) -> Iterator[tuple[str, Node, bool]]:
    """For each queue on each host: its name, its node there, and whether the host is idle."""
    for host in parse_xml(text).iter("host"):
        values = {each.get("name"): each.text for each in host.iter("hostvalue")}
        queues = {
            queue.get("name", ""): {each.get("name"): each.text for each in queue}
            for queue in host.iter("queue")
        }
        slots = {name: quantities.count(each.get("slots")) or 0 for name, each in queues.items()}
        memory = quantities.megabytes(values.get("mem_total"), "b") or 0
        gpus = [each.text for each in host.iter("resourcevalue") if each.get("name") in _GPU_NAMES]
        idle = not any(quantities.count(each.get("slots_used")) for each in queues.values())
        for name in (name for name in queues if slots[name] > 0):
            node = Node(
                cores=slots[name],
                memory=memory * slots[name] // max(slots.values()) or None,
                gpus=int(quantities.finite(quantities.seconds(gpus[0])) or 0) if gpus else 0,
                cpu_model=own_cpu_model(host.get("name", "?")),
            )
            yield name, node, idle and not queues[name].get("state_string")


_GPU_NAMES = ("gpu", "gpus", "ngpus", "gpu_card")
_MEMORY_NAMES = ("m_mem_free", "h_rss", "mem_free", "virtual_free", "h_data", "h_vmem", "mem")


def requests_of(complexes: str) -> dict[str, str]:
    """The site's names for what a job must ask for: those that are consumed, or forced."""
    rows = {row[0]: row for line in complexes.splitlines() if len(row := line.split()) >= 6}
    found = {}
    for what, names in (("memory", _MEMORY_NAMES), ("gpus", _GPU_NAMES)):
        for name in names:
            if name in rows and (rows[name][5] != "NO" or rows[name][4] == "FORCED"):
                found[f"{what}_per_{'job' if rows[name][5] in ('JOB', 'HOST') else 'slot'}"] = name
                break
    if exclusive := [name for name, row in rows.items() if row[3] == "EXCL"]:
        found["exclusive"] = exclusive[0]
    return found


def slot_quotas(text: str, user: str, lists: set[str], queue: str | None) -> float:
    """The user's slots in one queue or, with None, over all. A set's first matching rule counts."""
    most = math.inf
    for rule_set in re.findall(r"^\{$(.*?)^\}$", re.sub(r"\\\n\s*", " ", text), re.M | re.S):
        if re.search(r"enabled\s+FALSE", rule_set, re.IGNORECASE):
            continue
        rules = "\n".join(" ".join(line.split()) for line in rule_set.splitlines())
        for scope, amounts in re.findall(r"^limit (.*?)\bto (.*)$", rules, re.MULTILINE):
            words = re.sub(r",\s+", ",", scope).split()
            filters = dict(zip(words[::2], words[1::2], strict=False))
            if not _matches(filters.get("users"), {user, *(f"@{name}" for name in lists)}):
                continue
            if filters.keys() - {"name", "users", "queues"}:
                continue  # for some hosts, projects or parallel environments only
            if "queues" in filters and not (queue and _matches(filters["queues"], {queue})):
                continue
            slots = re.search(r"\bslots=(\d{1,12})", amounts)
            most = min(most, int(slots[1]) if slots else math.inf)
            break
    return most


def _matches(patterns: str | None, names: set[str]) -> bool:
    listed = (patterns or "*").strip("{}").split(",")
    hits = [each for each in listed if fnmatch.filter(names, each.lstrip("!"))]
    only_exceptions = all(each.startswith("!") for each in listed)
    return not any(each.startswith("!") for each in hits) and (bool(hits) or only_exceptions)


def machine_of(site: Site, name: str) -> Machine:
    nodes = defaultdict(list)
    for queue, node, _ in queue_hosts(site.hosts):
        nodes[queue].append(node)
    requests = requests_of(site.complexes)
    return Machine(
        name=name,
        scheduler="sge",
        description="Grid Engine",
        queues={each: _queue(site, each, kinds_of(nodes[each]), requests) for each in site.queues},
        submit_limit=quantities.count(site.config.get("max_u_jobs")) or math.inf,
        run_limit=quantities.count(site.scheduling.get("maxujobs")) or math.inf,
        user_cores=slot_quotas(site.quotas, site.user, site.lists, None),
        sources={
            "submit_limit": "max_u_jobs, over all queues",
            "run_limit": "maxujobs, over all queues",
            "user_cores": "resource quotas, over all queues",
        },
        requests=requests,
    )


def _queue(site: Site, name: str, nodes: tuple[Node, ...], requests: dict[str, str]) -> Queue:
    queue = site.queues[name]
    offered = {
        pe: site.environments[pe]
        for pe in names_in(queue.get("pe_list"))
        if pe in site.environments
    }
    offered = {pe: each for pe, each in offered.items() if _admits(each, site.lists)}
    rules = {pe: each.get("allocation_rule", "") for pe, each in offered.items()}
    single = next((pe for pe, rule in rules.items() if rule == "$pe_slots"), None)
    # Runners have fixed shares, so a job on several hosts must get each of them whole.
    whole = {str(node.cores) for node in nodes[:1]} | (
        {"$fill_up"} if "exclusive" in requests else set()
    )
    spanning = next(
        (
            pe
            for pe, rule in rules.items()
            if rule in whole and offered[pe].get("control_slaves") == "TRUE"
        ),
        None,
    )
    if sum(node.count or 0 for node in nodes) == 1:
        single, spanning = (
            single or next((pe for pe, rule in rules.items() if "$" in rule), None),
            None,
        )
    slots = [quantities.count(offered[pe].get("slots")) for pe in (single, spanning) if pe]
    # Where hosts have their own limits, a job may land on any of them.
    times = [
        quantities.seconds(each) for key in ("h_rt", "s_rt") for each in names_in(queue.get(key))
    ]
    closed = None if _admits(queue, site.lists) else "you are not on its access list"
    per_core = [node.memory // node.cores for node in nodes if node.memory]
    booked = any(key.startswith("memory") for key in requests)
    return Queue(
        name=name,
        nodes=nodes,
        max_time=ceiling(*times),
        max_nodes=math.inf if spanning else 1,
        max_cores=max(filter(None, slots), default=1),
        max_gpus=math.inf,
        # Where memory cannot be asked for, slots stand for it.
        max_memory_per_core=None if booked else max(per_core, default=None),
        user_cores=slot_quotas(site.quotas, site.user, site.lists, name),
        closed=closed if "BATCH" in queue.get("qtype", "BATCH") else "it takes no batch jobs",
        parallel_environment=single,
        spanning_environment=spanning,
        sources={
            "max_time": f"h_rt of {name}",
            "max_nodes": f"parallel environment {spanning}"
            if spanning
            else "no parallel environment gives whole hosts",
            "max_cores": "the parallel environment's slots"
            if slots
            else "it has no parallel environment",
            "user_cores": "resource quotas",
        },
    )


def _admits(record: Settings, lists: set[str]) -> bool:
    allowed, denied = (set(names_in(record.get(key))) for key in ("user_lists", "xuser_lists"))
    return not denied & lists and (not allowed or bool(allowed & lists))
