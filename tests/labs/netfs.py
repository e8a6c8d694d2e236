"""The clients of the lab that `netfs-lab up $TUIPLAN_NETFS_LAB` started."""

import os
import shlex
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import BIN, ROOT, User, no_lab, until

LAB = os.environ.get("TUIPLAN_NETFS_LAB")
SCRIPT = ROOT / "tests/labs/netfs-lab"
NETFS = [pytest.mark.lab, pytest.mark.xdist_group("netfs")]
CLIENTS = ("login1", "login2", "node1", "node2")


@dataclass
class Client(User):
    """The lab's user on one host. Only commands can reach the directory, which is inside."""

    lab: Path = Path()
    host: str = ""

    in_this_process = User.tuiplan  # since its files are on another host

    def shell(self, script, status=0, timeout=300):
        errors = self.lab / "io" / os.urandom(8).hex()
        command = (
            f"exec 2> {errors}; export TUIPLAN_HOME={self.home} PATH={BIN}:$PATH LANG=C.UTF-8\n"
            f"mkdir -p {self.directory} && cd {self.directory} || exit\n{script}"
        )
        done = subprocess.run(
            [SCRIPT, "run-as-client", self.lab, self.host, command],
            stdout=subprocess.PIPE,
            text=True,
            timeout=timeout,
            check=False,
        )
        done.stderr = errors.read_text()
        errors.unlink()
        said = f"{self.host}: {script}\nexit {done.returncode}\n{done.stdout}\n{done.stderr}"
        assert status in (None, done.returncode), said
        return done

    def sh(self, *argv, status=0, timeout=300):
        return self.shell(shlex.join(map(str, argv)), status, timeout)

    def write(self, name, text):
        self.shell(f"printf %s {shlex.quote(text)} > {name}")
        return self.directory / name

    def lines(self, name):
        return self.shell(f"ls > /dev/null; cat {name}", status=None).stdout.splitlines()

    def wait_for(self, test, timeout=120):
        """Until a shell command succeeds there. The directory is read afresh each time."""
        loop = f"until touch .; ls > /dev/null; {test}; do sleep 0.2; done"
        self.sh("timeout", timeout, "bash", "-c", loop)


def clients_of(lab):
    """Each host by name, all in one new directory of the shared file system."""
    directory = Path("/mnt/shared", os.urandom(4).hex())
    return {host: Client(directory, lab=Path(lab).resolve(), host=host) for host in CLIENTS}


def clean_up(clients):
    login = clients["login1"]
    login.shell("tuiplan-daemon stop; scancel --me", status=None)
    until(lambda: not login.sh("squeue", "--me", "--noheader").stdout)


def calls_a_second(lab, seconds):
    """To the NFS server, from all clients."""

    def count():
        return int(subprocess.check_output([SCRIPT, "calls", lab])), time.monotonic()

    before, began = count()
    time.sleep(seconds)  # the stretch that is measured
    after, ended = count()
    return (after - before) / (ended - began)


@pytest.fixture
def clients():
    if not LAB:
        no_lab("no NFS lab: run `tests/labs/netfs-lab up DIR` and set TUIPLAN_NETFS_LAB=DIR")
    hosts = clients_of(LAB)
    yield hosts
    clean_up(hosts)
