"""A campaign on the simulated cluster, whose tasks say what they use."""

import json

from click.testing import CliRunner

from tests.daemon.simulated import Cluster
from tuiplan.cli.main import main
from tuiplan.schedulers.simulated.runners import SimOutcome


def _as_it_says(entry, _host):
    """A command is `use SECONDS [BUSY_CORES PEAK_MB]`, or `fail` with the same."""
    verb, seconds, *used = entry["command"].split("#")[0].split()
    return SimOutcome(float(seconds), int(verb == "fail"), "", "", *map(float, used))


class Study:
    def __init__(self, held, top="", queue=""):
        self.site = Cluster(held, top, queue, behaviour=_as_it_says)
        self.site.tick()

    def tuiplan(self, command, *words, status=0, stdin=None):
        argv = [command, "--home", str(self.site.home.path), *map(str, words)]
        result = CliRunner().invoke(main, argv, input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def json(self, command, *words):
        return json.loads(self.tuiplan(command, "--json", *words).stdout)

    def add(self, count, command, **fields):
        records = ({"command": f"{command} # {at}", **fields} for at in range(count))
        lines = "".join(json.dumps(record) + "\n" for record in records)
        self.tuiplan("add", "-", "--format", "jsonl", stdin=lines)

    def finish(self):
        return self.site.finish()

    def rows(self, *flags, key="group"):
        return {row[key]: row for row in self.json("report", *flags)["rows"]}
