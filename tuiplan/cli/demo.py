"""`tuiplan demo`."""

import click

from tuiplan.cli.common import home_option, json_option, print_json, say
from tuiplan.cli.show.status import full_document
from tuiplan.client import Client
from tuiplan.demo.scenario import DEFAULT_SPEED, Demo
from tuiplan.model.text import tally


@click.command()
@click.option("--seed", type=int, default=1, show_default=True, help="Fixes everything random.")
@click.option(
    "--speed",
    type=click.FloatRange(1, 100_000),
    default=DEFAULT_SPEED,
    show_default=True,
    help="Simulated seconds in a real one.",
)
@click.option(
    "--headless", is_flag=True, help="Run it to the end with no screen, and print the status."
)
@home_option
@json_option
def demo(seed: int, speed: float, headless: bool, as_json: bool, home: object) -> None:
    """Open the dashboard on a busy, simulated cluster. No real scheduler or home is touched.

    \b
    Example:
      tuiplan demo
    """
    with Demo(seed, speed) as world:
        if not (headless or as_json):
            from tuiplan.tui.app import open_dashboard

            open_dashboard(world.home, world)
            return
        world.run_to_the_end()
        with Client(world.home).view() as view:
            status = view.status()
            if as_json:
                print_json(full_document(view, status) | {"simulated": True})
            else:
                say(f"Simulated tasks: {tally(status.tasks)}.")
                say(f"Simulated jobs: {tally(status.jobs)}.")
