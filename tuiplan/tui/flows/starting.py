"""Gets work going: it adds a task file, starts the daemon, and asks for fresh queue data."""

import warnings
from collections.abc import Mapping
from pathlib import Path

from tuiplan.client import Client
from tuiplan.inputs.tasks.task_files import Read, Reading, read_file
from tuiplan.model.errors import InputError
from tuiplan.model.requests.actions import ActionResult
from tuiplan.tui.base_app import BaseApp
from tuiplan.tui.flows.outcome import report
from tuiplan.tui.widgets.dialogs import Form


async def add(app: BaseApp) -> None:
    def work(typed: dict[str, str], client: Client) -> tuple[ActionResult, list[str]]:
        if (name := typed.pop("file", "-")) == "-":
            raise InputError("give the path of a task file")

        def read(kernels: Mapping[str, Mapping[str, object]], now: float) -> Read:
            reading = Reading(typed, kernels, now, client.site(keeps=True))
            tasks, controls = read_file(Path(name).expanduser(), reading)
            return tasks, name, controls

        with warnings.catch_warnings(record=True) as notes:
            action = client.adding(read, queues="known")
        return client.add(action), [str(note.message) for note in notes]

    async def send(typed: dict[str, str]) -> None:
        result, notes = await app.act(lambda client: work(typed, client))
        skipped = f"Skipped {result.known:,} added before. " if result.known else ""
        report(app, result, f"{skipped}Added", needs_jobs=True)
        for note in notes:
            app.complain(note)

    hints = {
        "file": "tasks.sh, .csv, .jsonl or .toml",
        "time": "a guess for one task, such as 5m",
        "threads": "1",
        "mem": "its cores' share of a node",
        "queue": "the usual one",
    }
    await app.push_screen(Form("Add a task file", hints, send))


async def refresh(app: BaseApp) -> None:
    await app.act(Client.refresh)
    app.tell("The scheduler will be asked as soon as the limits on polling allow.")


async def start_daemon(app: BaseApp) -> None:
    app.tell("Starting the daemon...")
    host = await app.act(Client.start_daemon)
    app.tell(f"The daemon runs on {host}. It keeps running after you quit.")
