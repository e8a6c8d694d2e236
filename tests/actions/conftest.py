import contextlib

import pytest

from tests.actions.project import Project


@pytest.fixture
def project(tmp_path):
    with contextlib.ExitStack() as held:
        yield Project(held, tmp_path / "rna")
