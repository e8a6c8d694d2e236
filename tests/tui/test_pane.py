"""What all panes have in common."""

import asyncio

from textual.app import App
from textual.widgets import Static

from tuiplan.tui.panes.pane import Pane


async def test_a_read_that_ends_while_the_dashboard_closes_is_no_error():
    is_reading, has_lost_its_child, has_ended = asyncio.Event(), asyncio.Event(), asyncio.Event()

    class Slow(Pane):
        def compose(self):
            yield Static()

        async def load(self):
            is_reading.set()
            await has_lost_its_child.wait()
            has_ended.set()
            self.query_one(Static)

        async def on_unmount(self):
            has_lost_its_child.set()
            await has_ended.wait()

    async with App().run_test() as pilot:
        await pilot.app.mount(pane := Slow())
        pane.outdate(at_once=True)
        await is_reading.wait()
    assert has_ended.is_set()
