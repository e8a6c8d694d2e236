"""What a daemon asks of an NFS server, on the lab that TUIPLAN_NETFS_LAB names."""

from benchmarks.harness import report
from tests.labs.netfs import LAB, calls_a_second, clean_up, clients_of

SECONDS = 60  # one poll of the scheduler, and three heartbeats


def main() -> None:
    if not LAB:
        print("skipped, as TUIPLAN_NETFS_LAB names no lab")
        return
    clients = clients_of(LAB)
    login = clients["login1"]
    try:
        login.daemon("start")
        login.wait_for("tuiplan status | grep -q 'the scheduler answered'")
        report("an idle daemon's NFS calls a second", calls_a_second(LAB, SECONDS), at_most=5)
        login.tuiplan("add", "--time", "10m", "--", "touch up; sleep 600")
        login.wait_for("test -e up")
        report("the same with a job running, and its runner's", calls_a_second(LAB, SECONDS))
    finally:
        clean_up(clients)
