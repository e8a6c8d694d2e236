import pytest

from tests.home.quick import QuickUser


@pytest.fixture
def user(user):
    return QuickUser(user.directory, user.environment)
