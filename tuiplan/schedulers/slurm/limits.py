"""The limits that really apply to this user, from partitions, QOS and associations."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from tuiplan.accounting.hardware import find_cpu
from tuiplan.model.machine import ANY_PARTITION, Machine, Node, Queue, ceiling
from tuiplan.schedulers import quantities
from tuiplan.schedulers.nodes import kinds_of, own_cpu_model

Row = dict[str, str]

QOS_FIELDS = (
    *("name", "flags", "maxwall", "maxtres", "maxtrespu", "maxjobspu", "maxsubmitpu", "mintres"),
    *("grpjobs", "grpsubmit", "grptres", "maxjobspa", "maxsubmitpa", "maxtrespa"),
)
ASSOCIATION_FIELDS = (
    *("account", "partition", "qos", "defaultqos", "maxwall", "maxtres", "maxjobs", "maxsubmit"),
    *("grpjobs", "grpsubmit", "grptres"),
)

# A limit -> its columns, in sets of which the first that is given applies. Each set is enforced.
_COLUMNS: dict[str, list[tuple[str, ...]]] = {
    "max_time": [("maxwall",)],
    "max_nodes": [("maxtres.node",)],
    "max_cores": [("maxtres.cpu",)],
    "max_gpus": [("maxtres.gres/gpu",)],
    "submit_limit": [("maxsubmitpu", "maxsubmit"), ("grpsubmit",), ("maxsubmitpa",)],
    "run_limit": [("maxjobspu", "maxjobs"), ("grpjobs",), ("maxjobspa",)],
    **{
        f"user_{name}": [(f"{column}.{tres}",) for column in ("maxtrespu", "grptres", "maxtrespa")]
        for name, tres in (("nodes", "node"), ("cores", "cpu"), ("gpus", "gres/gpu"))
    },
}
# A limit -> the partition's own setting, and the flag that lets a QOS pass it.
_OF_THE_PARTITION = {
    "max_time": ("MaxTime", "PartitionTimeLimit"),
    "max_nodes": ("MaxNodes", "PartitionMaxNodes"),
}


@dataclass
class Site:
    """What Slurm's commands said. `qos` is None where sacctmgr did not answer."""

    config: Row
    partitions: list[Row]
    nodes: list[Row]
    groups: set[str] = field(default_factory=set)
    qos: list[Row] | None = None
    associations: list[Row] = field(default_factory=list)
    default_account: str | None = None

    @property
    def enforces(self) -> bool:
        return bool(re.search("limits|safe|all", self.config.get("AccountingStorageEnforce", "")))


def key_values(text: str) -> list[Row]:
    """The lines of `scontrol --oneliner show`. Free text comes late, so the first value counts."""
    pairs = (re.findall(r"(?:^| )([A-Za-z]\w*)=(\S*)", line) for line in text.split("\n"))
    return [dict(reversed(line)) for line in pairs if line]


def config_values(text: str) -> Row:
    return dict(re.findall(r"^(\w+) *= *(.*?) *$", text, re.MULTILINE))


def manager_rows(text: str, fields: tuple[str, ...]) -> list[Row]:
    """Rows of sacctmgr, with each TRES as a column of its own, such as `maxtres.cpu`."""
    rows = [dict(zip(fields, line.split("|"), strict=False)) for line in text.splitlines() if line]
    for row in rows:
        for column in [name for name in row if "tres" in name]:
            row |= {f"{column}.{k}": v for k, v in re.findall(r"([^=,]+)=([^,]*)", row[column])}
    return rows


def machine_of(site: Site, hints: Machine) -> Machine:
    """`hints` has the machine file's accounts, and its queues that are a QOS or a constraint."""
    partitions = {row["PartitionName"]: row for row in site.partitions if "PartitionName" in row}
    default = next((name for name, row in partitions.items() if row.get("Default") == "YES"), None)
    queues, scopes = {}, {}
    for name in {**partitions, **hints.queues}:
        hint = hints.queues.get(name) or Queue(name=name)
        named = hint.partition or name
        partition = partitions.get(named) or partitions.get(default or "")
        if partition and (named in (*partitions, ANY_PARTITION) or hint.qos or hint.constraint):
            account = hint.account or hints.account or site.default_account
            queues[name], scopes[name] = _queue(site, partition, hint, account)
    for name, (binding, _) in scopes.items():
        others = [other for other, (_, within) in scopes.items() if binding in within]
        queues[name] = replace(queues[name], counted_with=tuple(o for o in others if o != name))
    return Machine(
        name=site.config.get("ClusterName", "slurm"),
        scheduler="slurm",
        description=f"Slurm {site.config.get('SLURM_VERSION', '')}".strip(),
        queues=queues,
        default_queue=default,
        accounts=tuple(sorted({row["account"] for row in site.associations})),
        fills_gaps=_fills_gaps(site.config),
    )


def _fills_gaps(config: Mapping[str, str]) -> bool:
    """Before 25.05.3, backfill grants a job its --time-min and no more."""
    version = tuple(map(int, re.findall(r"\d{1,4}", config.get("SLURM_VERSION", ""))[:3]))
    return version >= (25, 5, 3) and config.get("SchedulerType") == "sched/backfill"


def _queue(
    site: Site, partition: Row, hint: Queue, account: str | None
) -> tuple[Queue, tuple[str, list[str]]]:
    """The queue; and the scope of its submit limit, with all the scopes that its jobs count in."""
    name = partition["PartitionName"]
    layers, flags = _layers(site, partition, hint, account)
    values: dict[str, Any] = {}
    sources = {}
    for limit, column_sets in _COLUMNS.items():
        found = [each for columns in column_sets if (each := _first(layers, columns))]
        own, flag = _OF_THE_PARTITION.get(limit, ("", ""))
        overridden = found and flag in flags
        if (
            own in partition
            and not overridden
            and (value := _value(own, partition[own])) is not None
        ):
            found.insert(0, (value, f"partition {name}"))
        if found:
            values[limit], sources[limit] = min(found, key=lambda each: each[0])
        elif site.qos is not None or not site.enforces:
            values[limit], sources[limit] = math.inf, "no QOS or association sets one"
    least = _first(layers, ("mintres.node",))
    whole = (
        "EXCLUSIVE" in partition.get("OverSubscribe", "") or partition.get("Exclusive") == "NODE"
    )
    per_core = partition.get("MaxMemPerCPU") or site.config.get("MaxMemPerCPU")
    values["max_memory_per_core"] = quantities.count(per_core) or None
    queue = Queue(
        name=hint.name,
        partition=None if name == hint.name else hint.partition or ANY_PARTITION,
        nodes=kinds_of(_nodes(site, partition, hint.constraint)),
        min_nodes=max(
            1, quantities.count(partition.get("MinNodes")) or 1, int(least[0]) if least else 1
        ),
        exclusive=whole or site.config.get("SelectType") == "select/linear",
        closed=_closed(site, partition),
        sources=sources,
        **values,
    )
    return queue, (sources.get("submit_limit", ""), [source for source, _ in layers])


def _layers(
    site: Site, partition: Row, hint: Queue, account: str | None
) -> tuple[list[tuple[str, Row]], str]:
    """Where limits come from, the one that wins first; and the flags of the job's QOS."""
    name = partition["PartitionName"]
    fitting = [
        row
        for row in site.associations
        if account in (None, row["account"]) and row.get("partition", "") in ("", name)
    ]
    association = max(fitting, key=lambda row: bool(row.get("partition")), default={})
    granted = association.get("qos", "").split(",")
    own = hint.qos or association.get("defaultqos") or (granted[0] if len(granted) == 1 else "")
    by_name = {row["name"]: row for row in site.qos or ()}
    flags = by_name.get(own or "normal", {}).get("flags", "")
    order = [partition.get("QoS", ""), own or "normal"][:: -1 if "OverPartQOS" in flags else 1]
    layers = [(f"QOS {each}", by_name[each]) for each in order if each in by_name]
    if association:
        within = f" in {name}" if association.get("partition") else ""
        layers.append((f"association with {association['account']}{within}", association))
    return (layers if site.enforces else []), flags


def _first(layers: list[tuple[str, Row]], columns: tuple[str, ...]) -> tuple[float, str] | None:
    for source, row in layers:
        for column in columns:
            if (value := _value(column, row.get(column))) is not None:
                return value, source
    return None


def _value(column: str, text: str | None) -> float | None:
    return (quantities.slurm_duration if column in ("maxwall", "MaxTime") else quantities.limit)(
        text
    )


def _closed(site: Site, partition: Mapping[str, str]) -> str | None:
    def allows(key: str, own: set[str]) -> bool:
        return partition.get(key, "ALL") == "ALL" or bool(own & set(partition[key].split(",")))

    accounts = {row["account"] for row in site.associations}
    if partition.get("State", "UP") in ("INACTIVE", "DRAIN"):
        return f"the partition is {partition['State']}"
    if "root" not in site.groups and not allows("AllowGroups", site.groups):
        return f"it is for the groups {partition['AllowGroups']}"
    if accounts and accounts <= set(partition.get("DenyAccounts", "").split(",")):
        return "it denies your account"
    return None


def _nodes(site: Site, partition: Row, constraint: str | None) -> Iterable[Node]:
    most_cores = ceiling(quantities.limit(partition.get("MaxCPUsPerNode")))
    most_memory = ceiling(
        *(
            quantities.limit(where.get("MaxMemPerNode")) or None
            for where in (partition, site.config)
        )
    )
    models: dict[str, str | None] = {}
    for row in site.nodes:
        features = row.get("AvailableFeatures", "").split(",")
        in_partition = partition["PartitionName"] in row.get("Partitions", "").split(",")
        if not in_partition or "FUTURE" in row.get("State", "") or not _meets(constraint, features):
            continue
        memory = (quantities.count(row.get("RealMemory")) or 0) - (
            quantities.count(row.get("MemSpecLimit")) or 0
        )
        gpus = re.findall(
            r"(?:^|,)gpu(?::([^:,(]*[^:,(\d][^:,(]*))?:(\d{1,4})", row.get("Gres", "")
        )
        host = row.get("NodeHostName", "?")
        for feature in set(features) - models.keys():
            models[feature] = (cpu := find_cpu(feature)) and cpu.name
        cores = quantities.count(row.get("CPUEfctv") or row.get("CPUTot")) or 1
        threads = quantities.count(row.get("ThreadsPerCore")) or 1
        physical = (quantities.count(row.get("Sockets")) or 0) * (
            quantities.count(row.get("CoresPerSocket")) or 0
        )
        yield Node(
            cores=int(min(cores, most_cores)),
            # A site may count only cores as CPUs, though they have several threads.
            threads_per_core=threads if cores > physical else 1,
            memory=int(min(memory, most_memory)) if memory > 1 else None,
            gpus=sum(int(count) for _, count in gpus),
            gpu_model=next((model for model, _ in gpus if model), None),
            lfs=quantities.count(row.get("TmpDisk")) or None,
            cpu_model=next(filter(None, map(models.get, features)), None) or own_cpu_model(host),
        )


def _meets(constraint: str | None, features: list[str]) -> bool:
    """Alternatives with `|`, each of features joined by `&` or commas."""
    return not constraint or any(
        set(re.findall(r"[\w.-]+", re.sub(r"\*\d+", "", option))) <= set(features)
        for option in constraint.split("|")
    )
