"""What a service or cron gets of the shell that installed it."""

import subprocess

from tuiplan.daemon.service import installing
from tuiplan.home.paths import Home

SHELL = {"SLURM_CLUSTERS": "beta", "https_proxy": "me:p$w@proxy", "ELECTRICITYMAPS_KEY": 'k"ey'}


def test_the_cluster_the_proxy_and_the_key_are_carried_and_no_secret_is_in_the_unit(
    tmp_path, monkeypatch
):
    for name, value in SHELL.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(installing, "command_line", lambda *_: ["env"])
    home = Home(tmp_path / "home")
    installing.write_tick_script(home)
    installing.write_secrets(home)
    ticked = subprocess.check_output(["/bin/sh", home.path / "tick.sh"], env={}, text=True)
    assert {f"{name}={value}" for name, value in SHELL.items()} <= set(ticked.splitlines())
    unit = installing.unit(home)
    assert "SLURM_CLUSTERS=beta" in unit
    assert "proxy" not in unit.replace(str(tmp_path), "")
    assert f"EnvironmentFile=-{home.path}/service.env" in unit
    assert 'https_proxy="me:p\\$w@proxy"\n' in (home.path / "service.env").read_text()
