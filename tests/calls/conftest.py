import pytest

from tests.labs.sites import clean_up
from tests.support import User
from tuiplan.api import Executor


def two_cores(directory):
    user = User(directory)
    user.home.mkdir(mode=0o700)
    (user.home / "machine.toml").write_text('scheduler = "local"\nnode.cores = 2')
    return user


@pytest.fixture
def local(tmp_path, monkeypatch):
    """A user whose home has two local cores, and is the default."""
    user = two_cores(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TUIPLAN_HOME", str(user.home))
    yield user
    clean_up(user)


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory):
    """For tests that share an Executor, and so its job and interpreters."""
    user = two_cores(tmp_path_factory.mktemp("calls"))
    yield user.home
    clean_up(user)


@pytest.fixture(scope="module")
def pool(shared_home):
    with Executor(home=shared_home) as executor:
        yield executor


@pytest.fixture
def gate(tmp_path):
    """For `functions.held`. It opens at the test's end, if not before."""
    yield tmp_path / "gate"
    (tmp_path / "gate").touch()
