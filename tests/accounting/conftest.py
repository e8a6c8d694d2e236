import contextlib
import json
import time

import pytest
from click.testing import CliRunner

from tests.accounting.study import Study
from tuiplan.cli.main import main

RATES = "hs06_per_core = 10\nwatts_per_core = 100\nwatts_per_gpu = 500\n"
MACHINE = f"scheduler = 'local'\n[node]\n{RATES}[carbon]\npue = 2\nwatts_per_gb = 0\n"


class Desk:
    """A home with no jobs of ours, and the real commands in this process."""

    def __init__(self, directory):
        self.directory, self.home = directory, directory / "home"

    def tuiplan(self, command, *words, status=0, stdin=None):
        argv = [command, "--home", str(self.home), *map(str, words)]
        result = CliRunner().invoke(main, argv, input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def init(self, carbon="intensity = 100", top="scheduler = 'local'", rest="", status=0):
        path = self.directory / "machine.toml"
        path.write_text(f"{top}\n[node]\n{RATES}{rest}\n[carbon]\npue = 2\n{carbon}\n")
        return self.tuiplan("init", "--machine", path, status=status)

    def record(self, text, *flags):
        """What `import` has to remark."""
        path = self.directory / "past.txt"
        path.write_text(text)
        return self.tuiplan("import", path, *flags).stderr

    def json(self, command, *words):
        return json.loads(self.tuiplan(command, "--json", *words).stdout)

    def report(self, *flags):
        return self.json("report", *flags)

    def total(self, measure="core_hours"):
        return self.report()["total"][measure]


@pytest.fixture
def zone():
    with pytest.MonkeyPatch.context() as patch:

        def enter(name):
            patch.setenv("TZ", name)
            time.tzset()

        enter("UTC")
        yield enter
    time.tzset()


@pytest.fixture
def desk(tmp_path, zone):
    made = Desk(tmp_path)
    made.init()
    return made


@pytest.fixture
def studies():
    with contextlib.ExitStack() as held:
        yield lambda **settings: Study(held, **settings)


@pytest.fixture
def study(studies):
    return studies(top="[cost]\nper_core_hour = 0.5\ncurrency = 'EUR'")
