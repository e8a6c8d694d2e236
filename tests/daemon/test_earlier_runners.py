"""Jobs of an earlier release finish what it had published, and get nothing more."""

import pytest

from tests.daemon.simulated import full_for
from tuiplan.model.job import JobState
from tuiplan.protocol import jobdir, shelves
from tuiplan.store.db import settings


@pytest.fixture
def upgraded(cluster, monkeypatch):
    """A site where a job of the earlier release waits for four tasks, and four more are added."""
    site = cluster("planning.objective = 'cost'", others=full_for(1000))
    with monkeypatch.context() as earlier:
        earlier.setattr(shelves, "VERSION", shelves.VERSION - 1)
        earlier.setattr(jobdir, "VERSION", jobdir.VERSION - 1)
        site.add(4, 60)
        site.tick()
    site.add(4, 1)
    site.tick(times=2)
    return site


def test_an_earlier_job_runs_only_what_was_published_for_it(upgraded):
    earlier = upgraded.jobs()[0].id
    assert upgraded.finish() == {"done": 8}
    assert [task for task in range(1, 9) if upgraded.task(task).job == earlier] == [1, 2, 3, 4]
    assert settings.FRUITLESS.read(upgraded.store) is None


def test_its_bundles_are_published_anew_once_it_has_gone(upgraded):
    earlier = next(iter(upgraded.backend.live.values()))
    upgraded.backend.end(earlier, JobState.CANCELLED)
    assert upgraded.finish() == {"done": 8}


def test_an_earlier_runner_leaves_every_new_shelf_alone(cluster):
    site = cluster()
    site.add(1)
    site.tick()
    (shelf,) = site.home.pools.glob(f"*/{shelves.BUNDLES}")
    assert shelves.read_label(str(shelf.parent))["version"] > 2
