"""Grid Engine's resource quotas, as limits on one user's jobs in one queue.

Every set of rules holds. Of a set, only the first rule that matches a job does.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from msgspec.structs import replace

from tuiplan.model.site.limits import CORES, GPUS, MEMORY, TIME, UNLIMITED, Limit, Scope
from tuiplan.schedulers import quantities
from tuiplan.schedulers.sge.hosts import name_of
from tuiplan.schedulers.sge.listings import HostListing, Settings, joined, megabytes, values_in

_TERM = re.compile(r"([+-]?)(?:\$(\w+)|([\d.]+\w?))(?:\*(\d{1,9}(?:\.\d*)?))?")


class Rule(NamedTuple):
    number: int  # in its set, from 1, as qquota shows it
    filters: Settings  # by `users`, `projects`, `pes`, `queues` and `hosts`
    amounts: Settings

    def takes(self, kind: str, names: set[str]) -> bool:
        """Whether the rule's filter matches a job with these names, which may be none."""
        if kind not in self.filters:
            return True
        listed = self.filters[kind].strip("{}").split(",")
        hits = [word for word in listed if any(fnmatchcase(n, word.lstrip("!")) for n in names)]
        only_exceptions = all(word.startswith("!") for word in listed)
        return not any(word.startswith("!") for word in hits) and (bool(hits) or only_exceptions)

    def is_for_each(self, kind: str) -> bool:
        """Whether the limit is one for each, as braces or a single name make it."""
        return bool(re.fullmatch(r"\{.*|[^@!*?,\[]+", self.filters.get(kind, "")))


class Quotas(NamedTuple):
    sets: dict[str, list[Rule]]
    user: set[str]  # the user's name, and `@name` for each access list that has it
    projects: Sequence[str]
    groups: Mapping[str, set[str]]  # a host -> the host groups that it is in
    queues: Sequence[str]
    requests: Mapping[str, str]
    consumed: set[str]  # the resources that add up over jobs

    def limits(
        self, queue: str, environment: str | None, hosts: list[HostListing]
    ) -> Iterator[Limit]:
        """Yield the limits on jobs in that parallel environment, on those hosts."""
        for name, rules in self.sets.items():
            ours = [
                rule
                for rule in rules
                if rule.takes("users", self.user)
                and rule.takes("queues", {queue})
                and rule.takes("pes", {environment} if environment else set())
            ]
            by_rules = defaultdict(list)
            for project in (None, *self.projects):
                names = {project} if project else set()
                taking = (at for at, rule in enumerate(ours) if rule.takes("projects", names))
                by_rules[tuple(taking)].append(project or "")
            (usual, _), *others = (
                (list(self._of_rules(name, [ours[at] for at in which], hosts)), tuple(projects))
                for which, projects in by_rules.items()
            )
            for special, projects in others:
                lifted = [replace(limit, value=UNLIMITED) for limit in usual]
                yield from (replace(limit, accounts=projects) for limit in (*special, *lifted))
            yield from (replace(limit, rank=1) for limit in usual)

    def _of_rules(self, name: str, rules: list[Rule], hosts: list[HostListing]) -> Iterator[Limit]:
        firsts = [(self._first(rules, host), host) for host in hosts]
        ruled = [(rule, host) for rule, host in firsts if rule]
        if not ruled or len(ruled) < len(hosts):  # a job can go where none holds
            return
        for resource, setting in (
            (CORES, "slots"),
            (MEMORY, name_of("memory", self.requests)),
            (GPUS, name_of("gpus", self.requests)),
            (TIME, "h_rt"),
        ):
            amounts = [_amount(resource, rule.amounts.get(setting), host) for rule, host in ruled]
            if (most := max(amounts)) < UNLIMITED:
                rule = ruled[amounts.index(most)][0]
                alike = all(other is rule for other, _ in ruled)
                source = f"resource quota {name}/{rule.filters.get('name', rule.number)}"
                limit = Limit(resource, Scope.JOB, most, source, setting=setting, rivalry=name)
                yield self._scoped(limit, rule, by_host=not alike or rule.is_for_each("hosts"))

    def _first(self, rules: list[Rule], host: HostListing) -> Rule | None:
        names = {host.name, host.name.partition(".")[0], *self.groups.get(host.name, ())}
        return next((rule for rule in rules if rule.takes("hosts", names)), None)

    def _scoped(self, limit: Limit, rule: Rule, *, by_host: bool) -> Limit:
        if limit.setting not in ("slots", *self.consumed):  # it caps what one job may name
            per_slot = limit.setting == self.requests.get("memory_per_slot")
            return replace(limit, scope=Scope.CORE if per_slot else Scope.JOB)
        if by_host:
            return replace(limit, scope=Scope.NODE)
        shared = Scope.ACCOUNT if "projects" in rule.filters else Scope.QUEUE
        together = () if rule.is_for_each("queues") else self.queues
        return replace(
            limit,
            scope=Scope.USER if rule.is_for_each("users") else shared,
            queues=tuple(queue for queue in together if rule.takes("queues", {queue})),
        )


def sets_in(text: str) -> dict[str, list[Rule]]:
    """Read the enabled sets of `qconf -srqs`."""
    sets = {}
    for body in re.findall(r"^\{$(.*?)^\}$", joined(text), re.MULTILINE | re.DOTALL):
        lines = [re.sub(r" ?, ", ",", " ".join(line.split())) for line in body.splitlines()]
        head = {key: value for key, _, value in (line.partition(" ") for line in lines)}
        rules = [line.split()[1:] for line in lines if line.startswith("limit ")]
        if head.get("enabled", "").lower() in ("true", "1"):
            sets[head.get("name", "?")] = [_rule(*numbered) for numbered in enumerate(rules, 1)]
    return sets


def _rule(number: int, words: list[str]) -> Rule:
    filters = dict(zip(words[::2], words[1::2], strict=False))
    return Rule(number, filters, values_in(filters.pop("to", "")))


def named_in(sets: Mapping[str, list[Rule]], kind: str) -> set[str]:
    """Return the access lists or host groups that the rules name, each with its `@`."""
    filters = (rule.filters.get(kind, "") for rules in sets.values() for rule in rules)
    return {name for text in filters for name in re.findall(r"@[\w.-]+", text)}


def _amount(resource: str, text: str | None, host: HostListing) -> float:
    """Read an amount, or a sum such as `$num_proc*2` for the host. A bad one is no limit."""
    if not text or "$" not in text:
        value = (megabytes if resource == MEMORY else quantities.seconds)(text)
        return UNLIMITED if value is None else value
    total = 0.0
    for sign, name, number, weight in _TERM.findall(text):
        if "$" in (term := host.values.get(name, "") if name else number):
            return UNLIMITED
        if (value := _amount(resource, term, host)) == UNLIMITED:
            return UNLIMITED
        total += value * float(weight or 1) * (-1 if sign == "-" else 1)
    return max(0, int(total))
