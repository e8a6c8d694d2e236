import pytest

from tests.e2e.sites.staging import Stage


@pytest.fixture
def stage(slurm_lab, labuser):
    with Stage(slurm_lab, labuser) as staged:
        yield staged
