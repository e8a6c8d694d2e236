import pytest

from tests.support import QuickUser


@pytest.fixture
def user(user):
    return QuickUser(user.directory, user.environment)
