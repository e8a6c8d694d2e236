import contextlib

import pytest

from tests.daemon.simulated import Cluster


@pytest.fixture
def cluster():
    with contextlib.ExitStack() as held:
        yield lambda *arguments, **options: Cluster(held, *arguments, **options)
