"""What scontrol and sacctmgr say of a site."""

import re
from dataclasses import dataclass, field

Row = dict[str, str]

_OF_BOTH = (
    *("maxwall", "maxtres", "maxtrespernode", "maxtresmins"),
    *("grpjobs", "grpsubmit", "grptres", "grptresrunmins", "grptresmins"),
)
QOS_FIELDS = (
    *("name", "flags", "usagefactor", "limitfactor", "mintres", *_OF_BOTH),
    *("maxjobspu", "maxsubmitpu", "maxtrespu", "maxtresrunminspu"),
    *("maxjobspa", "maxsubmitpa", "maxtrespa", "maxtresrunminspa"),
)
ASSOCIATION_FIELDS = (
    *("id", "account", "user", "parentname", "partition", "qos", "defaultqos"),
    *("maxjobs", "maxsubmit", *_OF_BOTH),
)


@dataclass
class SlurmSite:
    """What Slurm's commands said. `qos` is None where sacctmgr did not answer."""

    config: Row
    partitions: list[Row]
    nodes: list[Row]
    groups: set[str] = field(default_factory=set)
    qos: list[Row] | None = None
    associations: list[Row] = field(default_factory=list)  # the user's own
    default_account: str | None = None
    accounts: dict[str, Row] = field(default_factory=dict)  # the user's, and those above them
    spent: dict[str, Row] = field(default_factory=dict)  # see `minutes_spent`
    unread: str | None = None

    @property
    def enforces(self) -> bool:
        return self.demands("limits|safe")

    def demands(self, pattern: str) -> bool:
        return bool(re.search(f"{pattern}|all", self.config.get("AccountingStorageEnforce", "")))

    @property
    def version(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d{1,4}", self.config.get("SLURM_VERSION", ""))[:3]))

    def lineage(self, account: str) -> list[str]:
        """List the account, and those above it as far as they can be seen."""
        names = [account]
        while parent := self.accounts.get(names[-1], {}).get("parentname"):
            if parent in names:
                break
            names.append(parent)
        return names


def key_values(text: str) -> list[Row]:
    """Read `scontrol --oneliner show`. Free text comes late, so a key's first value counts."""
    pairs = (re.findall(r"(?:^| )([A-Za-z]\w*)=(\S*)", line) for line in text.split("\n"))
    return [dict(reversed(line)) for line in pairs if line]


def config_values(text: str) -> Row:
    return dict(re.findall(r"^(\w+) *= *(.*?) *$", text, re.MULTILINE))


def tres_values(text: str) -> Row:
    """Read a list such as `cpu=4,gres/gpu=1`."""
    return dict(re.findall(r"([^=,]+)=([^,]*)", text))


def manager_rows(text: str, fields: tuple[str, ...]) -> list[Row]:
    """Read sacctmgr's rows, with each TRES as a column of its own, such as `maxtres.cpu`."""
    rows = [dict(zip(fields, line.split("|"), strict=False)) for line in text.splitlines() if line]
    for row in rows:
        for column in [name for name in row if "tres" in name]:
            row |= {f"{column}.{tres}": value for tres, value in tres_values(row[column]).items()}
    return rows


def minutes_spent(text: str) -> dict[str, Row]:
    """Read `scontrol show assoc_mgr`: minutes by TRES, for each association's id or QOS."""
    return {
        row.get("ID") or row.get("QOS", "").partition("(")[0]: dict(
            re.findall(r"([^=,]+)=\w+\((\d+)\)", row["GrpTRESMins"])
        )
        for row in key_values(text)
        if "GrpTRESMins" in row
    }
