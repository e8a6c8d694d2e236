"""What a runner sets up on its host for all of its tasks, and takes down at its end."""

import os

from tuiplan.runner.node.descendants import Descendants
from tuiplan.runner.node.guard import Guard
from tuiplan.runner.node.marks import Marks
from tuiplan.runner.node.runner_files import RunnerFiles


class Host:
    """Keeps temporary files in `last_resort`, should the host's own directories all be full."""

    def __init__(self, workers: int, last_resort: str) -> None:
        marks = Marks()
        self.guard = Guard(workers, marks)
        self.descendants = Descendants(marks)
        self.temporary_places = ["/tmp", "/var/tmp", "/dev/shm", last_resort]
        self._all_files: list[RunnerFiles] = []
        self.files = self.files_in(os.environ.get("TMPDIR", ""))

    def files_in(self, preferred: str) -> RunnerFiles:
        files = RunnerFiles([preferred, *self.temporary_places], self.guard.remove_afterwards)
        self._all_files.append(files)
        return files

    def remove_files(self) -> None:
        for files in self._all_files:
            files.remove()
