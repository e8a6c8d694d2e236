"""The forms in which qconf and qhost print a site's settings."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tuiplan.schedulers import quantities
from tuiplan.schedulers.sge.jobs import parse_xml

Settings = dict[str, str]

_SIZE = re.compile(r"(\d{1,20}(?:\.\d{0,20})?)([kmgt])")


def joined(text: str) -> str:
    return re.sub(r"\\\n\s*", " ", text)


def settings(text: str) -> Settings:
    return dict(re.findall(r"^(\w+)\s+(.*?)\s*$", joined(text), re.MULTILINE))


def names_in(value: str | None) -> list[str]:
    """Return the names in a list, those of overrides for single hosts included."""
    return [
        name for name in re.findall(r"[^\s,\[\]=]+(?![^\s,\[\]]*=)", value or "") if name != "NONE"
    ]


def values_in(value: str | None) -> Settings:
    """Read a list such as `slots=8,gpu=2`, less its overrides for single hosts."""
    return dict(re.findall(r"([\w.-]+)=([^\s,]+)", (value or "").partition("[")[0]))


def megabytes(text: str | None) -> int | None:
    """Read a size, in which a small letter stands for a power of 1000."""
    if match := _SIZE.fullmatch(text or ""):
        return int(float(match[1]) * 1000 ** ("kmgt".index(match[2]) + 1)) // 2**20
    return quantities.megabytes(text, "b")


class HostListing(NamedTuple):
    name: str
    values: Settings  # of its resources, as they are now
    booked: tuple[str, ...]  # those of them that its jobs use up
    queues: dict[str, Settings]

    @property
    def is_idle(self) -> bool:
        return not any(quantities.count(queue.get("slots_used")) for queue in self.queues.values())


def hosts_in(text: str) -> Iterator[HostListing]:
    """Read `qhost -q -xml`, with or without `-F`."""
    for host in parse_xml(text).iter("host"):
        resources = list(host.iter("resourcevalue"))
        values = [*host.iter("hostvalue"), *resources]
        yield HostListing(
            host.get("name", "?"),
            {tag.get("name", ""): tag.text or "" for tag in values},
            tuple(tag.get("name", "") for tag in resources if tag.get("dominance") == "hc"),
            {
                queue.get("name", ""): {tag.get("name", ""): tag.text or "" for tag in queue}
                for queue in host.iter("queue")
            },
        )
