"""A recovery on the daemon's own host claims the home anew, and the daemon goes on with it."""

import os
import shutil

import pytest

from tests.support import until
from tuiplan.actions import upkeep
from tuiplan.home.owning import ownership
from tuiplan.home.paths import Home


@pytest.fixture
def daemons_pid(user):
    user.tuiplan("pause")
    user.daemon("start")
    return user.json("status")["daemon"]["pid"]


def test_a_recovery_in_the_middle_of_a_tick_does_not_end_the_daemon(user, daemons_pid):
    (request,) = user.home.glob("applied/*.json")
    letter = user.home / "inbox/1.json"
    os.mkfifo(letter)
    with letter.open("wb") as file:  # the daemon's tick has begun to read it, and waits
        letter.unlink()
        shutil.rmtree(user.home / "owners")  # with the lock for which a recovery would wait
        user.tuiplan("recover")
        file.write(request.read_bytes())
    log = user.home / "daemon.log"
    until(lambda: user.json("status")["daemon"]["running"] or "has stopped" in log.read_text())
    assert "has stopped" not in log.read_text()
    user.tuiplan("resume")
    user.tuiplan("add", "--", "true")
    until(lambda: user.counts() == {"done": 1})
    assert user.json("status")["daemon"]["pid"] == daemons_pid


@pytest.mark.parametrize("recoveries", [1, 3])
def test_a_daemon_that_has_yet_to_notice_a_recovery_is_shown_and_can_be_stopped(
    user, daemons_pid, recoveries
):
    home = Home(user.home)
    with ownership.holding(home, "tick"):
        for _ in range(recoveries):
            upkeep.recover(home).close()
        daemon = user.json("status")["daemon"]
        assert (daemon["running"], daemon["pid"]) == (True, daemons_pid)
        assert "Stopped the daemon" in user.daemon("stop").stdout
    assert not ownership.is_locked(home, "daemon")
    assert not user.json("status")["daemon"]["running"]
