import pytest


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    """The dashboard spares a login node by waiting, which would only slow the tests."""
    monkeypatch.setattr("tuiplan.tui.app._READ_EVERY", 0.25)
    monkeypatch.setattr("tuiplan.tui.panes.pane._REST_FACTOR", 0)
