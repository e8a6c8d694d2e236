"""What a running job has of each node, from `scontrol --details show job`."""

import re

from tuiplan.resources.hostlist import expand_hosts
from tuiplan.schedulers.protocol import Allotment

_NODES = re.compile(r"^ +Nodes=(\S+) CPU_IDs=\S* Mem=(\d{1,12}) GRES=(\S*)$", re.MULTILINE)
_GPUS = re.compile(r"(?:^|,)gpu(?::[^:,]+)?:(\d{1,6})\(")


def allotments_in(text: str) -> list[Allotment]:
    """Read all but cores, whose ids are of hardware threads that a job may not be counting."""
    first = text.partition("\n\nJobId=")[0]  # an array's own id lists all of its elements
    try:
        return [
            Allotment(memory=int(memory) or None, gpus=sum(map(int, _GPUS.findall(resources))))
            for hosts, memory, resources in _NODES.findall(first)
            for _ in expand_hosts(hosts)
        ]
    except ValueError:
        return []
