"""A user whose commands run in the test's process, since most of their time is Python's start."""

import contextlib
import os
from unittest import mock

from click.testing import CliRunner

from tests.support import User
from tuiplan.cli.main import main


class QuickUser(User):
    def tuiplan(self, *args, status=0):
        environment = {**self.environment, "TUIPLAN_HOME": str(self.home)}
        with contextlib.chdir(self.directory), mock.patch.dict(os.environ, environment, clear=True):
            result = CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result
