"""Making a Slurm lab into a particular site for a while, and putting it back."""

import os
import signal
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.labs.sites import Site
from tests.support import ROOT, until


class Stage(ExitStack):
    """The lab's user gets a new default account, below a new parent, and a new default partition.

    So the lab's own are never changed, and what a site has used up is not met by the next.
    """

    def __init__(self, lab, user):
        super().__init__()
        self.lab, self.user = lab, user
        self._environment = dict(user.environment)  # before a test wraps any command
        self.tag = os.urandom(3).hex()
        self.account, self.parent = f"a{self.tag}", f"p{self.tag}"
        self.job_qos, self.partition_qos = f"j{self.tag}", f"q{self.tag}"

    def as_root(self, *argv):
        done = subprocess.run(
            argv, env=self._environment, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, (argv, done.stdout, done.stderr)
        return done.stdout

    def manage(self, line, undo=None):
        self.as_root("sacctmgr", "-i", *line.split())
        if undo:
            self.callback(self.as_root, "sacctmgr", "-i", *undo.split())

    def open(self, **settings):
        """Each of `job_qos`, `partition_qos`, `user`, `account`, `parent`, `partition` has some."""
        own = {key: settings.get(key, "") for key in ("user", "account", "parent", "partition")}
        for key in ("job_qos", "partition_qos"):
            name = getattr(self, key)
            self.manage(f"add qos {name} {settings.get(key, '')}", f"delete qos {name}")
        for name, parent, key in (
            (self.parent, "root", "parent"),
            (self.account, self.parent, "account"),
        ):
            self.manage(f"add account {name} Parent={parent} {own[key]}", f"delete account {name}")
        self.manage(
            f"add user labuser Account={self.account} QOS={self.job_qos} {own['user']}",
            f"delete user labuser Account={self.account}",
        )
        default = "modify user labuser set DefaultAccount="
        self.manage(default + self.account, default + "physics")
        until(lambda: f"DefAccount={self.account}" in self._known_to_controller())
        self.as_root(
            *("scontrol", "create", "PartitionName=site", "Nodes=n[1-4]", "Default=YES"),
            *(f"QOS={self.partition_qos}", *own["partition"].split()),
        )
        self.callback(self._close_partition)
        self._log_refusals()
        return self.user

    def _known_to_controller(self):
        return self.as_root("scontrol", "show", "assoc_mgr", "flags=users", "users=labuser")

    def _close_partition(self):
        self.user.daemon("stop", status=None)
        self.as_root("scancel", "--partition=site")
        until(lambda: not self.as_root("squeue", "--noheader", "--partition=site"))
        self.as_root("scontrol", "update", "PartitionName=regular", "Default=YES")
        self.as_root("scontrol", "delete", "PartitionName=site")

    def _log_refusals(self):
        Site(self.user, "slurm").wrap(
            "sbatch",
            '[ "$1" = --parsable ] || exec $real "$@"\n'
            'said=$($real "$@" 2>&1) && { echo "$said"; exit; }\n'
            'echo $said >> "$cd_/refused"; echo "$said" >&2; exit 1',
        )

    @property
    def refusals(self):
        """Of tuiplan's submissions."""
        return self.user.lines("refused")

    def configure(self, edits):
        """Restart Slurm with each file of its configuration changed by a function. Do it first."""
        before = {}
        for name, edit in edits.items():
            path = self.lab / "etc" / name
            before[path] = path.read_text() if path.exists() else ""
            path.write_text(edit(before[path]))
        self.callback(self._restore, before)
        self._restart()

    def _restore(self, before):
        for path, text in before.items():
            path.write_text(text)
        self._restart()

    def _restart(self):
        names = ("slurmctld", "n1", "n2", "n3", "n4")
        pids = [int((self.lab / "pid" / name).read_text().split()[0]) for name in names]
        for pid in filter(_runs, pids):
            os.kill(pid, signal.SIGTERM)
        until(lambda: not any(map(_runs, pids)))
        for name in ("node_state", "node_state.old"):  # or nodes that have changed are drained
            (self.lab / "state" / name).unlink(missing_ok=True)
        self.as_root(ROOT / "tests/labs/slurm-lab", "up", self.lab)


def _runs(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False
