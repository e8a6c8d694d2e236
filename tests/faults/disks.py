"""A shared file system at its worst: files show late, and each host remembers what it has seen."""

import os
from pathlib import Path

from tuiplan.protocol import files
from tuiplan.schedulers.simulated import runners


class SlowDisk(runners.Disk):
    """What runners write shows late, in order, by less than the grace."""

    def __init__(self, world, longest_delay):
        self._world, self._longest_delay = world, longest_delay
        self._unseen = []  # each: when it shows, its path, its data, and whether it is synced

    def append(self, path, data):
        world = self._world
        is_late = world.happens("file shown late", 0.2)
        due = world.cluster.now + (world.rng.uniform(0, self._longest_delay) if is_late else 0)
        due = max([due, *(each[0] for each in self._unseen if each[1] == path)])
        self._unseen.append([due, path, data, False])

    def sync(self, path):
        for each in self._unseen:
            each[3] |= each[1] == path

    def show(self, until):
        due = [each for each in self._unseen if each[0] <= until]
        self._unseen = [each for each in self._unseen if each[0] > until]
        for _, path, data, _ in due:
            runners.append(path, data)
            if "journal" in path:
                self._world.note_records(data)

    def lose_unsynced(self, directory):
        """Of a job's journals, perhaps from the middle of a line."""
        lost = [
            each
            for each in self._unseen
            if Path(each[1]).parent == directory and "journal" in each[1] and not each[3]
        ]
        for path in sorted({each[1] for each in lost}):
            first, *rest = [each for each in lost if each[1] == path]
            first[2] = first[2][: self._world.rng.randrange(len(first[2]))]
            self._unseen = [each for each in self._unseen if not any(each is o for o in rest)]
            self._world.faults["journal cut short"] += 1


class Caches:
    """The daemon misses a file again until it lists its directory. Runners get old listings."""

    def __init__(self, world):
        self._world = world
        self._listed, self._read_lines = files.listed, files.read_lines
        self._missed = {}  # a host and a directory -> the names that it believes absent
        self._listings = {}

    def listed(self, directory):
        world, directory = self._world, str(directory)
        if world.in_tuiplan:
            self._missed.pop((world.host, directory), None)
            return self._listed(directory)
        is_cached = directory in self._listings and "pools" in directory
        if not (is_cached and world.happens("stale listing", 0.2)):
            self._listings[directory] = self._listed(directory)
        return set(self._listings[directory])

    def read_lines(self, path, offset):
        if self._world.in_tuiplan:
            directory, name = os.path.split(path)
            missed = self._missed.setdefault((self._world.host, directory), set())
            if name in missed or not Path(path).exists():
                missed.add(name)
                return iter(())
        return self._read_lines(path, offset)
